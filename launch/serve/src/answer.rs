//! Responses: one JSON value, a stream of events, or a refusal.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Frame};
use hyper::header::{
    ACCEPT, ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
};
use sealcask_guard::wire::{Object, write};
use tokio::time::{Instant, Interval, interval_at, timeout_at};

use crate::refusal::Refusal;
use crate::session::Exchange;
use crate::streams::Piece;

/// Proxies give up on a response that is silent for a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub(crate) const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

pub(crate) type Response = hyper::Response<Either<Full<Bytes>, Events>>;

/// What a client can read.
#[derive(Clone, Copy)]
pub(crate) struct Accepts {
    json: bool,
    pub(crate) events: bool,
}

/// What has come of an exchange by the time that its response must begin.
pub(crate) enum Outcome {
    Replies(Vec<String>),
    Stream(Events),
}

pub(crate) struct Events {
    first: VecDeque<String>,
    exchange: Exchange,
    keep_alive: Interval,
}

pub(crate) fn refuse(Refusal { status, body }: Refusal) -> Response {
    let mut response = json(status, body);
    let mut add = |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    match status {
        StatusCode::UNAUTHORIZED => add(WWW_AUTHENTICATE, "Bearer").or(add(CONNECTION, "close")),
        StatusCode::METHOD_NOT_ALLOWED => add(ALLOW, "POST, GET, DELETE"),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => add(RETRY_AFTER, "1"),
        _ => None,
    };
    response
}

impl Accepts {
    /// Only a client that names events is sent them.
    pub(crate) fn of(headers: &HeaderMap) -> Result<Self, Refusal> {
        let ranges = headers.get_all(ACCEPT).iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
        let ranges = Vec::from_iter(ranges.map(media_type));
        let has = |name: &str| ranges.iter().any(|range| range.eq_ignore_ascii_case(name));
        let accepts = Self {
            json: ranges.is_empty() || [JSON, "application/*", "*/*"].into_iter().any(has),
            events: has(EVENTS),
        };
        let refusal = || Refusal::new(StatusCode::NOT_ACCEPTABLE, format!("send `Accept: {JSON}, {EVENTS}`"));
        Some(accepts).filter(|it| it.json || it.events).ok_or_else(refusal)
    }
}

impl Outcome {
    /// It becomes a stream when anything but a reply comes, or nothing does for a while.
    pub(crate) async fn of(mut exchange: Exchange, accepts: Accepts) -> Self {
        if !accepts.json {
            return Self::stream(Vec::new(), exchange);
        }
        let (mut messages, deadline) = (Vec::new(), Instant::now() + KEEP_ALIVE);
        loop {
            let next = if accepts.events {
                timeout_at(deadline, exchange.pieces.recv()).await
            } else {
                Ok(exchange.pieces.recv().await)
            };
            match next {
                Ok(Some(Piece::Reply(reply))) => messages.push(reply),
                Ok(None) if !(messages.is_empty() && accepts.events) => return Self::Replies(messages),
                Ok(Some(Piece::Other(message))) => return Self::stream([messages, vec![message]].concat(), exchange),
                Ok(None) | Err(_) => return Self::stream(messages, exchange),
            }
        }
    }

    pub(crate) fn stream(first: Vec<String>, exchange: Exchange) -> Self {
        Self::Stream(Events {
            first: first.into(),
            exchange,
            keep_alive: interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE),
        })
    }

    /// The code of its one reply, if that is an error.
    pub(crate) fn error_code(&self) -> Option<i32> {
        let Self::Replies(replies) = self else { return None };
        let reply = replies.first().filter(|reply| reply.contains("\"error\""))?;
        Object::parse(reply)?.object("error").get("code")?.parse().ok()
    }

    pub(crate) fn into_response(self, status: StatusCode, is_batch: bool) -> Response {
        match self {
            Self::Replies(replies) if replies.is_empty() => empty(StatusCode::ACCEPTED),
            Self::Replies(replies) if is_batch => json(status, write::array(&replies)),
            Self::Replies(mut replies) => json(status, replies.swap_remove(0)),
            Self::Stream(events) => {
                let mut response = labelled(Response::new(Either::Right(events)), EVENTS);
                response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
                response
            }
        }
    }
}

impl Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = self.first.pop_front().map(|message| Poll::Ready(Some(Piece::Other(message))));
        let text = match next.unwrap_or_else(|| self.exchange.pieces.poll_recv(context)) {
            Poll::Ready(Some(Piece::Reply(message) | Piece::Other(message))) => {
                format!("event: message\ndata: {message}\n\n")
            }
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Pending => std::task::ready!(self.keep_alive.poll_tick(context).map(|_| ":\n\n".to_owned())),
        };
        Poll::Ready(Some(Ok(Frame::data(text.into()))))
    }
}

/// Less its parameters.
pub(crate) fn media_type(text: &str) -> &str {
    text.split(';').next().unwrap_or_default().trim()
}

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub(crate) fn json(status: StatusCode, body: String) -> Response {
    labelled(empty(status).map(|_| Either::Left(Full::new(body.into()))), JSON)
}

fn labelled(mut response: Response, media_type: &'static str) -> Response {
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
