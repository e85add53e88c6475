//! Which certificates are accepted, and what is said of a handshake that fails.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};
use retrywise_core::Failure;
use retrywise_testkit::{Reply, Server};

use super::*;

fn site(identity: &Identity) -> (Server, String) {
    let server = Server::builder().tls(identity).script([Reply::ok("page")]);
    let url = format!("https://localhost:{}/", server.addr().port());
    (server, url)
}

/// As `openssl req -x509` makes one.
fn authority(common_name: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn self_signed(params: CertificateParams) -> Identity {
    Identity::self_signed(params, KeyPair::generate().unwrap())
}

#[tokio::test]
async fn a_self_signed_certificate_is_good_only_if_it_is_trusted() {
    let mut no_authority = authority("localhost", &[]);
    no_authority.is_ca = IsCa::ExplicitNoCa;
    for params in [authority("site", &["localhost"]), authority("LocalHost", &[]), no_authority] {
        let (identity, lookalike) = (self_signed(params.clone()), self_signed(params));
        let (_server, url) = site(&identity);
        assert_eq!(answer(trusting(&identity), get(&url)).await.body, "page");
        assert_eq!(broken(trusting(&lookalike), get(&url)).await.failure, Failure::Certificate);
    }
}

#[tokio::test]
async fn a_p521_key_is_accepted() {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    let identity = Identity::self_signed(authority("site", &["localhost"]), key);
    let (_server, url) = site(&identity);
    assert_eq!(answer(trusting(&identity), get(url)).await.body, "page");
}

#[tokio::test]
async fn trust_excuses_neither_the_dates_nor_the_name() {
    let (mut expired, mut early) = (authority("localhost", &[]), authority("localhost", &[]));
    expired.not_after = date_time_ymd(2001, 2, 3);
    early.not_before = date_time_ymd(3000, 1, 1);
    for (params, cause) in [
        (expired, "expired on Sat, 03 Feb 2001"),
        (early, "not valid until Wed, 01 Jan 3000"),
        (authority("localhost", &["a.test", "10.0.0.1"]), "for a.test, 10.0.0.1, not localhost"),
        (authority("localhost.a.test", &[]), "does not name this host"),
    ] {
        let identity = self_signed(params);
        let (_server, url) = site(&identity);
        let Broken { failure, detail, .. } = broken(trusting(&identity), get(url)).await;
        assert!(failure == Failure::Certificate && detail.contains(cause), "{detail}");
    }
}

#[tokio::test]
async fn an_untrusted_certificate_is_told_with_its_remedy() {
    for (identity, cause) in [
        (Identity::generate(), "issuer is not trusted"),
        (self_signed(authority("site", &["localhost"])), "self-signed"),
    ] {
        let (_server, url) = site(&identity);
        let other = self_signed(authority("other", &[]));
        let detail = broken(trusting(&other), get(url)).await.detail;
        assert!(detail.contains(cause) && detail.contains("SSL_CERT_FILE"), "{detail}");
    }
}

#[tokio::test]
async fn a_handshake_that_fails_for_another_reason_blames_no_certificate() {
    let alert = |code| vec![21, 3, 3, 0, 2, 2, code];
    for (bytes, cause) in [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "write http://"),
        (alert(40), "only old ciphers"),
        (alert(70), "TLS 1.2 or 1.3"),
        (alert(112), "no host of this name"),
        (alert(116), "wants a client certificate"),
        (alert(49), "alert 49"),
    ] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.write_all(&bytes).unwrap();
            // A close with the hello unread would reset the connection.
            let _ = std::io::copy(&mut socket, &mut std::io::sink());
        });
        let Broken { failure, detail, .. } = broken(settings(), get(url)).await;
        assert!(failure == Failure::Tls && detail.contains(cause), "{detail}");
        server.join().unwrap();
    }
}
