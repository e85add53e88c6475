//! Ports on which no request ever gets through.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::io::AsyncReadExt;

use crate::listener::Listener;

/// A port that takes no connection, and that no other test is given while this lives.
#[derive(Debug)]
pub struct DeadPort {
    addr: SocketAddr,
    socket: Socket,
    backlog: Vec<TcpStream>,
}

impl DeadPort {
    /// One that is bound and does not listen, so connecting to it is refused.
    pub fn refusing() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("open a socket");
        // Lets a server that names this port listen on it; a request for any free port still skips it.
        socket.set_reuse_address(true).expect("share the port");
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).expect("bind to loopback");
        let addr = socket.local_addr().ok().and_then(|addr| addr.as_socket());
        Self { addr: addr.expect("read the bound address"), socket, backlog: Vec::new() }
    }

    /// One that never accepts and whose backlog is full, so connecting to it times out.
    pub fn silent() -> Self {
        let mut port = Self::refusing();
        port.socket.listen(1).expect("listen");
        let connect = || TcpStream::connect_timeout(&port.addr, Duration::from_millis(200)).ok();
        port.backlog.extend(std::iter::from_fn(connect).take(512));
        port
    }

    /// Its address.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Its number, for [`ServerBuilder::port`](crate::ServerBuilder::port).
    pub fn port(&self) -> u16 {
        self.addr.port()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.addr)
    }

    /// `http://127.0.0.1:PORT/v1/`.
    pub fn base_url(&self) -> String {
        self.url() + "/v1/"
    }
}

/// A server that reads the start of a TLS handshake and resets the connection.
#[derive(Debug)]
pub struct CutHandshake {
    listener: Listener,
    connections: Arc<AtomicUsize>,
}

impl CutHandshake {
    /// Starts it on a free port.
    pub fn start() -> Self {
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&connections);
        let listener = Listener::spawn(0, move |mut socket| {
            counter.fetch_add(1, Ordering::SeqCst);
            async move {
                socket.read_u8().await?;
                socket.set_zero_linger()
            }
        });
        Self { listener, connections }
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("https://{}", self.listener.addr)
    }

    /// `https://127.0.0.1:PORT/v1/`.
    pub fn base_url(&self) -> String {
        self.url() + "/v1/"
    }

    /// How many handshakes were begun.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}
