//! The durable job. Its threads settle the promises, so the event loop never waits.

use std::sync::mpsc;

use napi::bindgen_prelude::{Object, ToNapiValue};
use napi::{Env, Error, Result, Status};
use napi_derive::napi;
use retrywise_binding::job::{self, JobError};
use retrywise_binding::{Options, Source};

use crate::input::{Layer, policy_of};
use crate::invalid;

/// `src/job.ts` throws the class that the message starts with.
fn thrown(error: JobError) -> Error {
    let message = match error {
        JobError::Settings(words) => format!("TypeError {words}"),
        JobError::Folder(words) => format!("JobError {words}"),
        JobError::Stopped(words) => format!("JobStopped {words}"),
    };
    Error::new(Status::GenericFailure, message)
}

/// One input, and how to read it.
#[napi(object)]
pub struct Input {
    /// JSON objects,
    pub objects: Option<Vec<String>>,
    /// or else the path of a file,
    pub file: Option<String>,
    /// or else the URL of a sitemap.
    pub sitemap: Option<String>,
    /// As `--url-column`.
    pub url_column: Option<String>,
    /// As `--id-column`.
    pub id_column: Option<String>,
    /// As `--param-columns`.
    pub param_columns: Option<Vec<String>>,
}

/// A folder, and the settings to run it with.
#[napi]
pub struct Job(job::Job);

/// One loop over a job's rows.
#[napi]
pub struct Run(job::Run);

impl Job {
    fn promise<'env, T: ToNapiValue + Send + 'static>(
        &self,
        env: &'env Env,
        work: impl job::Work<T>,
    ) -> Result<Object<'env>> {
        let (deferred, promise) = env.create_deferred()?;
        self.0.spawn(work, |result| deferred.resolve(move |_| result.map_err(thrown)));
        Ok(promise)
    }
}

#[napi]
impl Job {
    /// Checks the settings. `options` is a JSON object.
    #[napi(constructor, catch_unwind)]
    pub fn new(folder: String, layers: Vec<Layer>, options: String) -> Result<Self> {
        let job = job::Job::new(folder.into(), policy_of(layers)?, &options);
        job.map(Self).map_err(
            |(JobError::Settings(why) | JobError::Folder(why) | JobError::Stopped(why))| {
                invalid(why)
            },
        )
    }

    /// Resolves to how many of the input's requests are new.
    #[napi(catch_unwind)]
    pub fn add<'env>(&self, env: &'env Env, input: Input) -> Result<Object<'env>> {
        let Input { objects, file, sitemap, url_column, id_column, param_columns } = input;
        let source = file.map(|path| Source::File(path.into())).or(sitemap.map(Source::Sitemap));
        let source = source.unwrap_or_else(|| Source::Objects(objects.unwrap_or_default()));
        let param_columns = param_columns.unwrap_or_default();
        let adding = self
            .0
            .add(source, Options { url_column, id_column, param_columns, ..Options::default() });
        self.promise(env, async { adding.await.map(|count| count as f64) })
    }

    /// Begins a loop.
    #[napi(catch_unwind)]
    pub fn run(&self) -> Run {
        Run(self.0.run())
    }

    /// Resolves to the loop's next row, as JSON, or to null.
    #[napi(catch_unwind)]
    pub fn next_row<'env>(&self, env: &'env Env, run: &Run) -> Result<Object<'env>> {
        self.promise(env, run.0.next_row())
    }

    /// Resolves to JSON arrays.
    #[napi(catch_unwind)]
    pub fn rows<'env>(&self, env: &'env Env) -> Result<Object<'env>> {
        self.promise(env, self.0.rows())
    }

    /// Resolves to a JSON object.
    #[napi(catch_unwind)]
    pub fn status<'env>(&self, env: &'env Env) -> Result<Object<'env>> {
        self.promise(env, self.0.status())
    }

    /// Resolves once the tries in flight have ended.
    #[napi(catch_unwind)]
    pub fn close<'env>(&self, env: &'env Env) -> Result<Object<'env>> {
        self.promise(env, self.0.close())
    }

    /// Resolves once the job is not closing.
    #[napi(catch_unwind)]
    pub fn settled<'env>(&self, env: &'env Env) -> Result<Object<'env>> {
        self.promise(env, self.0.settled())
    }

    /// `close`, for a process that is exiting, and so has no event loop left.
    #[napi(catch_unwind)]
    pub fn close_now(&self) {
        let (done, closed) = mpsc::channel();
        self.0.spawn(self.0.close(), move |result| drop(done.send(result)));
        let _ = closed.recv();
    }

    /// Those since this was last asked.
    #[napi(catch_unwind)]
    pub fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
    }
}

#[napi]
impl Run {
    /// The next row, if one has ended already.
    #[napi(catch_unwind)]
    pub fn ready_row(&self) -> Option<String> {
        self.0.ready_row()
    }

    /// Begins to close the job, unless that has been done.
    #[napi(catch_unwind)]
    pub fn leave(&self) {
        self.0.leave();
    }
}
