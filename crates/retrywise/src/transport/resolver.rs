//! Name resolution that can be replaced.

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, vec};

use hyper_util::client::legacy::connect::dns::Name;

type Pending<T, E = io::Error> = Pin<Box<dyn Future<Output = Result<T, E>> + Send>>;

/// A name that has no address.
#[derive(Debug, thiserror::Error)]
#[error("dns error")]
pub(crate) struct Unresolved(#[from] io::Error);

/// Turns a host name into addresses.
#[derive(Clone)]
pub(crate) struct Resolver(Arc<dyn Fn(String) -> Pending<Vec<IpAddr>> + Send + Sync>);

impl Resolver {
    /// Resolves with `lookup`, which is never asked about an IP address.
    pub(crate) fn new<F>(lookup: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        Self(Arc::new(move |host| Box::pin(lookup(host))))
    }

    pub(super) fn system() -> Self {
        Self::new(|host| async move {
            Ok(tokio::net::lookup_host((host, 0)).await?.map(|found| found.ip()).collect())
        })
    }

    /// At least one address, each with port 0.
    pub(super) fn lookup(&self, host: &str) -> Pending<vec::IntoIter<SocketAddr>, Unresolved> {
        let pending = self.0(host.to_owned());
        Box::pin(async move {
            let found: Vec<_> = pending.await?.into_iter().map(|ip| (ip, 0).into()).collect();
            if found.is_empty() {
                return Err(io::Error::other("the name has no address").into());
            }
            Ok(found.into_iter())
        })
    }
}

impl tower_service::Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = Unresolved;
    type Future = Pending<Self::Response, Unresolved>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Unresolved>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        self.lookup(name.as_str())
    }
}
