//! Says why a handshake failed, and what to do. The library's own messages are Rust values.

use std::time::{Duration, UNIX_EPOCH};

use retrywise_core::Failure;
use rustls::pki_types::UnixTime;
use rustls::{AlertDescription as Alert, CertificateError, Error, InvalidMessage};

use super::self_signed::pki_error;

const TRUST_IT: &str = "if you trust it, name a PEM file that holds it in SSL_CERT_FILE";
const USE_AN_API: &str = "a scraping API may reach it";
const NAMES_SHOWN: usize = 3;
/// `httpdate` can write no later time.
const END_OF_9999: u64 = 253_402_300_799;

/// The failure, and its cause with the remedy.
pub(in crate::transport) fn explain(error: &Error) -> (Failure, String) {
    let cause = match error {
        Error::InvalidCertificate(error) => return (Failure::Certificate, certificate(error)),
        Error::NoCertificatesPresented => {
            return (Failure::Certificate, "the server sent none; tell its owner".to_owned());
        }
        // The platform's verifier tells of an empty trust store in this way.
        Error::General(text) => {
            let remedy = "install ca-certificates, or check SSL_CERT_FILE and SSL_CERT_DIR";
            return (Failure::Certificate, format!("{text}; {remedy}"));
        }
        // Neither of these says that the server's TLS is unacceptable.
        Error::DecryptError | Error::AlertReceived(Alert::BadRecordMac) => {
            return (Failure::Handshake, "the TLS data was damaged on its way".to_owned());
        }
        Error::AlertReceived(Alert::InternalError | Alert::CloseNotify | Alert::UserCanceled) => {
            return (Failure::Handshake, "the server gave up on the TLS connection".to_owned());
        }
        Error::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        ) => {
            "the server did not answer in TLS; check the port, or write http:// for https://".into()
        }
        Error::AlertReceived(Alert::ProtocolVersion) | Error::PeerIncompatible(_) => {
            format!("the server has no safe form of TLS 1.2 or 1.3; {USE_AN_API}")
        }
        Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity) => format!(
            "the server refused the handshake, since it has only old ciphers, serves no such \
             host or wants a client certificate; check the host's name, or {USE_AN_API}"
        ),
        Error::AlertReceived(Alert::UnrecognisedName) => {
            "the server serves no host of this name over TLS; check the URL".to_owned()
        }
        Error::AlertReceived(Alert::CertificateRequired | Alert::BadCertificate) => {
            "the server wants a client certificate; go through a proxy that presents one".to_owned()
        }
        Error::AlertReceived(Alert::NoApplicationProtocol) | Error::NoApplicationProtocol => {
            "the server speaks TLS but not HTTP/1.1; check the port".to_owned()
        }
        Error::AlertReceived(alert) => {
            format!(
                "the server refused the handshake with alert {}; {USE_AN_API}",
                u8::from(*alert)
            )
        }
        _ => format!("the server broke the rules of TLS; check the port, or {USE_AN_API}"),
    };
    (Failure::Tls, cause)
}

fn certificate(error: &CertificateError) -> String {
    use CertificateError::*;

    const CHECK_THE_CLOCK: &str = "check this machine's clock, or tell the site's owner";
    match (error, pki_error(error)) {
        (UnknownIssuer, _) => format!(
            "the certificate's issuer is not trusted, or the server left it out; {TRUST_IT}"
        ),
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            format!("the certificate is self-signed, or an authority's own; {TRUST_IT}")
        }
        (ExpiredContext { not_after, .. }, _) => {
            format!("the certificate expired on {}; {CHECK_THE_CLOCK}", date(*not_after))
        }
        (NotValidYetContext { not_before, .. }, _) => {
            format!("the certificate is not valid until {}; {CHECK_THE_CLOCK}", date(*not_before))
        }
        (Expired | NotValidYet, _) => format!("the certificate is out of date; {CHECK_THE_CLOCK}"),
        (NotValidForNameContext { expected, presented }, _) if !presented.is_empty() => {
            let names: Vec<_> = presented.iter().take(NAMES_SHOWN).map(|name| bare(name)).collect();
            let others = if presented.len() > NAMES_SHOWN { " and others" } else { "" };
            let (names, expected) = (names.join(", "), expected.to_str());
            format!("the certificate is for {names}{others}, not {expected}; check the URL's host")
        }
        (NotValidForName | NotValidForNameContext { .. }, _) => {
            "the certificate's subjectAltName does not name this host; check the URL's host".into()
        }
        (Revoked, _) => "the certificate has been revoked; tell the site's owner".to_owned(),
        (BadSignature, _) => {
            format!("the certificate's signature is wrong, or its key too weak; {USE_AN_API}")
        }
        (
            UnsupportedSignatureAlgorithmContext { .. }
            | UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
            _,
        ) => format!("the certificate uses an old or rare algorithm, such as SHA-1; {USE_AN_API}"),
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "the certificate is of X.509 version 1; make it again with a subjectAltName".to_owned()
        }
        _ => "the certificate is damaged, or not meant for a server; tell its owner".to_owned(),
    }
}

/// The name in `DnsName("a.test")` or `IpAddress(::1)`.
fn bare(presented: &str) -> &str {
    presented.split_once('(').map_or(presented, |(_, name)| name.trim_matches(['"', ')']))
}

fn date(time: UnixTime) -> String {
    httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(time.as_secs().min(END_OF_9999)))
}
