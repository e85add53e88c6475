//! Ctrl-C, SIGTERM and SIGXFSZ.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Makes a write past the limit on a file's size fail, where it would end the process and lose
/// the pages in flight.
pub(crate) fn survive_file_size_limit() -> io::Result<()> {
    // The handler outlives its listener.
    #[cfg(unix)]
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(())
}

/// The user's requests to stop. Once this exists they no longer end the process, and none is missed.
pub(crate) struct Interrupts {
    #[cfg(unix)]
    interrupt: Signal,
    /// None once it has come. `timeout` sends SIGTERM twice, and means it once.
    #[cfg(unix)]
    terminate: Option<Signal>,
    #[cfg(windows)]
    ctrl_c: tokio::signal::windows::CtrlC,
}

#[cfg(unix)]
impl Interrupts {
    pub(crate) fn listen() -> io::Result<Self> {
        let terminate = Some(signal(SignalKind::terminate())?);
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate })
    }

    /// Waits for the next one.
    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            Some(()) = async { self.terminate.as_mut()?.recv().await } => self.terminate = None,
        }
    }
}

#[cfg(windows)]
impl Interrupts {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self { ctrl_c: tokio::signal::windows::ctrl_c()? })
    }

    /// Waits for the next one.
    pub(crate) async fn next(&mut self) {
        self.ctrl_c.recv().await;
    }
}
