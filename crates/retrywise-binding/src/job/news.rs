//! What a job has to tell its program. It is kept until the program asks, as the job's threads must
//! never wait for an interpreter.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use retrywise_cli::words;
use retrywise_core::Provider;
use retrywise_jobs::{Event, Job};

use super::{for_a_program, lock};

/// How many requests have ended, how many there are, and the command's line of progress.
pub type Progress = (u64, u64, String);

#[derive(Default)]
pub(super) struct News {
    warnings: Mutex<Vec<String>>,
    progress: Mutex<Option<Progress>>,
}

impl News {
    pub(super) fn warn(&self, warnings: impl IntoIterator<Item: AsRef<str>>) {
        let warnings = warnings.into_iter().map(|warning| for_a_program(warning.as_ref()));
        lock(&self.warnings).extend(warnings);
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.warnings))
    }

    pub(super) fn take_progress(&self) -> Option<Progress> {
        lock(&self.progress).take()
    }

    /// For a job that has just been opened.
    pub(super) fn listen_to(self: Arc<Self>, job: &mut Job, provider: Provider) {
        self.warn(words::at_the_start(job.loaded()));
        self.warn(words::about_the_settings(job.loaded()));
        let (mut running, began) = (words::WhileRunning::default(), Instant::now());
        job.on_event(move |event| match &event {
            Event::Progress(progress) => {
                let ended = progress.pages + progress.set_aside;
                let line = words::safe(&words::progress(progress, provider, 0, began.elapsed()));
                *lock(&self.progress) = Some((ended, ended + progress.left, line));
            }
            Event::Loaded(loaded) => self.warn(words::about_the_input(loaded)),
            event => self.warn(running.warning(event)),
        });
    }
}
