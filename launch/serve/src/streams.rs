//! Which open response each message of one session's server belongs on.
//!
//! Without sessions, one holder's programs all count their requests from one, so ids and progress tokens are replaced.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Body, Id, Message, Object, edit, protocol};
use tokio::sync::mpsc::Sender;

pub(crate) const MAX_OPEN: usize = 256;
/// Messages that wait for the client to open a stream. Older ones are dropped.
const MAX_UNSENT: usize = 32;
const MAX_UNSENT_BYTES: usize = 4 << 20;

pub(crate) enum Piece {
    Reply(String),
    Other(String),
}

/// A response that is under way. It ends when its last sender is dropped.
#[derive(Clone)]
pub(crate) struct Stream {
    pub(crate) pieces: Sender<Piece>,
    pub(crate) takes_events: bool,
}

pub(crate) enum Route {
    To(Sender<Piece>, Piece),
    /// This line goes back to the server.
    Back(String),
    Nowhere,
}

struct Open {
    stream: Stream,
    /// As the client wrote them.
    id: Id,
    progress_token: Option<Id>,
    is_subscription: bool,
    number: u64,
}

pub(crate) struct Streams {
    pub(crate) is_stateless: bool,
    /// By the id that the server knows.
    open: BTreeMap<Id, Open>,
    requests: u64,
    /// The response to a GET.
    general: Option<Stream>,
    unsent: VecDeque<String>,
    pub(crate) last_used: Instant,
    /// Why it is over.
    pub(crate) end: Option<String>,
}

impl Streams {
    pub(crate) fn new() -> Self {
        let (open, unsent, last_used) = (BTreeMap::new(), VecDeque::new(), Instant::now());
        Self { is_stateless: false, open, requests: 0, general: None, unsent, last_used, end: None }
    }

    /// Whether a client waits for a reply.
    pub(crate) fn is_busy(&self) -> bool {
        self.open.values().any(|open| !open.is_subscription && !open.stream.pieces.is_closed())
    }

    pub(crate) fn has_room_for(&mut self, requests: usize) -> bool {
        if self.open.len() + requests > MAX_OPEN {
            self.open.retain(|_, open| !open.stream.pieces.is_closed());
        }
        self.open.len() + requests <= MAX_OPEN
    }

    pub(crate) fn is_in_use(&self, id: &Id) -> bool {
        !self.is_stateless && self.open.contains_key(id)
    }

    /// Gives the line for the server, and the id that it has there if it is a request.
    pub(crate) fn client_sent(&mut self, message: &Message<'_>, stream: &Stream) -> (String, Option<Id>) {
        self.last_used = Instant::now();
        let (id, method, params) = match &message.body {
            Body::Request { id, method, params } => (id, method, params),
            Body::Notification { method, params } if method == protocol::CANCELLED => {
                params.get("requestId").and_then(Id::parse).inspect(|id| drop(self.open.remove(id)));
                return (message.text.to_owned(), None);
            }
            _ => return (message.text.to_owned(), None),
        };
        self.requests += 1;
        let progress_token = params.object("_meta").get("progressToken").and_then(Id::parse);
        let (mut line, mut ours) = (message.text.to_owned(), id.clone());
        if self.is_stateless {
            ours = Id::from(self.requests);
            line = replaced(&replaced(&line, &[], "id", &ours), &["params", "_meta"], "progressToken", &ours);
        }
        let (id, is_subscription) = (id.clone(), method == protocol::LISTEN);
        self.open.insert(
            ours.clone(),
            Open { stream: stream.clone(), id, progress_token, is_subscription, number: self.requests },
        );
        if method != protocol::INITIALIZE {
            self.send_unsent(stream);
        }
        (line, Some(ours))
    }

    /// Takes the place of any earlier one, which a client that has reconnected no longer reads.
    pub(crate) fn listen(&mut self, stream: Stream) {
        self.send_unsent(&stream);
        self.general = Some(stream);
    }

    /// Tells whether it was still open.
    pub(crate) fn abandon(&mut self, id: &Id) -> bool {
        self.last_used = Instant::now();
        self.open.remove(id).is_some()
    }

    /// Fails each open request with `reason`, and ends every response.
    pub(crate) fn close(&mut self, reason: &str) {
        (self.general, self.end) = (None, self.end.take().or(Some(reason.to_owned())));
        for Open { stream, id, .. } in std::mem::take(&mut self.open).into_values() {
            let _ = stream.pieces.try_send(Piece::Reply(write::error(Some(&id), Code::Unavailable, reason)));
        }
    }

    pub(crate) fn server_sent(&mut self, message: &Message<'_>) -> Route {
        let text = message.text;
        match &message.body {
            Body::Result { id, .. } | Body::Error { id: Some(id), .. } => {
                let Some(open) = self.open.remove(id) else { return Route::Nowhere };
                self.last_used = Instant::now();
                let reply = match (self.is_stateless, open.is_subscription) {
                    (false, _) => text.to_owned(),
                    (true, false) => replaced(text, &[], "id", &open.id),
                    (true, true) => replaced(
                        &replaced(text, &[], "id", &open.id),
                        &["result", "_meta"],
                        protocol::META_SUBSCRIPTION,
                        &open.id,
                    ),
                };
                Route::To(open.stream.pieces, Piece::Reply(reply))
            }
            Body::Request { id, .. } if self.is_stateless => Route::Back(write::error(
                Some(id),
                Code::MethodNotFound,
                "in this revision, a server sends no requests over HTTP",
            )),
            Body::Notification { method, params } if self.is_stateless => {
                self.for_its_request(text, method, params).unwrap_or(Route::Nowhere)
            }
            Body::Notification { method, params } if method == protocol::PROGRESS => {
                let token = params.get("progressToken").and_then(Id::parse);
                let own = self
                    .open
                    .values()
                    .find(|open| token.is_some() && open.progress_token == token)
                    .map(|open| &open.stream);
                // A task goes on after the reply to its call.
                own.or(self.general.as_ref()).and_then(|stream| stream.carry(text.to_owned())).unwrap_or(Route::Nowhere)
            }
            Body::Notification { method, .. } => {
                self.for_any_stream(text, method.ends_with("/list_changed") || method.ends_with("/updated"))
            }
            Body::Request { .. } | Body::Error { .. } => self.for_any_stream(text, false),
        }
    }

    fn for_its_request(&self, text: &str, method: &str, params: &Object<'_>) -> Option<Route> {
        let named = |json: &str| self.open.get(&Id::parse(json)?);
        if let Some(subscription) = params.object("_meta").get(protocol::META_SUBSCRIPTION) {
            let open = named(subscription).filter(|open| open.is_subscription)?;
            return open.stream.carry(replaced(text, &["params", "_meta"], protocol::META_SUBSCRIPTION, &open.id));
        }
        if method == protocol::PROGRESS {
            let open = named(params.get("progressToken")?)?;
            return open.stream.carry(replaced(text, &["params"], "progressToken", open.progress_token.as_ref()?));
        }
        // A log message does not say which request it is about.
        let mut requests = self.open.values().filter(|open| method == "notifications/message" && !open.is_subscription);
        requests.next().filter(|_| requests.next().is_none())?.stream.carry(text.to_owned())
    }

    fn for_any_stream(&mut self, text: &str, is_about_no_request: bool) -> Route {
        let latest = self
            .open
            .values()
            .filter(|open| open.stream.is_listening())
            .max_by_key(|open| open.number)
            .map(|open| &open.stream);
        let general = self.general.as_ref().filter(|stream| stream.is_listening());
        let chosen = if is_about_no_request { general.or(latest) } else { latest.or(general) };
        chosen.and_then(|stream| stream.carry(text.to_owned())).unwrap_or_else(|| {
            self.unsent.push_back(text.to_owned());
            while self.unsent.len() > MAX_UNSENT
                || self.unsent.iter().map(String::len).sum::<usize>() > MAX_UNSENT_BYTES
            {
                self.unsent.pop_front();
            }
            Route::Nowhere
        })
    }

    fn send_unsent(&mut self, stream: &Stream) {
        while let Some(message) = self.unsent.pop_front_if(|_| stream.takes_events) {
            let _ = stream.pieces.try_send(Piece::Other(message));
        }
    }
}

impl Stream {
    /// Enough for all that has waited, and for the replies to the longest batch.
    pub(crate) const fn capacity(requests: usize) -> usize {
        MAX_UNSENT + requests + 1
    }

    fn is_listening(&self) -> bool {
        self.takes_events && !self.pieces.is_closed()
    }

    fn carry(&self, message: String) -> Option<Route> {
        self.is_listening().then(|| Route::To(self.pieces.clone(), Piece::Other(message)))
    }
}

/// `json` with `value` for `key` in the object at `path`, if that has the key.
fn replaced(json: &str, path: &[&str], key: &str, value: &Id) -> String {
    edit(json, path, |holder| holder.present(key).map(|_| holder.clone().with(key, value.as_json()).to_string()))
        .unwrap_or_else(|| json.to_owned())
}
