//! Small HTTP and SOCKS5 proxies. Whatever host is asked for, they dial only `127.0.0.1`.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Uri};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;

use crate::listener::Listener;
use crate::{Reply, Seen};

/// A running proxy.
#[derive(Debug)]
pub struct TestProxy {
    listener: Listener,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    login: Option<String>,
    asked: Mutex<Vec<String>>,
}

impl TestProxy {
    /// An HTTP proxy that demands `login` (`user:password`) if there is one.
    ///
    /// It closes the connection after each plain request, and keeps tunnels open.
    pub fn http(login: Option<&str>) -> Self {
        Self::start(login, Shared::serve_http)
    }

    /// A SOCKS5 proxy that demands `login` (`user:password`) if there is one.
    pub fn socks5(login: Option<&str>) -> Self {
        Self::start(login, Shared::serve_socks)
    }

    fn start<F>(login: Option<&str>, serve: fn(Arc<Shared>, TcpStream) -> F) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let shared = Arc::new(Shared { login: login.map(str::to_owned), asked: Mutex::default() });
        let serving = Arc::clone(&shared);
        let listener = Listener::spawn(0, move |client| serve(Arc::clone(&serving), client));
        Self { listener, shared }
    }

    /// Where it listens.
    pub fn addr(&self) -> SocketAddr {
        self.listener.addr
    }

    /// The `host:port` that each admitted connection asked for.
    pub fn asked(&self) -> Vec<String> {
        self.shared.asked.lock().expect("nothing panics while holding the list").clone()
    }
}

impl Shared {
    async fn dial(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let target = format!("{host}:{port}");
        self.asked.lock().expect("nothing panics while holding the list").push(target);
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        server.set_nodelay(true)?;
        Ok(server)
    }

    async fn serve_http(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        let mut client = BufReader::new(client);
        let mut seen = Seen::read(&mut client).await?;
        let refusal = |status| Reply::status(status).header("connection", "close");
        let given = seen.headers.remove("proxy-authorization");
        let wanted = self.login.as_ref().map(|it| format!("Basic {}", BASE64_STANDARD.encode(it)));
        if wanted.is_some_and(|wanted| given.is_none_or(|given| given != wanted)) {
            return refusal(407).play(&seen.method, &mut client).await.map(drop);
        }
        let uri: Uri = seen.uri.parse().map_err(io::Error::other)?;
        let Some(host) = uri.host() else {
            return refusal(400).play(&seen.method, &mut client).await.map(drop);
        };
        let Ok(mut server) = self.dial(host, uri.port_u16().unwrap_or(0)).await else {
            return refusal(502).play(&seen.method, &mut client).await.map(drop);
        };
        if seen.method == Method::CONNECT {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        } else {
            let path = uri.path_and_query().map_or("/", |path| path.as_str());
            let line = format!("{} {path} HTTP/1.1\r\nconnection: close\r\n", seen.method);
            let mut request = line.into_bytes();
            for (name, value) in &seen.headers {
                request.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
            }
            server.write_all(&[&request, &b"\r\n"[..], &seen.body].concat()).await?;
            let mut answer = BufReader::new(server);
            let mut status_line = Vec::new();
            answer.read_until(b'\n', &mut status_line).await?;
            if !status_line.is_empty() {
                client.write_all(&[&status_line, &b"connection: close\r\n"[..]].concat()).await?;
            }
            return tokio::io::copy(&mut answer, &mut client).await.map(drop);
        }
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    async fn serve_socks(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        client.read_u8().await?;
        let method = if self.login.is_some() { 2 } else { 0 };
        if !read_counted(&mut client).await?.contains(&method) {
            return client.write_all(&[5, 0xff]).await;
        }
        client.write_all(&[5, method]).await?;
        if let Some(login) = &self.login {
            client.read_u8().await?;
            let given = [read_counted(&mut client).await?, read_counted(&mut client).await?];
            if given.join(&b':') != login.as_bytes() {
                return client.write_all(&[1, 1]).await;
            }
            client.write_all(&[1, 0]).await?;
        }
        let [_version, _command, _reserved, kind] = client.read_u32().await?.to_be_bytes();
        let host = match kind {
            1 => Ipv4Addr::from(client.read_u32().await?).to_string(),
            4 => Ipv6Addr::from(client.read_u128().await?).to_string(),
            _ => String::from_utf8_lossy(&read_counted(&mut client).await?).into_owned(),
        };
        let port = client.read_u16().await?;
        let server = self.dial(&host, port).await;
        let code = if server.is_ok() { 0 } else { 5 };
        client.write_all(&[5, code, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        copy_bidirectional(&mut client, &mut server?).await.map(drop)
    }
}

/// Reads a length byte and that many more.
async fn read_counted(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
