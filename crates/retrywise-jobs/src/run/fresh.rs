//! Drives the core's planner, under `keep_fresh`.
//!
//! It begins once the sitemaps are read and all that was due anyway has ended. Each of its waves then
//! becomes due in turn, and it is told what each page showed.

use retrywise_core::{Halt, Past};
use rusqlite::Connection;

use super::Run;
use crate::error::Error;
use crate::events::Stopped;
use crate::store::{self, Freshness, Intake, RunBill, Setup, StoredRequest, Watch};

/// The next wave does not wait for the last twentieth of this one.
const STRAGGLERS: usize = 20;

pub(super) struct Upkeep {
    /// None if the job is not kept fresh.
    target: Option<f64>,
    watch: Option<Watch>,
    /// The next wave is chosen when no more than this many requests have yet to end.
    low_water: usize,
    is_over: bool,
    /// How many fetches the later waves are expected to have.
    pub(super) ahead: u64,
}

impl Upkeep {
    pub(super) fn new(setup: &Setup) -> Self {
        let (target, is_over) = (setup.rules.keep_fresh(), !setup.buys_freshness());
        Self { target, watch: None, low_water: 0, is_over, ahead: 0 }
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    /// Takes in whether a page had changed, or with none that it could not be had.
    pub(super) fn saw(&mut self, id: i64, has_changed: Option<bool>) {
        if let Some(watch) = &mut self.watch {
            watch.planner.saw(id as u32, has_changed);
        }
    }

    /// A whole category that is withdrawn is no sign of a broken host.
    pub(super) fn past_of(&self, request: &StoredRequest) -> Past {
        let planner = self.watch.as_ref().map(|watch| &watch.planner);
        match request.past {
            Past::Page
                if planner.is_some_and(|it| it.has_its_section_changed(request.id as u32)) =>
            {
                Past::Nothing
            }
            past => past,
        }
    }

    /// Stores the night, and how fresh it leaves the table. The planner learns only from a night
    /// that has run its course, as the next run completes any other.
    pub(super) fn end(
        self,
        db: &Connection,
        setup: &Setup,
        intake: &Intake,
        is_cut_short: bool,
    ) -> Result<RunBill, Error> {
        let target = self.target.filter(|_| !is_cut_short && !intake.awaits_sitemaps());
        let read = || target.map(|target| Watch::read(db, setup, intake, target));
        let mut watch = self.watch.map(Ok).or_else(read).transpose()?;
        let freshness: Option<Freshness> = watch.as_mut().map(|watch| {
            watch.planner.recall();
            watch.freshness()
        });
        if let Some(watch) = watch.filter(|_| !is_cut_short && setup.buys_freshness()) {
            watch.remember(db)?;
        }
        store::end_the_night(db, setup, freshness.as_ref())
    }
}

impl Run {
    /// Whether [`plan_a_wave`](Self::plan_a_wave) has something to do.
    pub(super) fn wants_a_wave(&self) -> bool {
        let has_begun = self.upkeep.watch.is_some();
        !self.upkeep.is_over
            && self.stopped.is_none()
            && self.sending.runtime.is_some()
            && self.unended() <= self.upkeep.low_water
            && !self.intake.awaits_sitemaps()
            // A page that is not yet durable may turn out to be a sitemap.
            && (has_begun || self.syncer.is_idle())
    }

    pub(super) fn plan_a_wave(&mut self) -> Result<(), Error> {
        let Some(target) = self.upkeep.target.filter(|_| self.scheduler.halt().is_none()) else {
            (self.upkeep.is_over, self.upkeep.ahead) = (true, 0);
            return Ok(());
        };
        if self.upkeep.watch.is_none() {
            self.commit(false)?;
        }
        let Self { upkeep, writer, setup, intake, .. } = self;
        let watch = match &mut upkeep.watch {
            Some(watch) => watch,
            none => none.insert(Watch::read(&writer.db, setup, intake, target)?),
        };
        let usage = self.client.usage();
        let wave = watch.planner.next_wave(watch.budget(&setup.rules, usage.spent, usage.money));
        // What the stragglers show, or leave of the cap, may call for another wave.
        upkeep.is_over = wave.is_empty() && self.scheduler.unfinished() + self.backlog.len() == 0;
        upkeep.low_water = wave.len() / STRAGGLERS;
        upkeep.ahead =
            if wave.is_empty() { 0 } else { watch.planner.freshness().fetches_to_target };
        for taken in intake.refresh(&writer.db, &wave)? {
            upkeep.saw(taken, None);
        }
        Ok(())
    }
}

/// Whether a run has stopped at a spend cap, its own or its fleet's.
pub(super) fn is_at_a_cap(halted: &Stopped) -> bool {
    matches!(halted, Stopped::Halted(Halt::SpendCap, _) | Stopped::Cap { .. })
}
