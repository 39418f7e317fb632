//! What is done to the head of a request and of its reply. Here alone does a real value leave the broker.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::{Authority, PathAndQuery};
use hyper::http::{request, response};
use hyper::{Method, StatusCode, Uri};
use sealcask_manifests::NetRule;

use crate::swap::Swaps;
use crate::{Broker, Held};

const BASIC: &[u8] = b"basic ";

/// One connection's way to its destination.
pub(crate) struct Route {
    broker: Arc<Broker>,
    destination: NetRule,
    report: Box<dyn Fn(String) + Send + Sync>,
}

/// What a reply must be judged by.
pub(crate) struct Sent {
    pub(crate) hiding: Swaps,
    pub(crate) is_upgrade: bool,
    has_secret: bool,
}

pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) String);

impl Route {
    pub(crate) fn new(broker: Arc<Broker>, destination: NetRule, report: Box<dyn Fn(String) + Send + Sync>) -> Self {
        Self { broker, destination, report }
    }

    pub(crate) fn report(&self, problem: String) {
        (self.report)(problem);
    }

    pub(crate) fn report_of_each(&self, cause: &str) {
        self.own().for_each(|held| self.report(held.secret.advice(cause)));
    }

    /// `bytes` are in a part of a request that no real value goes into.
    pub(crate) fn report_stand_ins(&self, bytes: &[u8], part: &str) {
        for held in self.broker.secrets.iter().filter(|held| held.revealing.occurs_in(bytes)) {
            self.report(
                held.secret.advice(&format!("it sent the stand-in in the {part} of a request to {}", self.destination)),
            );
        }
    }

    pub(crate) fn prepare_request(&self, head: &mut request::Parts) -> Result<Sent, Refusal> {
        self.check_target(head)?;
        let headers = &mut head.headers;
        // What is compressed, or of another protocol, could not be searched for an echo.
        let is_upgrade =
            headers.remove(header::UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
        headers.extend(is_upgrade.then_some((header::UPGRADE, HeaderValue::from_static("websocket"))));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        headers.remove("grpc-accept-encoding");

        let mut sent = Sent { hiding: self.broker.hiding.clone(), is_upgrade, has_secret: false };
        for (_, value) in headers.iter_mut().filter(|(name, _)| **name != header::HOST) {
            let revealed =
                self.reveal(value.as_bytes(), &mut sent).or_else(|| self.reveal_basic(value.as_bytes(), &mut sent));
            if let Some(mut revealed) = revealed.and_then(|bytes| HeaderValue::try_from(bytes).ok()) {
                // HTTP/2 then keeps it out of its table, where the size of other headers would tell of it.
                revealed.set_sensitive(true);
                *value = revealed;
            }
        }
        self.report_stand_ins(head.uri.path().as_bytes(), "path");
        if let Some(query) = head.uri.query().and_then(|query| self.reveal(query.as_bytes(), &mut sent)) {
            let mut parts = head.uri.clone().into_parts();
            parts.path_and_query = PathAndQuery::try_from([head.uri.path().as_bytes(), b"?", &query].concat()).ok();
            head.uri = Uri::from_parts(parts).unwrap_or_default();
        }
        Ok(sent)
    }

    pub(crate) fn prepare_reply(&self, head: &mut response::Parts, sent: &Sent) -> Result<(), Refusal> {
        let has_other_than = |name, plain: &str| {
            head.headers
                .get_all(name)
                .iter()
                .any(|it| !it.is_empty() && !it.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
        };
        let is_compressed = has_other_than(header::CONTENT_ENCODING, "identity")
            || has_other_than(header::TRANSFER_ENCODING, "chunked");
        let is_foreign = !sent.is_upgrade || head.headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS);
        if (is_compressed && sent.has_secret) || (head.status == StatusCode::SWITCHING_PROTOCOLS && is_foreign) {
            let cause = "the reply is withheld, since it is encoded in a way that could hide an echo of that value";
            let advice = Vec::from_iter(self.own().map(|held| held.secret.advice(cause)));
            return Err(Refusal(StatusCode::BAD_GATEWAY, advice.join("; ")));
        }
        hide_in_headers(&mut head.headers, &sent.hiding);
        if let Some(phrase) = head.extensions.get_mut::<ReasonPhrase>()
            && let Some(hidden) = sent.hiding.applied_to(phrase.as_bytes()).and_then(|it| it.try_into().ok())
        {
            *phrase = hidden;
        }
        Ok(())
    }

    fn own(&self) -> impl Iterator<Item = &Held> {
        self.broker.secrets.iter().filter(|held| held.secret.may_go_to(&self.destination))
    }

    /// One address can serve many sites, and would pass the request on to whichever it names.
    fn check_target(&self, head: &request::Parts) -> Result<(), Refusal> {
        let NetRule::To { port, .. } = self.destination else { return Err(self.misdirected()) };
        let is_ours = |named: Option<Authority>| {
            let rule = named
                .filter(|it| !it.as_str().contains('@'))
                .map(|it| format!("{}:{}", it.host(), it.port_u16().unwrap_or(port)));
            rule.is_some_and(|rule| rule.parse().is_ok_and(|rule: NetRule| rule.by_usual_name() == self.destination))
        };
        let in_headers = head.headers.get_all(header::HOST).iter().map(|value| value.as_bytes().try_into().ok());
        let mut named = in_headers.chain(head.uri.authority().cloned().map(Some)).peekable();
        (head.method != Method::CONNECT && named.peek().is_some() && named.all(is_ours))
            .then_some(())
            .ok_or_else(|| self.misdirected())
    }

    fn misdirected(&self) -> Refusal {
        let reason =
            format!("a request to {} is refused: a secret is bound there, and its `Host` is another", self.destination);
        Refusal(StatusCode::MISDIRECTED_REQUEST, reason)
    }

    fn reveal(&self, text: &[u8], sent: &mut Sent) -> Option<Vec<u8>> {
        let mut revealed: Option<Vec<u8>> = None;
        for held in self.own() {
            if let Some(changed) = held.revealing.applied_to(revealed.as_deref().unwrap_or(text)) {
                held.was_sent.store(true, Ordering::Relaxed);
                (revealed, sent.has_secret) = (Some(changed), true);
            }
        }
        revealed
    }

    fn reveal_basic(&self, value: &[u8], sent: &mut Sent) -> Option<Vec<u8>> {
        let (scheme, encoded) = value.split_at_checked(BASIC.len()).filter(|(it, _)| it.eq_ignore_ascii_case(BASIC))?;
        let login = self.reveal(&BASE64_STANDARD.decode(encoded.trim_ascii()).ok()?, sent)?;
        let revealed = BASE64_STANDARD.encode(login);
        sent.hiding = std::mem::take(&mut sent.hiding).with(revealed.as_bytes(), encoded.trim_ascii());
        Some([scheme, revealed.as_bytes()].concat())
    }
}

pub(crate) fn hide_in_headers(headers: &mut HeaderMap, hiding: &Swaps) {
    for value in headers.values_mut() {
        if let Some(hidden) = hiding.applied_to(value.as_bytes()) {
            *value = HeaderValue::try_from(hidden).unwrap_or(HeaderValue::from_static(""));
        }
    }
    for name in Vec::from_iter(headers.keys().filter(|name| hiding.occurs_in_any_case(name.as_ref())).cloned()) {
        headers.remove(name);
    }
}
