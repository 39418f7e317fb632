//! Passing requests from the server's connection to the host's, and replies back.

use std::sync::{Arc, OnceLock};

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, client, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;

use crate::bodies::{Scrubbed, Watched};
use crate::route::{Refusal, Route};
use crate::swap::Swaps;
use crate::websocket::Frames;

type Reply = Response<Either<Scrubbed, Full<Bytes>>>;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

enum Sender {
    Http1(Mutex<client::conn::http1::SendRequest<Watched>>),
    Http2(client::conn::http2::SendRequest<Watched>),
}

struct Exchange {
    route: Arc<Route>,
    sender: Sender,
    /// Set before the host's connection stops speaking HTTP, which is otherwise the end of the server's too.
    is_upgrading: OnceLock<()>,
    tunnel: Mutex<Option<(OnUpgrade, OnUpgrade, Swaps)>>,
}

pub(crate) async fn converse(
    inside: impl Stream,
    outside: impl Stream,
    is_http2: bool,
    route: Arc<Route>,
) -> hyper::Result<()> {
    // Boxed, so that hyper is compiled once for plain and encrypted streams.
    let [inside, outside]: [TokioIo<Box<dyn Stream>>; 2] =
        [TokioIo::new(Box::new(inside)), TokioIo::new(Box::new(outside))];
    let (sender, mut host) = if is_http2 {
        let (sender, connection) = client::conn::http2::handshake(TokioExecutor::new(), outside).await?;
        (Sender::Http2(sender), tokio::spawn(connection))
    } else {
        let (sender, connection) =
            client::conn::http1::Builder::new().preserve_header_case(true).handshake(outside).await?;
        (Sender::Http1(sender.into()), tokio::spawn(connection.with_upgrades()))
    };
    let exchange = Arc::new(Exchange { route, sender, is_upgrading: OnceLock::new(), tunnel: None.into() });
    let serving = Arc::clone(&exchange);
    let service = service_fn(move |request| Arc::clone(&serving).answer(request));
    let host_has_left = async {
        let _ = (&mut host).await;
        if exchange.is_upgrading.get().is_some() {
            std::future::pending::<()>().await;
        }
    };
    macro_rules! until_either_leaves {
        ($connection:expr) => {{
            let mut connection = std::pin::pin!($connection);
            tokio::select! {
                outcome = &mut connection => outcome,
                () = host_has_left => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            }
        }};
    }
    let outcome = if is_http2 {
        let mut builder = server::conn::http2::Builder::new(TokioExecutor::new());
        until_either_leaves!(builder.auto_date_header(false).serve_connection(inside, service))
    } else {
        let mut builder = server::conn::http1::Builder::new();
        builder.preserve_header_case(true).auto_date_header(false);
        until_either_leaves!(builder.serve_connection(inside, service).with_upgrades())
    };
    if outcome.as_ref().is_err_and(hyper::Error::is_parse) {
        exchange.route.report_of_each("what it speaks there is not HTTP, as with a database");
    }
    if let Some((inside, outside, hiding)) = exchange.tunnel.lock().await.take() {
        let _ = tunnel(TokioIo::new(inside.await?), TokioIo::new(outside.await?), hiding).await;
    }
    host.abort();
    outcome
}

impl Exchange {
    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> hyper::Result<Reply> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (mut head, body) = request.into_parts();
        let sent = match self.route.prepare_request(&mut head) {
            Ok(sent) => sent,
            Err(refusal) => return Ok(self.refuse(refusal)),
        };
        if sent.is_upgrade {
            self.is_upgrading.get_or_init(|| ());
        }
        let request = Request::from_parts(head, Watched { body, route: Arc::clone(&self.route) });
        let mut reply = match &self.sender {
            Sender::Http2(sender) => sender.clone().send_request(request).await?,
            Sender::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                sender.send_request(request).await?
            }
        };
        let upgraded = hyper::upgrade::on(&mut reply);
        let (mut head, body) = reply.into_parts();
        if let Err(refusal) = self.route.prepare_reply(&mut head, &sent) {
            return Ok(self.refuse(refusal));
        }
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            *self.tunnel.lock().await = Some((upgrade, upgraded, sent.hiding.clone()));
        }
        let body = Scrubbed::new(body, &head, sent.hiding);
        Ok(Response::from_parts(head, Either::Left(body)))
    }

    fn refuse(&self, Refusal(status, reason): Refusal) -> Reply {
        let mut reply = Response::new(Either::Right(Full::from(format!("sealcask: {reason}\n"))));
        *reply.status_mut() = status;
        self.route.report(reason);
        reply
    }
}

async fn tunnel(inside: impl Stream, outside: impl Stream, hiding: Swaps) -> std::io::Result<()> {
    let ((mut from_server, mut to_server), (mut from_host, mut to_host)) =
        (tokio::io::split(inside), tokio::io::split(outside));
    let outbound = async {
        tokio::io::copy(&mut from_server, &mut to_host).await?;
        to_host.shutdown().await
    };
    let inbound = async {
        let (mut frames, mut buffer) = (Frames::new(hiding), vec![0; 16 << 10]);
        while let length @ 1.. = from_host.read(&mut buffer).await? {
            to_server.write_all(&frames.push(&buffer[..length]).ok_or(std::io::ErrorKind::InvalidData)?).await?;
            to_server.flush().await?;
        }
        to_server.shutdown().await
    };
    // WebSocket has its own farewell, and no half-closed state.
    tokio::select! {
        outcome = outbound => outcome,
        outcome = inbound => outcome,
    }
}
