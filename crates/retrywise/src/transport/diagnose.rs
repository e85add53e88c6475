//! Names a library's error as a [`Failure`], by type and never by text.

use std::error::Error;
use std::{io, iter};

use hyper_util::client::legacy;
use retrywise_core::Failure;
use rustls::AlertDescription;

use super::resolver::Unresolved;
use super::{Broken, tls};

type Cause = dyn Error + 'static;

/// An error in making a connection, so nothing was sent.
pub(super) fn connecting(error: &Cause) -> Failure {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};

    match find::<rustls::Error>(error) {
        Some(error) => tls::explain(error).0,
        None if is_out_of_sockets(error) => Failure::NoSocket,
        None if find::<Unresolved>(error).is_some() => Failure::Dns,
        None => match io_kind(error) {
            Some(TimedOut) => Failure::ConnectTimeout,
            Some(BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof) => {
                Failure::Handshake
            }
            _ => Failure::Refused,
        },
    }
}

/// `ENFILE` and `EMFILE`, which have no `ErrorKind`.
fn is_out_of_sockets(error: &Cause) -> bool {
    let mut codes = causes(error).filter_map(<Cause>::downcast_ref).map(io::Error::raw_os_error);
    cfg!(unix) && codes.any(|code| matches!(code, Some(23 | 24)))
}

/// An error on an open connection, before the answer's head. What is not known may have been sent.
pub(super) fn sending(error: &Cause) -> Failure {
    if turned_away_unread(error) || dropped_unwritten(error) {
        Failure::Refused
    } else if lacks_a_client_certificate(error) {
        Failure::Tls
    } else if io_kind(error) == Some(io::ErrorKind::TimedOut) {
        Failure::ReadTimeout
    } else if breaks_the_protocol(error) {
        Failure::MalformedAnswer
    } else {
        Failure::Reset
    }
}

/// An error within the answer's body.
pub(super) fn reading(error: &Cause) -> Broken {
    use io::ErrorKind::{InvalidData, InvalidInput};

    // These are hyper's kinds for a bad chunk, and also those of damaged TLS.
    let bad_chunk = matches!(io_kind(error), Some(InvalidData | InvalidInput))
        && find::<rustls::Error>(error).is_none();
    let is_malformed = bad_chunk || breaks_the_protocol(error);
    let failure = if is_malformed { Failure::MalformedAnswer } else { Failure::CutBody };
    Broken::new(failure, describe(error))
}

/// In TLS 1.3 this refusal comes only once the client thinks that the handshake is over.
fn lacks_a_client_certificate(error: &Cause) -> bool {
    find(error) == Some(&rustls::Error::AlertReceived(AlertDescription::CertificateRequired))
}

fn breaks_the_protocol(error: &Cause) -> bool {
    find::<hyper::Error>(error).is_some_and(hyper::Error::is_parse)
        || find::<h2::Error>(error).is_some_and(h2::Error::is_library)
}

/// HTTP/2's two ways of promising that a request was not processed (RFC 9113, section 8.7).
fn turned_away_unread(error: &Cause) -> bool {
    find::<h2::Error>(error).is_some_and(|h2| {
        let promise =
            if h2.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
        h2.is_remote() && h2.reason() == Some(promise)
    })
}

/// On HTTP/1, hyper cancels only a request that is still in its queue.
fn dropped_unwritten(error: &Cause) -> bool {
    let connection = find::<legacy::Error>(error).and_then(legacy::Error::connect_info);
    connection.is_some_and(|connection| !connection.is_negotiated_h2())
        && find::<hyper::Error>(error).is_some_and(hyper::Error::is_canceled)
}

/// The causes on one line, outermost first, without repeats.
pub(super) fn describe(error: &Cause) -> String {
    if let Some(error) = find::<rustls::Error>(error) {
        return tls::explain(error).1;
    }
    let telling = causes(error).filter(|&cause| !is_wrapper(cause));
    let mut texts: Vec<String> = telling.map(ToString::to_string).collect();
    texts.dedup();
    texts.join(": ")
}

/// Whether an error says nothing that its own cause and the failure's name do not.
fn is_wrapper(error: &Cause) -> bool {
    let is_a_clients = error.is::<legacy::Error>();
    #[cfg(feature = "middleware")]
    let is_a_clients = is_a_clients || error.is::<reqwest::Error>();
    is_a_clients && error.source().is_some()
}

fn find<E: Error + 'static>(error: &Cause) -> Option<&E> {
    causes(error).find_map(<Cause>::downcast_ref)
}

/// The innermost kind: outer `io::Error`s are often mere wrappers.
fn io_kind(error: &Cause) -> Option<io::ErrorKind> {
    causes(error).filter_map(<Cause>::downcast_ref).map(io::Error::kind).last()
}

fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    iter::successors(Some(error), |&cause| match cause.downcast_ref::<io::Error>() {
        // Its `source` would skip the error that it wraps.
        Some(io) => io.get_ref().map(|inner| inner as &Cause),
        None => cause.source(),
    })
}
