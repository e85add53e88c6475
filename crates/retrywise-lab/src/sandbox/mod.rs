//! A scenario served over HTTP: starting, accepting connections and stopping.

mod api;
mod reply;
mod request;
mod routes;
mod state;
mod usage;

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

pub use self::api::Api;
use self::state::State;
use crate::{Bill, Model};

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
    /// Serves the model on the current runtime, in this API's words and at its prices. `slots` is
    /// the plan's concurrency limit, if not the scenario's. Port 0 picks a free port.
    ///
    /// # Errors
    ///
    /// If there are no slots, or the address cannot be bound.
    pub async fn start(
        api: Api,
        model: Model,
        slots: Option<u32>,
        address: impl Into<SocketAddr>,
    ) -> Result<Self, StartError> {
        let (slots, address) = (slots.unwrap_or(model.scenario().slots()), address.into());
        if slots == 0 {
            return Err(StartError::NoSlots);
        }
        let cannot_listen = |source| StartError::Listen { address, source };
        let listener = listen(address).map_err(cannot_listen)?;
        let base_url =
            format!("http://{}{}", listener.local_addr().map_err(cannot_listen)?, api.path);
        let state = Arc::new(State::new(api, model.prices(api.prices), slots));
        let server = tokio::spawn(accept(listener, Arc::clone(&state)));
        Ok(Self { base_url, state, server })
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
    let respond =
        |request| async move { Ok::<_, Infallible>(routes::respond(state, request).await) };
    // Either fails only through the client, and clients that hang up are expected here.
    let _ = stream.set_nodelay(true);
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(respond)).await;
}
