//! An HTTP/1.1 server that does as its script says, and remembers what it was asked.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::listener::Listener;
use crate::reply::Then;
use crate::{Identity, Reply, Seen};

/// A running server. Dropping it closes its port and its connections.
pub struct Server {
    listener: Listener,
    scheme: &'static str,
    shared: Arc<Shared>,
}

/// A server's port and TLS, from [`Server::builder`].
#[derive(Default)]
#[must_use]
pub struct ServerBuilder {
    port: u16,
    tls: Option<TlsAcceptor>,
}

struct Shared {
    handler: Box<dyn Fn(&Seen) -> Reply + Send + Sync>,
    log: Mutex<Log>,
    connections: AtomicUsize,
}

#[derive(Default)]
struct Log {
    seen: Vec<Seen>,
    per_target: HashMap<String, usize>,
}

impl Server {
    /// Answers each request as `handler` says. The handler must not block: use [`Reply::delay`].
    pub fn start(handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::builder().start(handler)
    }

    /// Gives each [target](Seen::target) these replies in turn, then the last for ever.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::builder().script(replies)
    }

    /// For a server on a given port, or with TLS.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// Where it listens.
    pub fn addr(&self) -> SocketAddr {
        self.listener.addr
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.addr())
    }

    /// `http://127.0.0.1:PORT/v1/`, to stand in for an API.
    pub fn base_url(&self) -> String {
        self.url() + "/v1/"
    }

    /// Every request so far, in order of arrival.
    pub fn seen(&self) -> Vec<Seen> {
        self.shared.log().seen.clone()
    }

    /// The time from each request to the next.
    pub fn gaps(&self) -> Vec<Duration> {
        self.shared.log().seen.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
    }
}

impl ServerBuilder {
    /// Listens on this port, which may be that of a live [`DeadPort`](crate::DeadPort).
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Speaks TLS as `identity`.
    pub fn tls(self, identity: &Identity) -> Self {
        Self { tls: Some(identity.acceptor("http/1.1")), ..self }
    }

    /// As [`Server::start`].
    pub fn start(self, handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Server {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            log: Mutex::default(),
            connections: AtomicUsize::new(0),
        });
        let serving = Arc::clone(&shared);
        let listener = Listener::spawn(self.port, move |socket| {
            Arc::clone(&serving).serve(socket, self.tls.clone())
        });
        Server { listener, scheme, shared }
    }

    /// As [`Server::script`].
    pub fn script(self, replies: impl IntoIterator<Item = Reply>) -> Server {
        let replies: Vec<Reply> = replies.into_iter().collect();
        let last = replies.len().checked_sub(1).expect("a script needs at least one reply");
        self.start(move |seen| replies[seen.nth.min(last)].clone())
    }
}

impl Shared {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("nothing panics while holding the log")
    }

    async fn serve(
        self: Arc<Self>,
        mut tcp: TcpStream,
        tls: Option<TlsAcceptor>,
    ) -> io::Result<()> {
        let ending = match tls {
            Some(tls) => self.converse(tls.accept(&mut tcp).await?).await?,
            None => self.converse(&mut tcp).await?,
        };
        if ending == Then::Reset {
            tcp.set_zero_linger()?;
        }
        Ok(())
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<Then> {
        let connection = self.connections.fetch_add(1, Ordering::Relaxed);
        let mut stream = BufReader::new(stream);
        loop {
            let mut seen = Seen { connection, ..Seen::read(&mut stream).await? };
            self.log().record(&mut seen);
            let last = seen.header("connection").is_some_and(|v| v.eq_ignore_ascii_case("close"));
            match (self.handler)(&seen).play(&seen.method, &mut stream).await? {
                Then::KeepAlive if !last => {}
                abrupt @ (Then::Reset | Then::HangUp) => return Ok(abrupt),
                _ => return stream.shutdown().await.map(|()| Then::Close),
            }
        }
    }
}

impl Log {
    fn record(&mut self, seen: &mut Seen) {
        let count = self.per_target.entry(seen.target().to_owned()).or_default();
        seen.nth = *count;
        *count += 1;
        self.seen.push(seen.clone());
    }
}
