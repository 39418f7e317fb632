//! `/mcp` as each revision's transport has it, and `/healthz`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, Request, StatusCode};
use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Body, Flaw, Id, Line, Message, Object, protocol};
use sealcask_manifests::ByteSize;
use serde_json::json;
use tokio::sync::SemaphorePermit;

use crate::answer::{self, Accepts, JSON, Outcome, Response, media_type};
use crate::door::{Door, Holder};
use crate::mirrored::{Mirrored, REVISION};
use crate::refusal::Refusal;
use crate::session::Session;
use crate::sessions::Sessions;

const SESSION: &str = "mcp-session-id";
/// The one revision that has batches, and the one that a request with no version is taken for.
const BATCHING_REVISION: &str = "2025-03-26";
const BODY_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Endpoint {
    pub(crate) door: Door,
    pub(crate) sessions: Sessions,
    pub(crate) mirrored: Mirrored,
    pub(crate) lacks_stateless_revision: bool,
    pub(crate) max_body: ByteSize,
    pub(crate) is_draining: AtomicBool,
}

/// One POST.
struct Post<'a> {
    holder: &'a Holder,
    headers: &'a HeaderMap,
    accepts: Accepts,
    messages: &'a [Message<'a>],
    is_batch: bool,
    /// It is held until the session has taken the messages.
    room: Option<SemaphorePermit<'a>>,
}

/// A session whose id no client has yet. Nobody could use it or end it, so it is closed unless it is kept.
struct Unannounced(Option<Arc<Session>>);

impl Endpoint {
    pub(crate) async fn answer(&self, request: Request<Incoming>) -> Response {
        let answer = match request.uri().path() {
            "/mcp" | "/mcp/" => self.mcp(request).await,
            "/healthz" => self.check_is_open(None).map(|()| {
                let (sessions, warm) = self.sessions.counts();
                answer::json(StatusCode::OK, json!({"sessions": sessions, "warm": warm}).to_string())
            }),
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "MCP is served at /mcp")),
        };
        answer.unwrap_or_else(answer::refuse)
    }

    async fn mcp(&self, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let (holder, headers) = (self.door.admit(&head.headers)?, &head.headers);
        let has_session = headers.contains_key(SESSION) && revision_in(headers) != Some(protocol::STATELESS_REVISION);
        match head.method {
            Method::POST => self.post(&holder, headers, body).await,
            Method::GET if has_session => {
                let session = self.session_of(&holder, headers)?;
                if !Accepts::of(headers)?.events {
                    return Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, "send `Accept: text/event-stream`"));
                }
                Ok(Outcome::stream(Vec::new(), session.listen()).into_response(StatusCode::OK, false))
            }
            Method::DELETE if has_session => {
                self.session_of(&holder, headers)?.close("the client has ended the session");
                Ok(answer::empty(StatusCode::OK))
            }
            _ => Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "use POST; GET and DELETE take an `Mcp-Session-Id`")),
        }
    }

    async fn post(&self, holder: &Holder, headers: &HeaderMap, body: Incoming) -> Result<Response, Refusal> {
        let accepts = Accepts::of(headers)?;
        // A page can send the other types anywhere, without asking first.
        if !headers
            .get(CONTENT_TYPE)
            .and_then(|it| it.to_str().ok())
            .is_some_and(|it| media_type(it).eq_ignore_ascii_case(JSON))
        {
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("send `Content-Type: {JSON}`")));
        }
        let room = holder.bodies.acquire().await.ok();
        let text = self.read(body).await?;
        let line = Line::new(text.as_bytes());
        let messages = line.parts().into_iter().map(Message::parse).collect::<Result<Vec<_>, _>>();
        let messages = messages.map_err(|flaw| Refusal::bad_request(flaw.reply()))?;
        let post = Post { holder, headers, accepts, messages: &messages, is_batch: line.batch().is_some(), room };
        let first = messages.iter().find_map(|message| match &message.body {
            Body::Request { id, method, params } => Some((id, &**method, params)),
            _ => None,
        });
        // Replies and cancellations still come in, since open calls may wait for them.
        first.map_or(Ok(()), |(id, ..)| self.check_is_open(Some(id)))?;
        let in_body = first.and_then(|(.., params)| params.object("_meta").string(protocol::META_REVISION));
        let revision = revision_in(headers).or(in_body.as_deref()).unwrap_or(BATCHING_REVISION);
        if post.is_batch
            && (revision > BATCHING_REVISION || first.is_some_and(|(_, method, _)| method == protocol::INITIALIZE))
        {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "send each message in a request of its own"));
        }
        match first {
            Some((id, method, params)) if in_body.is_some() || revision == protocol::STATELESS_REVISION => {
                self.without_session(post, revision, (id, method, params)).await
            }
            // It has no notification that a server needs, and its ids are not those that the server knows.
            None if revision == protocol::STATELESS_REVISION
                && matches!(messages[0].body, Body::Notification { .. }) =>
            {
                Ok(answer::empty(StatusCode::ACCEPTED))
            }
            Some((id, ..)) if !protocol::HANDSHAKE_REVISIONS.contains(&revision) => Err(self.unsupported(id, revision)),
            Some((_, protocol::INITIALIZE, _)) => self.initialize(post).await,
            _ => {
                let is_batch = post.is_batch;
                Ok(post.relay(&self.session_of(holder, headers)?).await?.into_response(StatusCode::OK, is_batch))
            }
        }
    }

    /// The body as one line.
    async fn read(&self, body: Incoming) -> Result<String, Refusal> {
        let too_large = || {
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the request is past the limit of {}; `--max-body` sets it", self.max_body),
            )
        };
        if body.size_hint().lower() > self.max_body.0 {
            return Err(too_large());
        }
        let bytes =
            match tokio::time::timeout(BODY_PATIENCE, Limited::new(body, self.max_body.0 as usize).collect()).await {
                Ok(Ok(body)) => body.to_bytes(),
                Ok(Err(cause)) if cause.is::<LengthLimitError>() => return Err(too_large()),
                _ => return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive")),
            };
        // In valid JSON, a line's end can only be white space.
        let is_sound = |text: &&str| {
            !text.contains(['\n', '\r']) || serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok()
        };
        let text = str::from_utf8(&bytes).ok().map(|text| text.trim_start_matches('\u{feff}')).filter(is_sound);
        text.map(|text| text.replace(['\n', '\r'], " ")).ok_or_else(|| Refusal::bad_request(Flaw::NotJson.reply()))
    }

    async fn initialize(&self, post: Post<'_>) -> Result<Response, Refusal> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|cause| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause))?;
        let id = hex::encode(random);
        let session = self.sessions.ensure((post.holder.id, Some(id.clone())), post.holder)?;
        let mut unannounced = Unannounced(Some(Arc::clone(&session)));
        let outcome = post.relay(&session).await?;
        if let Some(code) = outcome.error_code() {
            let status =
                if code == Code::Unavailable as i32 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
            return Ok(outcome.into_response(status, false));
        }
        unannounced.0 = None;
        let mut response = outcome.into_response(StatusCode::OK, false);
        response
            .headers_mut()
            .extend(HeaderValue::try_from(id).map(|id| (hyper::header::HeaderName::from_static(SESSION), id)));
        Ok(response)
    }

    async fn without_session(
        &self,
        post: Post<'_>,
        revision: &str,
        (id, method, params): (&Id, &str, &Object<'_>),
    ) -> Result<Response, Refusal> {
        self.mirrored.check(post.headers, method, params).map_err(|header| {
            Refusal::about(
                Some(id),
                StatusCode::BAD_REQUEST,
                Code::HeaderMismatch,
                format!("the header `{header}` is missing, or does not match the body"),
            )
        })?;
        // Some older servers exit when they are asked this.
        if revision != protocol::STATELESS_REVISION || (method == protocol::DISCOVER && self.lacks_stateless_revision) {
            return Err(self.unsupported(id, revision));
        }
        let session = self.sessions.ensure((post.holder.id, None), post.holder)?;
        let outcome = post.relay(&session).await?;
        let status = match outcome.error_code() {
            Some(code) if code == Code::MethodNotFound as i32 => StatusCode::NOT_FOUND,
            Some(code) if [Code::MissingCapability, Code::UnsupportedRevision].map(|it| it as i32).contains(&code) => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        };
        Ok(outcome.into_response(status, false))
    }

    /// Another holder's session is as unknown as one that has ended.
    fn session_of(&self, holder: &Holder, headers: &HeaderMap) -> Result<Arc<Session>, Refusal> {
        if revision_in(headers).is_some_and(|revision| !protocol::HANDSHAKE_REVISIONS.contains(&revision)) {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "`MCP-Protocol-Version` names no revision that has sessions",
            ));
        }
        let id = headers.get(SESSION).ok_or_else(|| {
            Refusal::new(StatusCode::BAD_REQUEST, "send `initialize` first, and then its `Mcp-Session-Id`")
        })?;
        let session = id.to_str().ok().and_then(|id| self.sessions.find(&(holder.id, Some(id.to_owned()))));
        session.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "there is no such session, or it has ended; send `initialize` again")
        })
    }

    fn unsupported(&self, id: &Id, requested: &str) -> Refusal {
        let stateless = Some(protocol::STATELESS_REVISION).filter(|_| !self.lacks_stateless_revision);
        let supported = Vec::from_iter(stateless.into_iter().chain(protocol::HANDSHAKE_REVISIONS.into_iter().rev()));
        let data = json!({"requested": requested, "supported": supported});
        Refusal::bad_request(write::error_with(id, Code::UnsupportedRevision, "unsupported protocol version", &data))
    }

    fn check_is_open(&self, id: Option<&Id>) -> Result<(), Refusal> {
        if self.is_draining.load(Ordering::Relaxed) {
            return Err(Refusal::about(
                id,
                StatusCode::SERVICE_UNAVAILABLE,
                Code::Unavailable,
                "the server is shutting down",
            ));
        }
        Ok(())
    }
}

impl Post<'_> {
    async fn relay(self, session: &Arc<Session>) -> Result<Outcome, Refusal> {
        let has_requests = self.messages.iter().any(|message| matches!(message.body, Body::Request { .. }));
        let exchange = session.send(self.messages, self.accepts.events).await?;
        drop(self.room);
        Ok(if has_requests { Outcome::of(exchange, self.accepts).await } else { Outcome::Replies(Vec::new()) })
    }
}

impl Drop for Unannounced {
    fn drop(&mut self) {
        self.0.iter().for_each(|session| session.close("its handshake was not completed"));
    }
}

fn revision_in(headers: &HeaderMap) -> Option<&str> {
    headers.get(REVISION).map(|value| value.to_str().unwrap_or_default())
}
