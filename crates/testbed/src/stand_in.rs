//! A small HTTP server, for what cannot run here and for injecting faults.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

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

    /// What the plain-HTTP server at `base` answers to this request, sent to `path`.
    pub fn forward(&self, base: &str, path: &str) -> Reply {
        let headers: Vec<_> =
            self.header("content-type").map(|it| ("content-type", it)).into_iter().collect();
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
    /// Says nothing until the client gives up.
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

/// Stops listening when dropped.
pub struct StandIn {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    tls: Option<Arc<ServerConfig>>,
    requests: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

impl StandIn {
    /// Serves https if it is given an authority.
    pub fn start(
        tls: Option<&Authority>,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            tls: tls.map(server_config).transpose()?,
            requests: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let stand_in = Self { address: listener.local_addr()?, shared: shared.clone() };
        std::thread::spawn(move || {
            let connections = listener.incoming().flatten();
            for stream in connections.take_while(|_| !shared.stopped.load(Ordering::SeqCst)) {
                let shared = shared.clone();
                // A client that breaks off is the client's business.
                std::thread::spawn(move || drop(shared.accept(stream)));
            }
        });
        Ok(stand_in)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http{}://{}", if self.shared.tls.is_some() { "s" } else { "" }, self.address)
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn server_config(authority: &Authority) -> anyhow::Result<Arc<ServerConfig>> {
    let certificate = CertificateDer::from_pem_file(&authority.certificate)?;
    let config = ServerConfig::builder_with_provider(http::tls_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_file(&authority.key)?)?;
    Ok(config.into())
}

impl Shared {
    fn accept(&self, stream: TcpStream) -> anyhow::Result<()> {
        match &self.tls {
            Some(tls) => self.serve(StreamOwned::new(ServerConnection::new(tls.clone())?, stream)),
            None => self.serve(stream),
        }
    }

    fn serve(&self, stream: impl Read + Write) -> anyhow::Result<()> {
        let mut stream = BufReader::new(stream);
        let request = read_request(&mut stream)?;
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).push(request.clone());
        let Reply::Response { status, mut headers, body } = (self.handler)(&request) else {
            return Ok(stream.read_to_end(&mut Vec::new()).map(drop)?);
        };
        headers
            .extend([("content-length", body.len().to_string()), ("connection", "close".into())]);
        let headers: Vec<_> =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let response = format!("HTTP/1.1 {status} \r\n{}\r\n{body}", headers.concat());
        stream.get_mut().write_all(response.as_bytes())?;
        Ok(stream.get_mut().flush()?)
    }
}

fn read_request(stream: &mut impl BufRead) -> anyhow::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        ensure!(stream.read_until(b'\n', &mut head)? > 0, "the client left");
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head)?;
    let mut request = Request {
        method: parsed.method.context("no method")?.to_owned(),
        path: parsed.path.context("no path")?.to_owned(),
        headers: (parsed.headers.iter())
            .map(|it| (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into_owned()))
            .collect(),
        body: Vec::new(),
    };
    request.body.resize(request.header("content-length").unwrap_or("0").parse()?, 0);
    stream.read_exact(&mut request.body)?;
    Ok(request)
}
