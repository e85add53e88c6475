//! An accept loop on a thread and runtime of its own.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread::{self, JoinHandle};

use tokio::net::TcpStream;
use tokio::sync::oneshot;

/// Dropping it closes the port and every open connection.
#[derive(Debug)]
pub(crate) struct Listener {
    pub(crate) addr: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Listener {
    /// Runs `serve` for each connection to `port`; 0 picks a free one.
    pub(crate) fn spawn<F>(port: u16, serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("bind to loopback");
        socket.set_nonblocking(true).expect("make the listener non-blocking");
        let addr = socket.local_addr().expect("read the bound address");
        let (stop, mut stopped) = oneshot::channel();
        let accept = async move {
            let socket = tokio::net::TcpListener::from_std(socket).expect("register the listener");
            loop {
                tokio::select! {
                    _ = &mut stopped => return,
                    accepted = socket.accept() => if let Ok((stream, _)) = accepted {
                        let _ = stream.set_nodelay(true);
                        tokio::spawn(serve(stream));
                    },
                }
            }
        };
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("start a runtime").block_on(accept);
        });
        Self { addr, running: Some((stop, thread)) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
