//! A TCP relay that counts what passes through it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio_util::io::InspectReader;

use crate::listener::Listener;

/// An independent measure of the bytes on the wire.
#[derive(Debug)]
pub struct Relay {
    listener: Listener,
    bytes: Arc<AtomicU64>,
}

impl Relay {
    /// Passes every connection on to `upstream`.
    pub fn to(upstream: SocketAddr) -> Self {
        let bytes = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&bytes);
        let listener = Listener::spawn(0, move |client| {
            let counter = Arc::clone(&counter);
            let count = move |read: &[u8]| {
                counter.fetch_add(read.len() as u64, Ordering::SeqCst);
            };
            async move {
                let server = TcpStream::connect(upstream).await?;
                server.set_nodelay(true)?;
                let mut client = InspectReader::new(client, count.clone());
                copy_bidirectional(&mut client, &mut InspectReader::new(server, count)).await
            }
        });
        Self { listener, bytes }
    }

    /// Where it listens.
    pub fn addr(&self) -> SocketAddr {
        self.listener.addr
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.addr())
    }

    /// The bytes so far, both ways. A byte is counted before it is passed on.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::SeqCst)
    }
}
