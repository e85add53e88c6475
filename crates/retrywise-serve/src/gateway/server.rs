//! Accepts connections, and drains them.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONNECTION, HeaderValue};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use retrywise::Client;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::delivery::deliver;
use super::problem::Caller;
use super::{Allowance, Guard, Keys, Metrics, Orphans, Room, Settings, SetupError, Shared};
use super::{heap, routes, settings};

/// Callers come in bursts, and one that finds the backlog full waits a second to try again.
const BACKLOG: u32 = 4096;
/// Bounds a request's line and headers together.
const LARGEST_HEAD: usize = 128 << 10;
/// A longer timeout is as good as none, and could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// A drain keeps an idle connection for this long. Closing it at once would reset a request that is
/// on its way, and its caller could not know that it cost nothing.
const LAST_CALL: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(3);
const AFTER_A_FAILED_ACCEPT: Duration = Duration::from_millis(250);

/// A gateway that has its port.
pub struct Gateway {
    listener: TcpListener,
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Gateway {
    /// Checks the settings and takes the port. `upstream` comes from [`client`](super::client).
    /// Call it within a tokio runtime.
    pub fn bind(upstream: Client, settings: &Settings) -> Result<Self, SetupError> {
        if settings::holds_keys(&upstream) && settings.token.is_none() {
            return Err(SetupError::KeysWithoutToken);
        }
        if let Some(file) = upstream.executor().ledger() {
            tracing::info!(ledger = %file.display(), "counting spend");
        }
        let mut limits = settings.limits;
        limits.request_timeout = limits.request_timeout.min(LONGEST_TIMEOUT);
        let bodies = Allowance::new(limits.held_bytes);
        let shared = Arc::new(Shared {
            base_path: settings::base_path(&upstream)?,
            guard: Guard::new(settings)?,
            keys: Keys::new(limits.keys),
            orphans: Orphans::new(limits.keep_for, limits.kept_bytes),
            callers: Allowance::new(limits.waiting),
            room: Room::new(bodies.clone()),
            bodies,
            metrics: Metrics::default(),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
            limits,
            upstream,
        });
        let (listener, address) =
            listen(settings.listen).map_err(|why| SetupError::Listen(settings.listen, why))?;
        Ok(Self { listener, address, shared })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What a client on this machine puts in place of the provider's base URL.
    pub fn base_url(&self) -> String {
        let path = &self.shared.base_path;
        if self.address.ip().is_unspecified() {
            format!("http://localhost:{}{path}", self.address.port())
        } else {
            format!("http://{}{path}", self.address)
        }
    }

    /// Serves until `stop` ends. Then it starts no more tries, and returns once those in flight
    /// have ended and their callers have their answers.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { listener, address, shared } = self;
        let mut stop = pin!(stop);
        let mut sweeps = tokio::time::interval(SWEEP_EVERY);
        tracing::info!(%address, provider = shared.upstream.provider().name(), "listening");
        loop {
            tokio::select! {
                () = &mut stop => break,
                _ = sweeps.tick() => {
                    shared.orphans.sweep();
                    heap::trim();
                }
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => {
                        shared.tasks.spawn(converse(shared.clone(), socket));
                    }
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a caller; check `ulimit -n`");
                        tokio::time::sleep(AFTER_A_FAILED_ACCEPT).await;
                    }
                },
            }
        }
        tracing::info!(callers = shared.callers.used(), "draining");
        shared.draining.cancel();
        for socket in close(listener) {
            shared.tasks.spawn(converse(shared.clone(), socket));
        }
        shared.tasks.close();
        shared.tasks.wait().await;
        tracing::info!(unclaimed_pages = shared.orphans.sweep().pages, "drained");
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another process take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

/// Closes the port, and gives the connections that were waiting to be accepted.
fn close(listener: TcpListener) -> Vec<TcpStream> {
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let backlog = listener.incoming().map_while(Result::ok).take(BACKLOG as usize);
    let adopt = |socket: std::net::TcpStream| {
        socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket)).ok()
    };
    backlog.filter_map(adopt).collect()
}

/// Serves one connection. When its caller leaves, hyper drops the request's future.
async fn converse(shared: Arc<Shared>, socket: TcpStream) {
    let patience = shared.limits.request_timeout;
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(patience));

    // A token of its own spares each wake-up a lock that all connections share.
    let draining = shared.draining.child_token();
    let service = service_fn(|request: http::Request<Incoming>| {
        let (caller, shared, draining) = (Caller::of(request.headers()), &shared, &draining);
        async move {
            let mut reply = routes::answer(shared, request).await;
            caller.adapt(&mut reply);
            if draining.is_cancelled() {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(deliver(shared, reply))
        }
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(LARGEST_HEAD)
            .serve_connection(TokioIo::new(Box::pin(socket)), service)
    );
    if draining.run_until_cancelled(connection.as_mut()).await.is_none()
        && tokio::time::timeout(LAST_CALL, connection.as_mut()).await.is_err()
    {
        connection.as_mut().graceful_shutdown();
        // An error here is the caller's own doing, and there is no one left to tell.
        let _ = connection.await;
    }
}
