//! The durable job. `_job.py` waits for each `Work`, in short spells and without the GIL.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use retrywise_binding::job::{self, JobError, Progress};
use retrywise_binding::{Options, Source};

use crate::policy::Policy;

mod raised {
    pyo3::import_exception!(retrywise._errors, JobError);
    pyo3::import_exception!(retrywise._errors, JobStopped);
}

fn exception(error: JobError) -> PyErr {
    match error {
        JobError::Settings(words) => crate::bad_policy(words),
        JobError::Folder(words) => raised::JobError::new_err(words),
        JobError::Stopped(words) => raised::JobStopped::new_err(words),
    }
}

#[derive(IntoPyObject)]
enum Value {
    Count(u64),
    Text(Option<String>),
    Texts(Vec<String>),
}

type Outcome = Result<Value, JobError>;

/// Something that the job's threads are doing.
#[pyclass(frozen, module = "retrywise._core")]
#[derive(Default)]
pub(crate) struct Work(Arc<(Mutex<Option<Outcome>>, Condvar)>);

#[pymethods]
impl Work {
    /// Whether it has ended within this time.
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        py.detach(|| {
            let (outcome, ended) = &*self.0;
            let outcome = outcome.lock().unwrap_or_else(PoisonError::into_inner);
            let limit = Duration::from_secs_f64(seconds);
            let waited = ended.wait_timeout_while(outcome, limit, |outcome| outcome.is_none());
            waited.is_ok_and(|(outcome, _)| outcome.is_some())
        })
    }

    /// Takes what it has ended with.
    fn result(&self) -> PyResult<Option<Value>> {
        let outcome = self.0.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        outcome.transpose().map_err(exception)
    }
}

#[pyclass(frozen, module = "retrywise._core")]
pub(crate) struct Job(job::Job);

impl Job {
    fn start<T: 'static>(&self, work: impl job::Work<T>, value: fn(T) -> Value) -> Work {
        let started = Work::default();
        let shared = started.0.clone();
        self.0.spawn(work, move |result| {
            *shared.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(result.map(value));
            shared.1.notify_all();
        });
        started
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(folder: PathBuf, policy: &Policy, options: &str) -> PyResult<Self> {
        job::Job::new(folder, policy.0.clone(), options).map(Self).map_err(exception)
    }

    /// `input` is JSON objects, or the path of a file.
    fn add(
        &self,
        input: Input,
        url_column: Option<String>,
        id_column: Option<String>,
        param_columns: Vec<String>,
    ) -> Work {
        let source = match input {
            Input::Objects(objects) => Source::Objects(objects),
            Input::File(path) => Source::File(path),
        };
        let options = Options { url_column, id_column, param_columns, ..Options::default() };
        self.start(self.0.add(source, options), Value::Count)
    }

    fn add_sitemap(&self, url: String) -> Work {
        self.start(self.0.add(Source::Sitemap(url), Options::default()), Value::Count)
    }

    fn run(&self) -> Run {
        Run(self.0.run())
    }

    fn next_row(&self, run: &Run) -> Work {
        self.start(run.0.next_row(), Value::Text)
    }

    fn rows(&self) -> Work {
        self.start(self.0.rows(), Value::Texts)
    }

    fn status(&self) -> Work {
        self.start(self.0.status(), |json| Value::Text(Some(json)))
    }

    fn close(&self) -> Work {
        self.start(self.0.close(), |()| Value::Text(None))
    }

    fn abandon(&self) {
        self.0.abandon();
    }

    fn take_news(&self) -> (Vec<String>, Option<Progress>) {
        (self.0.take_warnings(), self.0.take_progress())
    }
}

#[derive(FromPyObject)]
enum Input {
    Objects(Vec<String>),
    File(PathBuf),
}

#[pyclass(frozen, module = "retrywise._core")]
pub(crate) struct Run(job::Run);

#[pymethods]
impl Run {
    fn ready_row(&self) -> Option<String> {
        self.0.ready_row()
    }

    fn leave(&self) {
        self.0.leave();
    }
}
