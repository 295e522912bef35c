//! An HTTP/1.1 server for clients that are not trusted to be quick or few.
//!
//! Every stage of a connection has a deadline. At the limit of connections an idle one is closed
//! for each new one, so holding connections open locks nobody out.

mod address;
mod certificate;
mod connection;

use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

pub use self::address::BindAddress;
pub use self::certificate::{CertificateError, ServerCertificate};
pub use self::connection::{Connection, Reservation};

pub const MAX_CONNECTIONS: usize = 1024;
/// For a request's headers, and for each read of its body.
const MAX_BUFFER_BYTES: usize = 128 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For the next request's headers. Proxies mostly keep an idle connection for a minute.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const LINGER_TIMEOUT: Duration = Duration::from_secs(10);
const LINGER_SILENCE: Duration = Duration::from_secs(1);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("without a certificate it takes only a loopback address, unless --plain-http is given")]
pub struct ExposedWithoutTls;

/// An address and how it is spoken to, checked but not yet listened on.
pub struct Endpoint {
    address: BindAddress,
    certificate: Option<ServerCertificate>,
}

impl Endpoint {
    pub fn new(
        address: BindAddress,
        certificate: Option<ServerCertificate>,
        allows_plain_http: bool,
    ) -> Result<Self, ExposedWithoutTls> {
        if address.is_exposed() && certificate.is_none() && !allows_plain_http {
            return Err(ExposedWithoutTls);
        }
        Ok(Self { address, certificate })
    }

    /// `None` if the address is off.
    pub async fn listen(self, server: &str) -> io::Result<Option<Listener>> {
        let socket = self.address.bind(server).await?;
        Ok(socket.map(|socket| Listener { socket, certificate: self.certificate }))
    }
}

pub struct Listener {
    socket: TcpListener,
    certificate: Option<ServerCertificate>,
}

/// Answers requests.
pub trait Handler: Clone + Send + Sync + 'static {
    type Body: http_body::Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send;

    fn handle(
        self,
        request: Request<Incoming>,
        connection: Connection,
    ) -> impl Future<Output = Response<Self::Body>> + Send;
}

/// Serves until `stop` ends. Then it closes the listeners and idle connections, and returns once
/// the requests under way have been answered. Dropping the future cuts them off.
///
/// A connection that makes no progress for `stall_timeout` is closed.
pub async fn serve(
    mut listeners: Vec<Listener>,
    handler: impl Handler,
    stall_timeout: Duration,
    stop: impl Future<Output = ()>,
) {
    if let Err(error) = raise_open_file_limit() {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let (mut stop, stopping) = (pin!(stop), CancellationToken::new());
    let (mut tasks, mut open) = (JoinSet::new(), HashMap::new());
    loop {
        let (socket, peer, tls) = tokio::select! {
            accepted = accept(&mut listeners) => accepted,
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|aborted| aborted.id(), |(id, ())| id));
                continue;
            }
            () = &mut stop => break,
        };
        if open.len() >= MAX_CONNECTIONS {
            let connections = open.iter().map(|(id, (connection, _))| (*id, connection));
            let Some(id) = connection::least_needed(connections) else { continue };
            open.remove(&id).iter().for_each(|(_, task)| tokio::task::AbortHandle::abort(task));
        }
        let connection = Connection::new(peer.ip().to_canonical());
        let session = Session {
            handler: handler.clone(),
            connection: connection.clone(),
            stall_timeout,
            stopping: stopping.clone(),
        };
        let task = tasks.spawn(session.run(socket, tls));
        open.insert(task.id(), (connection, task));
    }
    drop(listeners);
    stopping.cancel();
    while tasks.join_next().await.is_some() {}
}

/// The usual soft limit of 1,024 files leaves none for the connections that handlers make.
pub fn raise_open_file_limit() -> io::Result<()> {
    let files = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?)
}

async fn accept(listeners: &mut [Listener]) -> (TcpStream, SocketAddr, Option<TlsAcceptor>) {
    loop {
        // They take turns at being asked first.
        listeners.rotate_left(listeners.len().min(1));
        let accepted = std::future::poll_fn(|context| {
            for Listener { socket, certificate } in listeners.iter_mut() {
                if let Poll::Ready((socket, peer)) = socket.poll_accept(context)? {
                    let tls = certificate.as_mut().map(ServerCertificate::acceptor);
                    return Poll::Ready(io::Result::Ok((socket, peer, tls)));
                }
            }
            Poll::Pending
        });
        match accepted.await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(ACCEPT_RETRY).await;
    }
}

struct Session<H> {
    handler: H,
    connection: Connection,
    stall_timeout: Duration,
    stopping: CancellationToken,
}

impl<H: Handler> Session<H> {
    async fn run(self, mut socket: TcpStream, tls: Option<TlsAcceptor>) {
        let served = async {
            socket.set_nodelay(true)?;
            let Some(tls) = tls else { return self.answer(&mut socket).await };
            self.answer(timeout(HANDSHAKE_TIMEOUT, tls.accept(&mut socket)).await??).await
        };
        match served.await {
            Ok(()) => drop(timeout(LINGER_TIMEOUT, discard_input(socket)).await),
            Err(error) => {
                tracing::debug!(peer = %self.connection.peer(), %error, "a connection failed");
            }
        }
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let service = hyper::service::service_fn(|request| {
            self.connection.made_progress();
            self.handler.clone().handle(request, self.connection.clone()).map(Ok::<_, Infallible>)
        });
        let mut http = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .max_buf_size(MAX_BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        let mut stopping = pin!(self.stopping.cancelled().fuse());
        let mut stalled = pin!(self.connection.stalled(self.stall_timeout));
        loop {
            tokio::select! {
                biased;
                ended = http.as_mut() => return ended.map_err(io::Error::other),
                () = &mut stopping => http.as_mut().graceful_shutdown(),
                () = &mut stalled => return Err(io::ErrorKind::TimedOut.into()),
            }
        }
    }
}

/// Closing a socket that has unread input resets it. A client that is refused while it is still
/// sending would then see the reset, and not the reason.
async fn discard_input(mut socket: TcpStream) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER_SILENCE, socket.read(&mut buffer)).await {}
}
