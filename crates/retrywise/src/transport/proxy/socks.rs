//! SOCKS5 (RFC 1928) with passwords (RFC 1929). hyper-util has one too, but its errors are private.

use std::io;
use std::net::IpAddr;

use retrywise_core::Failure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::unreachable;
use crate::transport::Broken;
use crate::transport::request::Login;
use crate::transport::socket::Stream;

const VERSION: u8 = 5;
const LOGIN_VERSION: u8 = 1;
const ANONYMOUS: u8 = 0;
const PASSWORD: u8 = 2;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
const SUCCEEDED: u8 = 0;

pub(in crate::transport) enum Destination<'a> {
    Ip(IpAddr),
    Name(&'a str),
}

pub(in crate::transport) async fn open(
    stream: &mut Stream,
    destination: Destination<'_>,
    port: u16,
    login: Option<&Login>,
) -> Result<(), Broken> {
    let address = match destination {
        Destination::Ip(IpAddr::V4(ip)) => [&[IPV4][..], &ip.octets()].concat(),
        Destination::Ip(IpAddr::V6(ip)) => [&[IPV6][..], &ip.octets()].concat(),
        Destination::Name(name) => [vec![NAME], with_length(name.as_bytes())?].concat(),
    };
    log_in(stream, login).await?;
    let request = [&[VERSION, CONNECT, 0][..], &address, &port.to_be_bytes()].concat();
    match ask(stream, &request).await? {
        [VERSION, SUCCEEDED] => skip_bound_address(stream).await.map_err(unreachable),
        [VERSION, 2] => Err(refused(403, "its rules forbid the connection")),
        [VERSION, 3] => Err(refused(502, "the network is unreachable")),
        [VERSION, 4] => Err(refused(502, "the host is unreachable")),
        [VERSION, 5] => Err(refused(502, "the host refused the connection")),
        [VERSION, 6] => Err(refused(504, "the connection timed out")),
        [VERSION, 7 | 8] => Err(refused(501, "it does not support this kind of connection")),
        [VERSION, _] => Err(refused(502, "it failed")),
        _ => Err(unreachable(not_socks())),
    }
}

async fn log_in(stream: &mut Stream, login: Option<&Login>) -> Result<(), Broken> {
    let greeting: &[u8] = match login {
        Some(_) => &[VERSION, 2, ANONYMOUS, PASSWORD],
        None => &[VERSION, 1, ANONYMOUS],
    };
    match (ask(stream, greeting).await?, login) {
        ([VERSION, ANONYMOUS], _) => Ok(()),
        ([VERSION, PASSWORD], Some(Login { user, password })) => {
            let request = [vec![LOGIN_VERSION], with_length(user)?, with_length(password)?];
            match ask(stream, &request.concat()).await? {
                [_, SUCCEEDED] => Ok(()),
                _ => Err(refused(407, "the user or password is wrong")),
            }
        }
        ([VERSION, _], _) => Err(refused(407, "it wants a login that was not given")),
        _ => Err(unreachable(not_socks())),
    }
}

/// Every reply opens with a version and a code.
async fn ask(stream: &mut Stream, request: &[u8]) -> Result<[u8; 2], Broken> {
    stream.write_all(request).await.map_err(unreachable)?;
    stream.read_u16().await.map(u16::to_be_bytes).map_err(unreachable)
}

async fn skip_bound_address(stream: &mut Stream) -> io::Result<()> {
    let address_bytes = match stream.read_u16().await?.to_be_bytes() {
        [_, IPV4] => 4,
        [_, IPV6] => 16,
        [_, NAME] => stream.read_u8().await?.into(),
        _ => return Err(not_socks()),
    };
    stream.read_exact(&mut vec![0; address_bytes + size_of::<u16>()]).await.map(drop)
}

fn with_length(field: &[u8]) -> Result<Vec<u8>, Broken> {
    let length = u8::try_from(field.len())
        .map_err(|_| Broken::new(Failure::Malformed, "a name is over SOCKS5's 255 bytes"))?;
    Ok([&[length], field].concat())
}

fn refused(nearest_status: u16, why: &str) -> Broken {
    Broken::new(Failure::ProxyRefused(nearest_status), format!("the SOCKS proxy says that {why}"))
}

fn not_socks() -> io::Error {
    io::Error::other("the proxy does not speak SOCKS5: check its scheme")
}
