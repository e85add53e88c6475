//! The Rust `Job`, for a program in another language. Rust does the sending, on threads of its own.
//!
//! The folder is taken at the first `add` or row, and given back when a run ends or the job is
//! closed. So one object can be run again, and can read a folder that another process is running.
//! Rows and the status cross as JSON.

mod news;
mod settings;

use std::fmt::Display;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use retrywise_cli::words;
use retrywise_core::{Policy, Tariff};
use retrywise_jobs::{Error, Finished, Interrupt, JobHandle, Options, Snapshot, Source, Stopped};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::news::News;
pub use self::news::Progress;
use self::settings::Settings;

/// Why a job cannot go on, in words for its user.
#[derive(Debug)]
pub enum JobError {
    /// A setting, a key or an address cannot be used.
    Settings(String),
    /// The folder or the input cannot.
    Folder(String),
    /// The run has left work for another, as the command does when it exits with 3.
    Stopped(String),
}

impl JobError {
    fn settings(problem: impl Display) -> Self {
        Self::Settings(for_a_program(&problem.to_string()))
    }

    fn stopped(why: String) -> Self {
        Self::Stopped(for_a_program(why.trim_start_matches("stopped: ")))
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Folder(for_a_program(&error.to_string()))
    }
}

/// What the language waits for. It runs by itself once it is given to [`Job::spawn`].
pub trait Work<T>: Future<Output = Result<T, JobError>> + Send + 'static {}

impl<T, F: Future<Output = Result<T, JobError>> + Send + 'static> Work<T> for F {}

/// A folder, and the settings to run it with.
pub struct Job {
    shared: Arc<Shared>,
    /// None only as it is dropped.
    runtime: Option<Runtime>,
}

struct Shared {
    settings: Settings,
    runtime: Handle,
    news: Arc<News>,
    open: tokio::sync::Mutex<Option<retrywise_jobs::Job>>,
    was_opened: AtomicBool,
    session: Mutex<Session>,
}

/// The time from one `close` to the next.
#[derive(Clone, Default)]
struct Session {
    /// Of the job while it is open, so that `add` need not wait for a row.
    handle: Option<JobHandle>,
    /// Cancelled by `close`.
    ending: CancellationToken,
    /// Cancelled once the session before this one has given the folder back.
    beginning: Option<CancellationToken>,
    /// Of that session's job.
    closing: Option<JobHandle>,
}

impl Job {
    /// Checks the settings, and touches no file but a provider's. `options` is a JSON object.
    pub fn new(folder: PathBuf, policy: Policy, options: &str) -> Result<Self, JobError> {
        let settings = Settings::new(folder, policy, options)?;
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("retrywise").enable_all().build();
        let runtime = runtime.map_err(JobError::settings)?;
        let shared = Shared {
            settings,
            runtime: runtime.handle().clone(),
            news: Arc::default(),
            open: None.into(),
            was_opened: false.into(),
            session: Mutex::default(),
        };
        Ok(Self { shared: shared.into(), runtime: Some(runtime) })
    }

    /// Does the work, and then calls `done` on one of the job's threads.
    pub fn spawn<T>(
        &self,
        work: impl Work<T>,
        done: impl FnOnce(Result<T, JobError>) + Send + 'static,
    ) {
        self.shared.runtime.spawn(async { done(work.await) });
    }

    /// Adds an input durably, and gives how many of its requests are new.
    pub fn add(&self, source: Source, options: Options) -> impl Work<u64> + use<> {
        let (shared, session) = (self.shared.clone(), self.shared.session());
        // At once, so that a run cannot end before a call that its program has not waited for.
        let at_once =
            session.handle.as_ref().map(|job| job.add_from(source.clone(), options.clone()));
        async move {
            if let Some(adding) = at_once {
                match adding.await {
                    Err(Error::Closed) => {}
                    added => return Ok(added?),
                }
            }
            session.begun().await;
            let adding = {
                let mut open = shared.open.lock().await;
                shared.opened(&mut open, &session).await?.handle().add_from(source, options)
            };
            Ok(adding.await?)
        }
    }

    /// Begins a loop over the rows as they end.
    pub fn run(&self) -> Run {
        Run { shared: self.shared.clone(), session: self.shared.session() }
    }

    /// Every row, as JSON arrays of a size that is quick to parse.
    pub fn rows(&self) -> impl Work<Vec<String>> + use<> {
        const ROWS_IN_AN_ARRAY: usize = 1000;
        self.read(|snapshot| {
            let (mut arrays, mut rows) = (Vec::new(), Vec::new());
            snapshot.rows(|row| {
                rows.push(row);
                if rows.len() == ROWS_IN_AN_ARRAY {
                    arrays.push(json(&std::mem::take(&mut rows)));
                }
            })?;
            arrays.push(json(&rows));
            Ok(arrays)
        })
    }

    /// The counts and the bill.
    pub fn status(&self) -> impl Work<String> + use<> {
        self.read(|snapshot| Ok(json(&snapshot.status()?)))
    }

    /// Sends nothing more. The work ends when the tries in flight have, and the folder is free.
    pub fn close(&self) -> impl Work<()> + use<> {
        self.shared.close();
        self.settled()
    }

    /// Ends once the job is not closing.
    pub fn settled(&self) -> impl Work<()> + use<> {
        let session = self.shared.session();
        async move {
            session.begun().await;
            Ok(())
        }
    }

    /// Has a job that is closing give up its tries in flight, which become uncertain.
    pub fn abandon(&self) {
        self.shared.session().closing.iter().for_each(|job| job.interrupt(Interrupt::Leave));
    }

    /// Those since this was last asked.
    pub fn take_warnings(&self) -> Vec<String> {
        self.shared.news.take_warnings()
    }

    /// None if there has been none since this was last asked.
    pub fn take_progress(&self) -> Option<Progress> {
        self.shared.news.take_progress()
    }

    fn read<T: Send + 'static>(
        &self,
        read: fn(Snapshot) -> Result<T, Error>,
    ) -> impl Work<T> + use<T> {
        let (folder, session) = (self.shared.settings.folder.clone(), self.shared.session());
        async move {
            session.begun().await;
            let read = spawn_blocking(move || read(Snapshot::of(&folder, Tariff::default())?));
            Ok(read.await.map_err(|_| Error::Closed)??)
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // The interpreter's thread must not wait for a look-up of a name.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// One loop over a job's rows. It ends for good when the job is closed.
#[derive(Clone)]
pub struct Run {
    shared: Arc<Shared>,
    session: Session,
}

impl Run {
    /// The next row, if one has ended already. Most have, and this spares them a change of threads.
    pub fn ready_row(&self) -> Option<String> {
        let mut open = self.shared.open.try_lock().ok().filter(|_| !self.has_ended())?;
        let _on_the_runtime = self.shared.runtime.enter();
        match pin!(open.as_mut()?.next()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(row) => row.as_ref().map(json),
            Poll::Pending => None,
        }
    }

    /// The next row. When there is none, the folder has been given back.
    pub fn next_row(&self) -> impl Work<Option<String>> + use<> {
        let Self { shared, session } = self.clone();
        async move {
            session.begun().await;
            let mut open = shared.open.lock().await;
            while !session.ending.is_cancelled() {
                let job = shared.opened(&mut open, &session).await?;
                let Some(row) = session.ending.run_until_cancelled(job.next()).await else { break };
                if let Some(row) = row {
                    return Ok(Some(json(&row)));
                }
                let Some(finished) = shared.finish(&mut open).await? else { break };
                // Otherwise more was added just as it ended.
                if !matches!(finished.stopped, Some(Stopped::Interrupted)) {
                    let Settings { rules, folder, .. } = &shared.settings;
                    let why = words::why_it_stopped(&finished, rules, folder);
                    return why.map_or(Ok(None), |why| Err(JobError::stopped(why)));
                }
            }
            Ok(None)
        }
    }

    /// For when the loop is left: it begins to close the job, unless that has been done.
    pub fn leave(&self) {
        if !self.has_ended() {
            self.shared.close();
        }
    }

    fn has_ended(&self) -> bool {
        self.session.ending.is_cancelled()
    }
}

impl Session {
    async fn begun(&self) {
        if let Some(beginning) = &self.beginning {
            beginning.cancelled().await;
        }
    }
}

impl Shared {
    fn session(&self) -> Session {
        lock(&self.session).clone()
    }

    async fn opened<'a>(
        self: &Arc<Self>,
        open: &'a mut Option<retrywise_jobs::Job>,
        session: &Session,
    ) -> Result<&'a mut retrywise_jobs::Job, JobError> {
        if let Some(job) = open {
            return Ok(job);
        }
        let (shared, is_first) = (self.clone(), !self.was_opened.load(Ordering::Relaxed));
        let opening = spawn_blocking(move || shared.settings.open(is_first, &shared.news));
        let mut job = opening.await.map_err(|_| Error::Closed)??;
        self.was_opened.store(true, Ordering::Relaxed);
        self.news.clone().listen_to(&mut job, self.settings.rules.provider());
        let mut current = lock(&self.session);
        if !session.ending.is_cancelled() {
            current.handle = Some(job.handle());
        }
        Ok(open.insert(job))
    }

    /// Closes the job, if it is open.
    async fn finish(
        &self,
        open: &mut Option<retrywise_jobs::Job>,
    ) -> Result<Option<Finished>, Error> {
        let Some(job) = open.take() else { return Ok(None) };
        lock(&self.session).handle = None;
        let finished = job.close().await?;
        self.news.warn(words::at_the_end(&finished, &self.settings.rules, &self.settings.folder));
        Ok(Some(finished))
    }

    /// Ends the session, and begins the next once the job has closed.
    fn close(self: &Arc<Self>) {
        let (shared, closed) = (self.clone(), CancellationToken::new());
        let mut current = lock(&self.session);
        let ended = std::mem::take(&mut *current);
        ended.ending.cancel();
        ended.handle.iter().for_each(|job| job.interrupt(Interrupt::Drain));
        current.beginning = Some(closed.clone());
        current.closing = ended.handle.clone().or(ended.closing.clone());
        self.runtime.spawn(async move {
            let _closed = closed.drop_guard();
            ended.begun().await;
            match shared.finish(&mut *shared.open.lock().await).await {
                Err(error) | Ok(Some(Finished { stopped: Some(Stopped::Failed(error)), .. })) => {
                    shared.news.warn([error.to_string()]);
                }
                Ok(_) => {}
            }
        });
    }
}

/// The command's message, with each of its flags as a program names it.
fn for_a_program(message: &str) -> String {
    let words = message.split(' ').map(|word| match word.strip_prefix("--") {
        Some(flag) if flag.trim_end_matches([',', '.']) == "out" => flag.replace("out", "folder"),
        Some(flag) => flag.replace('-', "_"),
        None => word.to_owned(),
    });
    words::safe(&words.collect::<Vec<_>>().join(" "))
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
