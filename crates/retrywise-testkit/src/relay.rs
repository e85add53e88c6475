//! A TCP relay that counts what passes through it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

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
        let listener = Listener::spawn(0, move |mut client| {
            let counter = Arc::clone(&counter);
            async move {
                let mut server = TcpStream::connect(upstream).await?;
                server.set_nodelay(true)?;
                let (from_client, to_client) = client.split();
                let (from_server, to_server) = server.split();
                tokio::try_join!(
                    pump(from_client, to_server, &counter),
                    pump(from_server, to_client, &counter),
                )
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

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    counter: &AtomicU64,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let read = from.read(&mut buffer).await?;
        if read == 0 {
            return to.shutdown().await;
        }
        counter.fetch_add(read as u64, Ordering::SeqCst);
        to.write_all(&buffer[..read]).await?;
    }
}
