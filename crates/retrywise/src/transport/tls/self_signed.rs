//! Accepts a self-signed certificate that is itself in the trust store, as curl does.
//!
//! `openssl req -x509` marks its certificate as an authority's, and by default names the host only
//! as the common name. The Web PKI's rules refuse both.

use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use webpki::EndEntityCert;

/// The object identifier 2.5.4.3, in DER.
const COMMON_NAME: &[u8] = &[0x06, 0x03, 0x55, 0x04, 0x03];

/// Whether the error is one that such a certificate meets. The verifier checks the dates before
/// either, so those are good.
pub(super) fn may_excuse(error: &Error) -> bool {
    let Error::InvalidCertificate(error) = error else { return false };
    matches!(pki_error(error), Some(webpki::Error::CaUsedAsEndEntity)) || has_no_names(error)
}

/// The one check that is left for a certificate which the user trusts as it is.
pub(super) fn verify_name(leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), Error> {
    match verify_server_name(&ParsedCertificate::try_from(leaf)?, name) {
        Err(Error::InvalidCertificate(error))
            if has_no_names(&error) && has_common_name(leaf, &name.to_str()) =>
        {
            Ok(())
        }
        verified => verified,
    }
}

/// What rustls has no variant of its own for.
pub(super) fn pki_error(error: &CertificateError) -> Option<&webpki::Error> {
    let CertificateError::Other(other) = error else { return None };
    other.0.downcast_ref()
}

fn has_no_names(error: &CertificateError) -> bool {
    matches!(error, CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty())
}

fn has_common_name(leaf: &CertificateDer<'_>, host: &str) -> bool {
    let Ok(leaf) = EndEntityCert::try_from(leaf) else { return false };
    let mut attributes = leaf.subject().windows(COMMON_NAME.len() + 2 + host.len());
    attributes.any(|attribute| {
        matches!(attribute.strip_prefix(COMMON_NAME), Some([_string_type, length, name @ ..])
            if usize::from(*length) == name.len() && name.eq_ignore_ascii_case(host.as_bytes()))
    })
}
