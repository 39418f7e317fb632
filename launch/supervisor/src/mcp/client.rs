//! An MCP client of our own, which asks one thing at a time.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Body, Id, Line, Message, Object, protocol, to_value};
use sealcask_guard::{Cleaner, LogStream, Outcome};
use sealcask_manifests::text::is_stack_frame;
use sealcask_manifests::{Error, ErrorKind, Profile, Result};
use serde_json::{Value, json};

use super::pipes::{Room, Wait};
use super::session::{Ending, Running, Session};

/// How long a server may take to answer anything but a call, its start included. Clients wait no longer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const KEPT_LOG_BYTES: usize = 16 << 10;
const SHOWN_LOG_LINES: usize = 40;
const SHOWN_FRAMES: usize = 10;
/// A server that has nothing to ask of us may still want a call repeated with its `requestState`.
pub(crate) const MAX_ROUNDS: usize = 16;

/// How a client introduces itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    /// Once, with `initialize`.
    Handshake,
    /// In every request.
    Stateless,
}

impl Era {
    pub(crate) fn of(params: &Object<'_>) -> Self {
        if params.object("_meta").get(protocol::META_REVISION).is_some() { Self::Stateless } else { Self::Handshake }
    }
}

/// The parameters of `initialize`, or the `_meta` of a request in the revision without it.
pub(crate) fn introduction(era: Era, profile: Profile) -> Value {
    let client = json!({"name": "sealcask", "version": env!("CARGO_PKG_VERSION")});
    let capabilities = match profile {
        Profile::Bare => json!({}),
        Profile::Capable => json!({
            "roots": {"listChanged": true},
            "sampling": {"context": {}, "tools": {}},
            "elicitation": {"form": {}, "url": {}},
            "tasks": {"list": {}, "cancel": {}, "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
            "extensions": {
                "io.modelcontextprotocol/tasks": {},
                "io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]},
            },
        }),
    };
    match era {
        Era::Handshake => {
            json!({"protocolVersion": protocol::LAST_HANDSHAKE_REVISION, "capabilities": capabilities, "clientInfo": client})
        }
        Era::Stateless => json!({
            protocol::META_REVISION: protocol::STATELESS_REVISION,
            protocol::META_CAPABILITIES: capabilities,
            protocol::META_CLIENT: client,
        }),
    }
}

pub(super) fn call_tool(server: Running, era: Era, tool: &str, arguments: &str) -> Result<String> {
    let mut client = Client::new(server);
    client.shows_log = true;
    let greeting = client.greet(era, Profile::Bare);
    let result = client.complete_greeting(&greeting, PATIENCE).and_then(|_| client.call(tool, arguments, None));
    client.close(Ending::Drained)?;
    result
}

pub(super) struct Client {
    session: Session,
    pub(super) cleaner: Cleaner,
    status: Option<u8>,
    /// Whether the last request got the server's own error, and not its silence or its death.
    pub(super) was_refused: bool,
    /// The `_meta` of each request, in the revision without `initialize`.
    meta: Option<String>,
    requests: u64,
    /// The reply to the last request.
    reply: Option<Result<String>>,
    /// Set from our notification until the next reply. Some servers answer one with an error that has no id.
    has_notified: bool,
    /// Counts the server's `list_changed` notifications.
    pub(super) changes: u64,
    log: String,
    shows_log: bool,
}

/// A request that was sent.
pub(super) struct Asked(&'static str);

impl Client {
    pub(super) fn new(server: Running) -> Self {
        Self {
            cleaner: server.cleaner().clone(),
            session: Session::with_server(server),
            status: None,
            was_refused: false,
            meta: None,
            requests: 0,
            reply: None,
            has_notified: false,
            changes: 0,
            log: String::new(),
            shows_log: false,
        }
    }

    /// Sends the first request and does not wait, so that several servers can start side by side.
    pub(super) fn greet(&mut self, era: Era, profile: Profile) -> Asked {
        let introduction = introduction(era, profile).to_string();
        self.meta = (era == Era::Stateless).then(|| introduction.clone());
        match era {
            Era::Handshake => self.ask(protocol::INITIALIZE, Object::parse(&introduction).unwrap_or_default()),
            Era::Stateless => self.ask(protocol::DISCOVER, Object::default()),
        }
    }

    /// What the server says of itself.
    pub(super) fn complete_greeting(&mut self, greeting: &Asked, patience: Duration) -> Result<Value> {
        let result = self.answer(greeting, Some(patience))?;
        if self.meta.is_none() {
            self.session.send(&write::notification(protocol::INITIALIZED, "{}"));
            self.has_notified = true;
        }
        Ok(to_value(&result).unwrap_or_default())
    }

    /// The JSON of the result.
    pub(super) fn request(&mut self, method: &'static str, params: Object<'_>, patience: Duration) -> Result<String> {
        let asked = self.ask(method, params);
        self.answer(&asked, Some(patience))
    }

    /// The JSON of the result. The guard applies `call_timeout` whatever the patience.
    pub(super) fn call(&mut self, tool: &str, arguments: &str, patience: Option<Duration>) -> Result<String> {
        let name = Value::from(tool).to_string();
        let mut state: Option<String> = None;
        for _ in 0..MAX_ROUNDS {
            let params = Object::default().with("name", &name).with("arguments", arguments);
            let asked = self.ask(protocol::CALL_TOOL, params.with_any("requestState", state.as_deref()));
            let json = self.answer(&asked, patience)?;
            let result = Object::parse(&json).unwrap_or_default();
            if result.string("resultType").is_none_or(|kind| kind == "complete") {
                return Ok(json);
            }
            state = result.present("requestState").map(str::to_owned);
            if state.is_none() || result.object("inputRequests").members().next().is_some() {
                break;
            }
        }
        Err(Error::other(format!("tool `{tool}` needs more from its client than one call"))
            .help("use it from an MCP client, through `sealcask run`"))
    }

    /// Lets the server exit as it would for any client, so that it can save its state.
    pub(super) fn close(&mut self, ending: Ending) -> Result<()> {
        self.session.stop(ending);
        while self.status.is_none() {
            self.turn(None)?;
        }
        Ok(())
    }

    /// `error` with the end of the server's stderr.
    pub(super) fn with_log(&self, error: Error) -> Error {
        let lines = self.log.lines().map(|line| line.strip_prefix(LogStream::LABEL).unwrap_or(line));
        let lines: Vec<&str> = lines.filter(|line| !line.trim().is_empty()).collect();
        // A long trace must push out neither its own heading nor what the jail denied.
        let traces = lines.chunk_by(|one, next| is_stack_frame(one) && is_stack_frame(next));
        let lines: Vec<&str> = traces.flat_map(|frames| frames.iter().take(SHOWN_FRAMES)).copied().collect();
        let (earlier, tail) = lines.split_at(lines.len().saturating_sub(SHOWN_LOG_LINES));
        let shown: Vec<&str> =
            earlier.iter().filter(|line| line.starts_with("sealcask: ")).chain(tail).copied().collect();
        if shown.is_empty() { error } else { error.with("stderr", shown.join("\n")) }
    }

    fn ask(&mut self, method: &'static str, params: Object<'_>) -> Asked {
        self.requests += 1;
        (self.reply, self.was_refused) = (None, false);
        // Without a token, a server could not report the progress that keeps a long call alive.
        let token = (method == protocol::CALL_TOOL).then(|| self.requests.to_string());
        let meta = self.meta.as_deref().and_then(Object::parse).unwrap_or_default();
        let meta = meta.with_any("progressToken", token.as_deref()).to_string();
        let params = params.with_any("_meta", Some(meta.as_str()).filter(|meta| *meta != "{}"));
        let request = write::request(&Id::from(self.requests), method, params);
        self.session.send(&request);
        Asked(method)
    }

    fn answer(&mut self, Asked(method): &Asked, patience: Option<Duration>) -> Result<String> {
        let deadline = patience.map(|patience| Instant::now() + patience);
        self.collect();
        loop {
            match (self.reply.take(), self.status) {
                (Some(reply), _) => {
                    self.has_notified = false;
                    return reply.map_err(|error| error.with("request", method));
                }
                (None, Some(status)) => return Err(Error::other(format!("the server exited with status {status}"))),
                (None, None) if deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                    let seconds = patience.unwrap_or_default().as_secs();
                    return Err(Error::other(format!("the server did not answer `{method}` within {seconds}s")));
                }
                (None, None) => self.turn(deadline)?,
            }
        }
    }

    fn turn(&mut self, deadline: Option<Instant>) -> Result<()> {
        let mut wait = Wait::default();
        self.session.watch(&mut wait, Room { messages: true, log: true });
        wait.until(deadline);
        let ready = wait.run()?;
        self.session.advance(&ready)?;
        self.collect();
        Ok(())
    }

    fn collect(&mut self) {
        let (lines, report) = (self.session.take_messages(), self.session.settle());
        self.status = self.status.or(report.status);
        for text in lines.lines() {
            let line = Line::new(text.as_bytes());
            line.parts().into_iter().flat_map(Message::parse).for_each(|message| self.take(&message, &report.outcomes));
        }
        if let Some(refusal) = self.session.take_failure().filter(|error| error.kind() == ErrorKind::Refused) {
            self.reply = Some(Err(refusal));
        }
        // Where messages are left as they are, so are the lines that the guard found to be none.
        let log = self.cleaner.text(&report.log);
        if self.shows_log {
            // With stderr gone there is nowhere to say so.
            let _ = io::stderr().write_all(log.as_bytes());
        } else {
            self.log.push_str(&log);
            self.log.drain(..self.log.ceil_char_boundary(self.log.len().saturating_sub(KEPT_LOG_BYTES)));
        }
    }

    fn take(&mut self, message: &Message<'_>, outcomes: &[Outcome]) {
        let is_last = |id: &Id| *id == Id::from(self.requests);
        match &message.body {
            Body::Result { id, result } if is_last(id) => self.reply = Some(Ok(result.to_string())),
            Body::Error { id: None, .. } if self.has_notified => self.has_notified = false,
            Body::Error { id, error } if id.as_ref().is_none_or(is_last) => {
                self.reply = Some(Err(self.error_of(error, outcomes.last())))
            }
            Body::Request { id, method, .. } => self.session.send(&match method.as_ref() {
                "ping" => write::result(id, "{}"),
                "roots/list" => write::result(id, r#"{"roots":[]}"#),
                protocol::ELICIT => write::result(id, r#"{"action":"decline"}"#),
                _ => write::error(Some(id), Code::MethodNotFound, "this client cannot do that"),
            }),
            Body::Notification { method, .. } if method.ends_with("/list_changed") => self.changes += 1,
            _ => {}
        }
    }

    /// A server can write any code and any words. Only `outcome`, which a call has, proves that the guard spoke.
    fn error_of(&mut self, error: &Object<'_>, outcome: Option<&Outcome>) -> Error {
        let message = error.string("message").unwrap_or_default();
        let message = self.cleaner.text(&message);
        let has_code = |code: Code| error.get("code").and_then(|json| json.parse().ok()) == Some(code as i32);
        let kind = if has_code(Code::Malformed) { ErrorKind::Malformed } else { ErrorKind::Other };
        let reason = message.trim_start_matches("sealcask: ");
        match outcome {
            Some(Outcome::Refused) => Error::refused(reason),
            Some(Outcome::TimedOut | Outcome::NoReply) => Error::new(kind, reason),
            None if [Code::Malformed, Code::TimedOut, Code::Unavailable].into_iter().any(has_code) => {
                Error::new(kind, reason).context("the server gave no answer")
            }
            _ => {
                self.was_refused = true;
                Error::other("the server answered with an error").with("message", message)
            }
        }
    }
}
