//! Drives the core's refresh planner, under `keep_fresh`.
//!
//! Planning begins once the sitemaps are read and every request that was due anyway has ended. The
//! planner's waves then become due one after another, and it is told what each page showed.

use retrywise_core::refresh::Observation;
use retrywise_core::{Halt, Past};
use rusqlite::Connection;

use super::Run;
use crate::error::Error;
use crate::events::Stopped;
use crate::store::{self, Freshness, Intake, RefreshPlan, RunBill, Setup, StoredRequest};

/// The next wave starts when all but one in this many requests of the present wave have ended.
const STRAGGLERS: usize = 20;

pub(super) struct FreshnessRun {
    /// The share of rows to keep right. None if the job is not kept fresh.
    target: Option<f64>,
    plan: Option<RefreshPlan>,
    /// The next wave is chosen when no more than this many requests have yet to end.
    low_water: usize,
    is_over: bool,
    /// How many fetches the later waves are expected to have.
    pub(super) ahead: u64,
}

impl FreshnessRun {
    pub(super) fn new(setup: &Setup) -> Self {
        let (target, is_over) = (setup.rules.keep_fresh(), !setup.buys_freshness());
        Self { target, plan: None, low_water: 0, is_over, ahead: 0 }
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    /// Tells the planner what the fetch of a page has shown.
    pub(super) fn saw(&mut self, id: i64, observation: Observation) {
        if let Some(plan) = &mut self.plan {
            plan.planner.saw(id as u32, observation);
        }
    }

    /// The request's past, for the scheduler's streaks. A page in a section that has changed as a
    /// whole, such as a withdrawn category, must not count as a sign of a broken host.
    pub(super) fn past_of(&self, request: &StoredRequest) -> Past {
        let planner = self.plan.as_ref().map(|plan| &plan.planner);
        match request.past {
            Past::Page
                if planner
                    .is_some_and(|planner| planner.has_its_section_changed(request.id as u32)) =>
            {
                Past::Nothing
            }
            past => past,
        }
    }

    /// Stores the night's bill, and how fresh the table now is. The planner learns only from a
    /// night that was not cut short, since the next run completes such a night.
    pub(super) fn end(
        self,
        db: &Connection,
        setup: &Setup,
        intake: &Intake,
        is_cut_short: bool,
    ) -> Result<RunBill, Error> {
        let target = self.target.filter(|_| !is_cut_short && !intake.awaits_sitemaps());
        let read = || target.map(|target| RefreshPlan::read(db, setup, intake, target));
        let mut plan = self.plan.map(Ok).or_else(read).transpose()?;
        let freshness: Option<Freshness> = plan.as_mut().map(|plan| {
            plan.planner.recall();
            plan.freshness()
        });
        if let Some(plan) = plan.filter(|_| !is_cut_short && setup.buys_freshness()) {
            plan.remember(db)?;
        }
        store::end_the_night(db, setup, freshness.as_ref())
    }
}

impl Run {
    /// Whether [`plan_a_wave`](Self::plan_a_wave) has something to do.
    pub(super) fn wants_a_wave(&self) -> bool {
        let has_begun = self.upkeep.plan.is_some();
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
        if self.upkeep.plan.is_none() {
            self.commit(false)?;
        }
        let Self { upkeep, writer, setup, intake, .. } = self;
        let plan = match &mut upkeep.plan {
            Some(plan) => plan,
            none => none.insert(RefreshPlan::read(&writer.db, setup, intake, target)?),
        };
        let usage = self.client.usage();
        let wave = plan.planner.next_wave(plan.budget(&setup.rules, usage.spent, usage.money));
        // The last running requests may yet call for another wave, by what they show or leave of
        // the cap.
        upkeep.is_over = wave.is_empty() && self.scheduler.unfinished() + self.backlog.len() == 0;
        upkeep.low_water = wave.len() / STRAGGLERS;
        upkeep.ahead = if wave.is_empty() { 0 } else { plan.planner.freshness().fetches_to_target };
        for taken in intake.refresh(&writer.db, &wave)? {
            upkeep.saw(taken, Observation::Failed);
        }
        Ok(())
    }
}

/// Whether a run has stopped at a spend cap, its own or its fleet's.
pub(super) fn is_at_a_cap(halted: &Stopped) -> bool {
    matches!(halted, Stopped::Halted(Halt::SpendCap, _) | Stopped::Cap { .. })
}
