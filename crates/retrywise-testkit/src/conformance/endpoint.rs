//! The other end of one case.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CutHandshake, DeadPort, Identity, Reply, Seen, Server};

/// A way for every connection to fail before a request is sent.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Fault {
    Refused,
    ConnectTimeout,
    Handshake,
    Certificate,
    Dns,
}

/// A reply as the case file writes it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Scripted {
    status: Option<u16>,
    code: Option<String>,
    headers: BTreeMap<String, String>,
    body: String,
    delay_ms: u64,
    fault: Option<Breakage>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Breakage {
    Reset,
    Hang,
    CutBody,
}

impl Scripted {
    fn reply(&self) -> Reply {
        let status = self.status.unwrap_or(200);
        let whole = match &self.code {
            Some(code) => Reply::problem(status, code),
            None => Reply::status(status).body(&self.body),
        };
        let whole = self.headers.iter().fold(whole, |it, (name, value)| it.header(name, value));
        let reply = match self.fault {
            None => whole,
            Some(Breakage::Reset) => Reply::reset(),
            Some(Breakage::Hang) => Reply::hang(),
            Some(Breakage::CutBody) => whole.cut_body(),
        };
        reply.delay(Duration::from_millis(self.delay_ms))
    }
}

pub(super) enum Endpoint {
    Serving(Server),
    Dead(DeadPort),
    Cutting(CutHandshake),
    Nameless,
}

impl Endpoint {
    pub(super) fn start(fault: Option<Fault>, replies: &[Scripted]) -> Self {
        match fault {
            None => Self::Serving(Server::script(replies.iter().map(Scripted::reply))),
            Some(Fault::Refused) => Self::Dead(DeadPort::refusing()),
            Some(Fault::ConnectTimeout) => Self::Dead(DeadPort::silent()),
            Some(Fault::Handshake) => Self::Cutting(CutHandshake::start()),
            Some(Fault::Certificate) => {
                Self::Serving(Server::builder().tls(&Identity::generate()).script([Reply::ok("")]))
            }
            Some(Fault::Dns) => Self::Nameless,
        }
    }

    pub(super) fn url(&self) -> String {
        match self {
            Self::Serving(server) => server.url(),
            Self::Dead(port) => port.url(),
            Self::Cutting(server) => server.url(),
            Self::Nameless => "http://nameless.invalid".to_owned(),
        }
    }

    pub(super) fn seen(&self) -> Vec<Seen> {
        if let Self::Serving(server) = self { server.seen() } else { Vec::new() }
    }
}
