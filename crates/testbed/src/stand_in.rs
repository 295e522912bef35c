//! An HTTP server whose responses a test chooses, for what cannot run here and for injecting faults.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::State;
use axum::serve::Listener;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::mutex::lock;
use crate::{Authority, http};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Sends this request to `path` on the plain-HTTP server at `base`, and returns its response.
    pub fn forward(&self, base: &str, path: &str) -> Reply {
        let headers: Vec<_> =
            self.header("content-type").map(|media| ("content-type", media)).into_iter().collect();
        match http::Client::plain().send(
            &self.method,
            &format!("{base}{path}"),
            &headers,
            &self.body,
        ) {
            Ok(answer) => Reply::new(answer.status, answer.body),
            Err(error) => Reply::new(502, format!("{error:#}")),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Reply {
    Response {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// Sends nothing until the client gives up.
    Hang,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<String>) -> Self {
        Self::Response { status, headers: Vec::new(), body: body.into() }
    }

    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        if let Self::Response { headers, .. } = &mut self {
            headers.push((name, value.into()));
        }
        self
    }
}

/// Stops listening when dropped. Requests that are under way still get their reply.
pub struct StandIn {
    address: SocketAddr,
    scheme: &'static str,
    shared: Arc<Shared>,
    _stop_on_drop: oneshot::Sender<()>,
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
}

impl StandIn {
    /// Serves https if it is given an authority. The handler may block.
    pub fn start(
        tls: Option<&Authority>,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let acceptor = tls.map(acceptor).transpose()?;
        let socket = std::net::TcpListener::bind("127.0.0.1:0")?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let shared = Arc::new(Shared { handler: Box::new(handler), requests: Mutex::default() });
        let router = axum::Router::new().fallback(respond).with_state(shared.clone());
        let (stop, stopped) = oneshot::channel();
        let stopped = async { drop(stopped.await) };
        let serve = async move {
            let tcp = TcpListener::from_std(socket)?;
            match acceptor {
                Some(acceptor) => {
                    let listener = TlsListener { tcp, acceptor, handshakes: JoinSet::new() };
                    axum::serve(listener, router).with_graceful_shutdown(stopped).await
                }
                None => axum::serve(tcp, router).with_graceful_shutdown(stopped).await,
            }
        };
        // A runtime of its own, whose threads are in the caller's network namespace.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || runtime.block_on(serve).expect("the stand-in can listen"));
        let scheme = if tls.is_some() { "https" } else { "http" };
        Ok(Self { address, scheme, shared, _stop_on_drop: stop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.requests).clone()
    }
}

async fn respond(
    State(shared): State<Arc<Shared>>,
    request: axum::extract::Request,
) -> Result<axum::response::Response, axum::http::StatusCode> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await;
    let headers = head.headers.iter().map(|(name, value)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: headers.collect(),
        body: body.map_err(|_| axum::http::StatusCode::BAD_REQUEST)?.into(),
    };
    lock(&shared.requests).push(request.clone());
    let reply = tokio::task::spawn_blocking(move || (shared.handler)(&request)).await;
    let Reply::Response { status, headers, body } = reply.expect("the handler does not panic")
    else {
        return std::future::pending().await;
    };
    // No connection is reused, so a client notices at once that the stand-in is gone.
    let mut response = axum::http::Response::builder().status(status).header("connection", "close");
    for (name, value) in headers {
        response = response.header(name, value);
    }
    Ok(response.body(Body::from(body)).expect("the reply is valid HTTP"))
}

fn acceptor(authority: &Authority) -> anyhow::Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(&authority.certificate)?;
    let config = ServerConfig::builder_with_provider(http::tls_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_file(&authority.key)?)?;
    Ok(Arc::new(config).into())
}

/// Runs handshakes concurrently, so that a stalled client delays no other.
struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let handshake = self.acceptor.accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
                }
                Some(handshake) = self.handshakes.join_next() => {
                    // Tests of untrusted certificates make handshakes fail on purpose.
                    if let Ok(Ok(connection)) = handshake {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.tcp.local_addr()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;
    use crate::wait;

    #[test]
    fn a_stalled_or_failed_handshake_delays_no_other_client() -> anyhow::Result<()> {
        let authority = Authority::new(&[])?;
        let server = StandIn::start(Some(&authority), |request| {
            Reply::new(418, format!("{} {:?}", request.path, request.body))
        })?;
        let url = format!("{}/a?b=c", server.url());
        let _stalled = std::net::TcpStream::connect(server.address())?;
        assert!(http::Client::plain().send("GET", &url, &[], &[]).is_err());
        let response = http::Client::trusting(&authority.ca)?.send("PUT", &url, &[], &[7])?;
        assert_eq!((response.status, &*response.body), (418, "/a?b=c [7]"));
        Ok(())
    }

    #[test]
    fn a_hang_sends_nothing_and_a_drop_stops_the_listening() -> anyhow::Result<()> {
        let server = StandIn::start(None, |_| Reply::Hang)?;
        let address = server.address();
        let mut client = std::net::TcpStream::connect(address)?;
        client.write_all(b"GET / HTTP/1.1\r\nhost: stand-in\r\n\r\n")?;
        wait::for_value(1, || Ok(server.requests().len()))?;
        drop(server);
        wait::until("the port is closed", || Ok(std::net::TcpStream::connect(address).is_err()))?;
        client.set_nonblocking(true)?;
        assert_eq!(client.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        Ok(())
    }
}
