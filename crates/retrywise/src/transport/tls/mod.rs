//! TLS that reads the system's trust store only when a certificate must be checked.
//!
//! Reading it is slow, and fails on a machine that has none; plain HTTP should suffer neither.

mod explain;
mod self_signed;

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;

pub(super) use self::explain::explain;
use crate::Error::Setup;

pub(super) fn config(
    extra_roots: &[CertificateDer<'static>],
) -> Result<ClientConfig, crate::Error> {
    for (number, root) in (1..).zip(extra_roots) {
        RootCertStore::empty().add(root.clone()).map_err(|_| {
            Setup(format!(
                "extra root certificate {number} is not a valid X.509 certificate in DER"
            ))
        })?;
    }
    let provider = CryptoProvider::get_default()
        .map_or_else(|| Arc::new(aws_lc_rs::default_provider()), Arc::clone);
    let verifier = LazyVerifier {
        provider: Arc::clone(&provider),
        extra_roots: extra_roots.to_vec(),
        platform: OnceLock::new(),
        system_roots: OnceLock::new(),
    };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|why| Setup(format!("the HTTP client could not be set up: {why}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// The platform's verifier, made on first use. It relaxes checks only for a certificate that is
/// itself a trusted root.
#[derive(Debug)]
struct LazyVerifier {
    provider: Arc<CryptoProvider>,
    extra_roots: Vec<CertificateDer<'static>>,
    platform: OnceLock<Result<Verifier, Error>>,
    system_roots: OnceLock<Vec<CertificateDer<'static>>>,
}

impl LazyVerifier {
    fn platform(&self) -> Result<&Verifier, Error> {
        let load =
            || Verifier::new_with_extra_roots(self.extra_roots.clone(), Arc::clone(&self.provider));
        self.platform.get_or_init(load).as_ref().map_err(Error::clone)
    }

    fn is_a_root(&self, leaf: &CertificateDer<'_>) -> bool {
        let load = || rustls_native_certs::load_native_certs().certs;
        self.extra_roots.iter().chain(self.system_roots.get_or_init(load)).any(|root| root == leaf)
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.platform()?.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            Err(error) if self_signed::may_excuse(&error) && self.is_a_root(leaf) => {
                self_signed::verify_name(leaf, name).map(|()| ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.platform()?.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.platform()?.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
