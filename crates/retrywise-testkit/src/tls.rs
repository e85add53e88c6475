//! Certificates made on the spot.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;

/// A certificate for `127.0.0.1` and `localhost`, under a root of its own.
///
/// A client that is given the root trusts the server; to any other the certificate is bad.
pub struct Identity {
    root: CertifiedIssuer<'static, KeyPair>,
    leaf: Certificate,
    key: KeyPair,
}

impl Identity {
    /// A fresh root, and a certificate signed by it.
    pub fn generate() -> Self {
        Self::try_generate().expect("generate a certificate")
    }

    fn try_generate() -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "retrywise test root");
        let root = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let names = ["127.0.0.1", "localhost"].map(String::from);
        let leaf = CertificateParams::new(names)?.signed_by(&key, &root)?;
        Ok(Self { root, leaf, key })
    }

    /// A certificate that is its own root.
    pub fn self_signed(params: CertificateParams, key: KeyPair) -> Self {
        let copy = KeyPair::from_pem(&key.serialize_pem()).expect("read the key back");
        let root = CertifiedIssuer::self_signed(params, copy).expect("sign the certificate");
        Self { leaf: AsRef::<Certificate>::as_ref(&root).clone(), root, key }
    }

    /// The root, in DER.
    pub fn root(&self) -> CertificateDer<'static> {
        self.root.der().clone()
    }

    /// The root, in PEM.
    pub fn root_pem(&self) -> String {
        self.root.pem()
    }

    /// The certificate and its key, in PEM.
    pub(crate) fn server_pem(&self) -> (String, String) {
        (self.leaf.pem(), self.key.serialize_pem())
    }

    /// The server's side of a handshake that offers one protocol, such as `h2`.
    pub fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .with_no_client_auth()
            .with_single_cert(vec![self.leaf.der().clone()], key.into())
            .expect("the key matches the certificate");
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}
