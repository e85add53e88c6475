//! The public face of a job. The work is done on a thread of its own, in `run`.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use retrywise::Client;
use retrywise_core::Tariff;
use retrywise_input::{Options, Source};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::error::Error;
use crate::events::{Event, Finished, Interrupt};
use crate::folder::{Folder, STORE, mark_of};
use crate::plan::Plan;
use crate::row::Row;
use crate::run::{Message, Run};
use crate::store::{self, Intake, Loaded, Receipt, Receipts, Setup, Snapshot, Status};

/// A list of requests and their pages, in a folder that outlives any process.
///
/// A job never buys a page twice, however its process ends. One process holds the folder at a time,
/// and the `retrywise` command can run or look at the same folder afterwards.
///
/// ```no_run
/// use retrywise::{Client, Provider};
/// use retrywise_jobs::{Job, Plan};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let client = Client::builder(Provider::ZENROWS).build()?;
/// let mut job = Job::open("shop", &client, Plan::default())?;
/// job.add(["https://shop.example/1"]).await?;
/// while let Some(row) = job.next().await {
///     println!("{}: {}", row.url, row.state);
///     job.add(["https://shop.example/2"]).await?;
/// }
/// println!("{} credits", job.finish().await?.status.total.credits);
/// # Ok(())
/// # }
/// ```
///
/// A job that is dropped while it is sending closes in the background. Call
/// [`close`](Self::close) to wait for that, or the process may end with tries in flight.
pub struct Job {
    folder: PathBuf,
    loaded: Loaded,
    handle: JobHandle,
    /// The run's thread, until the job starts sending. After that a drop must not join the thread,
    /// since the thread waits for tasks that the drop would block.
    idle_thread: Option<JoinHandle<()>>,
    rows: VecDeque<Row>,
    /// The pending request for rows, kept so that `next` is safe to cancel.
    asked: Option<oneshot::Receiver<Vec<Row>>>,
    /// The receipt for the last row returned. It is recorded when the next row is asked for.
    in_hand: Option<Receipt>,
    receipts: Receipts,
}

/// Adds to a job, or interrupts it, from another task.
#[derive(Clone, Debug)]
pub struct JobHandle(mpsc::Sender<Message>);

impl Job {
    /// Starts or resumes the job in this folder, and reads the plan's input into it. This blocks
    /// until the input is read, and sends nothing.
    ///
    /// The client's caps then count what the job has spent before, so give each job a new client.
    ///
    /// # Errors
    ///
    /// If the folder, the input or the plan is refused. The job then stays as it was.
    pub fn open(folder: impl AsRef<Path>, client: &Client, plan: Plan) -> Result<Self, Error> {
        let path = folder.as_ref();
        let folder = Folder::take(path)?;
        client.executor().belong_to_a_job(mark_of(path));
        folder.sweep();
        let db = store::open(&folder, plan.accept_loss)?;
        folder.check_pages_writable()?;
        let setup = Setup::new(path, client, plan);
        // An empty transaction finishes the file moves that the last run listed and did not make.
        store::transact(&db, path, || Ok(()))?;
        store::take_in_receipts(&db, path)?;
        let (recovered, written) = store::recover(&db, &setup)?;
        // Buy no more pages while a paid page cannot be written to disk.
        written?;
        let mut intake = Intake::load(&db, &setup)?;
        intake.loaded.interrupted = recovered.uncertain;
        intake.loaded.is_remote = folder.is_remote();

        let (loaded, (messages, inbox)) = (intake.loaded.clone(), mpsc::channel());
        let channel = (messages.clone(), inbox);
        let run = Run::new(db, Arc::new(folder), setup, intake, recovered.stale, channel)?;
        Ok(Self {
            folder: path.to_owned(),
            loaded,
            handle: JobHandle(messages),
            idle_thread: Some(thread::spawn(move || run.serve())),
            rows: VecDeque::new(),
            asked: None,
            in_hand: None,
            receipts: Receipts::new(path),
        })
    }

    /// What [`open`](Self::open) would load. It sends nothing, makes no folder and changes no job.
    ///
    /// # Errors
    ///
    /// As `open`.
    pub fn dry_run(folder: Option<&Path>, client: &Client, plan: Plan) -> Result<Loaded, Error> {
        client.executor().belong_to_a_job(folder.map_or(0, mark_of));
        let existing = folder.filter(|folder| folder.join(STORE).exists());
        let held = existing.map(Folder::take).transpose()?;
        let db = store::open_for_dry_run(held.as_ref(), plan.accept_loss)?;
        let setup = Setup {
            is_a_dry_run: true,
            ..Setup::new(existing.unwrap_or(Path::new("")), client, plan)
        };
        let intake = Intake::load(&db, &setup);
        store::close(&db);
        intake.map(|intake| intake.loaded)
    }

    /// What the plan's input held, without the sitemaps that have yet to be fetched.
    pub fn loaded(&self) -> &Loaded {
        &self.loaded
    }

    /// Sends progress and trouble to `listener`. It is called on the job's own thread, so a slow
    /// listener slows the job.
    pub fn on_event(&mut self, listener: impl FnMut(Event<'_>) + Send + 'static) {
        self.handle.send(Message::Listen(Box::new(listener)));
    }

    /// A handle for other tasks.
    pub fn handle(&self) -> JobHandle {
        self.handle.clone()
    }

    /// As [`JobHandle::add`].
    ///
    /// # Errors
    ///
    /// As [`JobHandle::add`].
    pub async fn add(&self, urls: impl IntoIterator<Item: Into<String>>) -> Result<u64, Error> {
        self.handle.add(urls).await
    }

    /// The next row that ends, once its page is durable. The first call starts the sending.
    ///
    /// A row counts as delivered when the next row is asked for. Rows that earlier runs never
    /// delivered come first, from disk, so a program that has crashed gets the rows that it had not
    /// finished.
    ///
    /// Returns None when nothing is left to do, or the run has stopped; more URLs can be added
    /// after that. This method is safe to cancel.
    pub async fn next(&mut self) -> Option<Row> {
        if let Some(receipt) = self.in_hand.take() {
            self.receipts.add(receipt);
        }
        if self.rows.is_empty() {
            self.start_sending();
            let asked = self.asked.get_or_insert_with(|| self.handle.ask(Message::Rows));
            self.rows = asked.await.unwrap_or_default().into();
            self.asked = None;
        }
        self.rows.pop_front().inspect(|row| self.in_hand = Some(row.receipt))
    }

    /// The job's counts and its bill.
    ///
    /// # Errors
    ///
    /// If its store cannot be read.
    pub fn status(&self) -> Result<Status, Error> {
        self.snapshot()?.status()
    }

    /// The job as it is now, with all its rows and hosts.
    ///
    /// # Errors
    ///
    /// If its store cannot be read.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Snapshot::of(&self.folder, Tariff::default())
    }

    /// Fetches all that is left, and then [closes](Self::close) the job.
    ///
    /// # Errors
    ///
    /// If its store cannot be read. Any other cause of an early end is in [`Finished::stopped`].
    pub async fn finish(mut self) -> Result<Finished, Error> {
        self.start_sending();
        self.handle.ask(Message::Finish).await.map_err(|_| Error::Closed)?
    }

    /// Sends nothing more, keeps the tries in flight, writes `results.jsonl` and frees the folder.
    ///
    /// # Errors
    ///
    /// As [`finish`](Self::finish).
    pub async fn close(self) -> Result<Finished, Error> {
        let finished = self.handle.ask(Message::Finish);
        self.handle.send(Message::Close);
        finished.await.map_err(|_| Error::Closed)?
    }

    fn start_sending(&mut self) {
        if self.idle_thread.take().is_some() {
            self.handle.send(Message::SendOn(Handle::current()));
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.handle.send(Message::Close);
        let _ = self.idle_thread.take().map(JoinHandle::join);
    }
}

impl JobHandle {
    /// Adds these URLs, and returns how many are new to the job. They are durable by then. A string
    /// that is not a usable URL becomes an [invalid](crate::State::Invalid) row.
    ///
    /// # Errors
    ///
    /// If the disk fails, or the job is closed. None of them has then been added.
    pub async fn add(&self, urls: impl IntoIterator<Item: Into<String>>) -> Result<u64, Error> {
        let urls = Source::Urls(urls.into_iter().map(Into::into).collect());
        self.add_from(urls, Options::default()).await
    }

    /// Like [`add`](Self::add), for any input, such as a file or a sitemap. The work begins before
    /// the future is polled.
    ///
    /// # Errors
    ///
    /// As [`add`](Self::add), and if the input cannot be read.
    pub fn add_from(
        &self,
        source: Source,
        options: Options,
    ) -> impl Future<Output = Result<u64, Error>> + use<> {
        let added = self.ask(|reply| Message::Add(source, options.into(), reply));
        async { added.await.map_err(|_| Error::Closed)? }
    }

    /// Stops the job's run early.
    pub fn interrupt(&self, how: Interrupt) {
        self.send(Message::Interrupt(how));
    }

    /// Messages to a job that has closed are dropped.
    fn send(&self, message: Message) {
        let _ = self.0.send(message);
    }

    fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Message) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        self.send(question(reply));
        answer
    }
}
