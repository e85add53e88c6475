//! A scenario served over HTTP: starting, accepting connections and stopping.

mod api;
mod reply;
mod request;
mod routes;
mod state;

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

pub use self::api::Api;
use self::state::State;
use crate::{Bill, Model, Scenario};

/// Room for thousands of clients that connect at once. The system may cap it.
const BACKLOG: u32 = 8192;
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// A running stand-in for a scraping API. Dropping it closes its port and its connections.
#[derive(Debug)]
pub struct Sandbox {
    base_url: String,
    state: Arc<State>,
    server: JoinHandle<()>,
}

impl Sandbox {
    /// A sandbox for `scenario`, with ZenRows' API, the scenario's slots, 100 ms of latency and seed 0.
    pub fn builder(scenario: Scenario) -> SandboxBuilder {
        SandboxBuilder { api: Api::ZENROWS, model: Model::new(scenario), slots: scenario.slots() }
    }

    /// The whole endpoint, to give a client in place of the API's.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The bill so far. Await [`settled`](Self::settled) first to include abandoned tries' charges.
    pub fn bill(&self) -> Bill {
        self.state.bill()
    }

    /// Waits until no try is in flight, not even one whose client has left.
    pub async fn settled(&self) {
        self.state.settled().await;
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// The settings of a [`Sandbox`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SandboxBuilder {
    api: Api,
    model: Model,
    slots: u32,
}

impl SandboxBuilder {
    /// Whose API it speaks, at whose prices.
    pub fn api(self, api: Api) -> Self {
        Self { api, model: self.model.prices(api.prices), ..self }
    }

    /// The plan's concurrency limit.
    pub fn slots(self, slots: u32) -> Self {
        Self { slots, ..self }
    }

    /// How long an ordinary try takes; zero is allowed. See [`Model::latency`].
    pub fn latency(self, latency: Duration) -> Self {
        Self { model: self.model.latency(latency), ..self }
    }

    /// Chooses which URLs and tries are the unlucky ones.
    pub fn seed(self, seed: u64) -> Self {
        Self { model: self.model.seed(seed), ..self }
    }

    /// The day on which the shops start.
    pub fn day(self, day: u32) -> Self {
        Self { model: self.model.day(day), ..self }
    }

    /// Serves on `address`, on the current runtime. Port 0 picks a free port.
    ///
    /// # Errors
    ///
    /// If there are no slots, or the address cannot be bound.
    pub async fn start(self, address: impl Into<SocketAddr>) -> Result<Sandbox, StartError> {
        if self.slots == 0 {
            return Err(StartError::NoSlots);
        }
        let address = address.into();
        let cannot_listen = |source| StartError::Listen { address, source };
        let listener = listen(address).map_err(cannot_listen)?;
        let base_url =
            format!("http://{}{}", listener.local_addr().map_err(cannot_listen)?, self.api.path);
        let state = Arc::new(State::new(self.api, self.model, self.slots));
        let server = tokio::spawn(accept(listener, Arc::clone(&state)));
        Ok(Sandbox { base_url, state, server })
    }
}

/// Why a sandbox did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// No try could ever be served.
    #[error("the sandbox needs at least 1 slot")]
    NoSlots,
    /// The address is in use, or is not this machine's.
    #[error("cannot listen on {address} (choose another address, or port 0 for any free port)")]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// What the system said.
        source: io::Error,
    },
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let two servers share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    // Owned by this task, so that aborting it aborts them all.
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(serve(stream, Arc::clone(&state)));
                }
                // Most likely out of file descriptors, until some connection closes.
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn serve(stream: TcpStream, state: Arc<State>) {
    let state = &state;
    let service =
        service_fn(
            |request| async move { Ok::<_, Infallible>(routes::respond(state, request).await) },
        );
    // Either fails only through the client, and clients that hang up are expected here.
    let _ = stream.set_nodelay(true);
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}
