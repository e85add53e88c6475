//! The socket, where bytes are counted, since those are what a per-GB plan bills.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::io::{InspectReader, InspectWriter};

use super::Meter;

/// A socket under up to two layers of TLS.
pub(super) type Stream = Box<dyn Duplex>;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A socket that adds each byte read or written to the transport's meter and to its own.
pub(super) fn counted(tcp: TcpStream, meters: [Meter; 2]) -> Stream {
    let count = move |bytes: &[u8]| meters.iter().for_each(|meter| meter.add(bytes.len()));
    Box::new(InspectWriter::new(InspectReader::new(tcp, count.clone()), count))
}
