//! The start-up check: what a server shows to each kind of client, and whether its sample call works.
//!
//! A process serves one `initialize`, so the bare and the capable client need one each. The second process is first
//! asked for the revision without `initialize`; only a server that speaks it, or dies of the question, needs a third.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sealcask_guard::wire::{Object, protocol, to_value};
use sealcask_guard::{Cleaner, Kind, apps};
use sealcask_manifests::{Check, CheckCall, Definitions, Error, ErrorKind, Observed, Profile, Result, View, bounds};
use serde_json::Value;

use super::client::{Asked, Client, PATIENCE};
use super::session::{Ending, Running};
use super::{Era, Guarded};
use crate::Server;

/// A server that has been up this long, beyond twice what its twin needed, is taken to ignore a request.
const GRACE: Duration = Duration::from_secs(3);
const MAX_PAGES: usize = 1000;
const MAX_LISTINGS: usize = 3;
const MAX_APPS: usize = 256;
/// Where a tool names its MCP App.
const APP_POINTERS: [&str; 3] = ["/_meta/ui/resourceUri", "/_meta/ui~1resourceUri", "/_meta/openai~1outputTemplate"];

/// Starts the server two or three times, in the way that `start` says, and returns the definitions to pin.
pub fn check_startup(start: &dyn Fn() -> Result<Server>, check: &Check) -> Result<Definitions> {
    if let Some(reason) = &check.skip {
        return Ok(Definitions { skipped: Some(reason.clone()), ..Definitions::default() });
    }
    let mut survey = Survey::new(start, check.call.as_ref());
    let (first, second) = (survey.begin(Era::Handshake, Profile::Bare)?, survey.begin(Era::Stateless, Profile::Bare)?);
    survey.run(first, Some(second)).map(|()| survey.definitions).map_err(|error| match error.kind() {
        ErrorKind::NoJail => error,
        _ => error.context("the server failed its start-up check").with_kind(ErrorKind::Other),
    })
}

/// Only one process runs at a time, since they share the host's folders and their home.
pub(super) fn observe(start: &dyn Fn() -> Result<Server>) -> Result<(Definitions, Cleaner)> {
    let mut survey = Survey { farewell: Some(Ending::Abandoned), ..Survey::new(start, None) };
    let first = survey.begin(Era::Handshake, Profile::Bare)?;
    let cleaner = first.0.cleaner.clone();
    survey.run(first, None)?;
    Ok((survey.definitions, cleaner))
}

struct Survey<'a> {
    start: &'a dyn Fn() -> Result<Server>,
    /// The sample call, until it is made.
    call: Option<&'a CheckCall>,
    /// How each process is ended. One that has nothing to save is just killed.
    farewell: Option<Ending>,
    began: Instant,
    /// How long to wait for an answer that a server may never give.
    short_patience: Duration,
    definitions: Definitions,
}

impl<'a> Survey<'a> {
    fn new(start: &'a dyn Fn() -> Result<Server>, call: Option<&'a CheckCall>) -> Self {
        Self {
            start,
            call,
            farewell: None,
            began: Instant::now(),
            short_patience: GRACE,
            definitions: Definitions::default(),
        }
    }

    fn begin(&self, era: Era, profile: Profile) -> Result<(Client, Asked)> {
        let mut client = Client::new(Running::new((self.start)()?, Arc::new(Guarded::observing()), None)?);
        let greeting = client.greet(era, profile);
        Ok((client, greeting))
    }

    fn run(&mut self, (mut first, greeting): (Client, Asked), second: Option<(Client, Asked)>) -> Result<()> {
        let server = first.complete_greeting(&greeting, PATIENCE).map_err(|error| first.with_log(error));
        if self.began.elapsed() < PATIENCE {
            self.short_patience = GRACE + 2 * self.began.elapsed();
        }
        if let Ok(server) = &server {
            self.record(&mut first, Era::Handshake, Profile::Bare, server)?;
        }
        self.dismiss(first)?;

        let (mut second, greeting) = second.map_or_else(|| self.begin(Era::Stateless, Profile::Bare), Ok)?;
        let discovered = second.complete_greeting(&greeting, self.short_patience);
        if let Some(discovered) = discovered.as_ref().ok().filter(|server| speaks_stateless(server)) {
            self.record(&mut second, Era::Stateless, Profile::Bare, discovered)?;
            let greeting = second.greet(Era::Stateless, Profile::Capable);
            self.complete(second, &greeting, Era::Stateless, PATIENCE)?;
            if server.is_err() {
                return Ok(());
            }
        } else {
            server?;
            // Its refusal of `server/discover` has left it ready for a handshake, unless it is one that died of it.
            let has_answered = discovered.is_ok() || second.was_refused;
            let greeting = second.greet(Era::Handshake, Profile::Capable);
            let patience = if has_answered { self.short_patience } else { Duration::ZERO };
            if self.complete(second, &greeting, Era::Handshake, patience).is_ok() {
                return Ok(());
            }
        }
        let (third, greeting) = self.begin(Era::Handshake, Profile::Capable)?;
        self.complete(third, &greeting, Era::Handshake, PATIENCE)
    }

    /// Records the view of a capable client that has sent `greeting`.
    fn complete(&mut self, mut client: Client, greeting: &Asked, era: Era, patience: Duration) -> Result<()> {
        let server = client.complete_greeting(greeting, patience).map_err(|error| client.with_log(error))?;
        self.record(&mut client, era, Profile::Capable, &server)?;
        self.dismiss(client)
    }

    fn dismiss(&self, mut client: Client) -> Result<()> {
        self.farewell.map_or(Ok(()), |ending| client.close(ending))
    }

    fn record(&mut self, client: &mut Client, era: Era, profile: Profile, server: &Value) -> Result<()> {
        let revision = match era {
            Era::Handshake => server["protocolVersion"].as_str().unwrap_or(protocol::LAST_HANDSHAKE_REVISION),
            Era::Stateless => protocol::STATELESS_REVISION,
        };
        let observed = self.look(client, server).map_err(|error| client.with_log(error))?;
        self.definitions.record(View { profile, revision: revision.to_owned() }, observed);
        Ok(())
    }

    fn look(&mut self, client: &mut Client, server: &Value) -> Result<Observed> {
        let instructions = server["instructions"].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let kept = |(key, _): &(&String, &Value)| *key != Kind::Instructions.key();
        let greeting =
            server.as_object().map(|all| all.iter().filter(kept).map(|(key, it)| (key.clone(), it.clone())).collect());
        let mut observed = Observed { instructions, greeting, ..Observed::default() };
        // A server may add tools once it knows its client, and say so while it is being listed.
        for _ in 0..MAX_LISTINGS {
            let changes = client.changes;
            observed.tools = self.list(client, Kind::Tool, server)?;
            observed.prompts = self.list(client, Kind::Prompt, server)?;
            if client.changes == changes {
                break;
            }
        }
        observed.app_domains = app_domains(client, &observed.tools)?;
        self.call.take().map_or(Ok(()), |call| try_call(client, call, &observed.tools))?;
        Ok(observed)
    }

    fn list(&self, client: &mut Client, kind: Kind, server: &Value) -> Result<Vec<Value>> {
        match (server["capabilities"][kind.key()].is_object(), kind) {
            (true, Kind::Tool) => pages(client, kind, PATIENCE),
            // Some servers declare prompts and have no handler for them.
            (true, _) => pages(client, kind, PATIENCE)
                .or_else(|error| if client.was_refused { Ok(Vec::new()) } else { Err(error) }),
            // Some have tools and forget to declare them.
            (false, Kind::Tool) => Ok(pages(client, kind, self.short_patience).unwrap_or_default()),
            (false, _) => Ok(Vec::new()),
        }
    }
}

fn speaks_stateless(server: &Value) -> bool {
    server["supportedVersions"]
        .as_array()
        .is_some_and(|revisions| revisions.iter().any(|revision| revision == protocol::STATELESS_REVISION))
}

fn pages(client: &mut Client, kind: Kind, patience: Duration) -> Result<Vec<Value>> {
    let method = match kind {
        Kind::Tool => "tools/list",
        Kind::Domain => "resources/list",
        _ => "prompts/list",
    };
    let (mut definitions, mut cursor, mut bytes) = (Vec::new(), None::<String>, 0);
    for _ in 0..MAX_PAGES {
        let params = Object::default().with_any("cursor", cursor.as_deref());
        let json = client.request(method, params, patience)?;
        bytes += json.len() as u64;
        bounds::check_manifest_bytes(bytes)
            .map_err(|error| error.context(format!("its list of {} is too long", kind.key())))?;
        let page = Object::parse(&json).unwrap_or_default();
        match page.present(kind.key()).map_or(Some(Value::Array(Vec::new())), to_value) {
            Some(Value::Array(listed)) if listed.iter().all(|definition| definition["name"].is_string()) => {
                definitions.extend(listed)
            }
            _ => return Err(Error::other(format!("its answer to `{method}` is not a list of named {}", kind.key()))),
        }
        // An empty cursor is a cursor, but a server that gives the one that it was sent has no more to say.
        match page.present("nextCursor") {
            Some(next) if cursor.as_deref() != Some(next) => cursor = Some(next.to_owned()),
            _ => return Ok(definitions),
        }
    }
    Err(Error::other(format!("its list of {} goes on past {MAX_PAGES} pages", kind.key())))
}

/// What the tools' apps name. A policy may stand in the tool, in the list of resources, or in the app itself.
fn app_domains(client: &mut Client, tools: &[Value]) -> Result<Vec<Value>> {
    let uris = tools.iter().flat_map(|tool| APP_POINTERS.iter().filter_map(|pointer| tool.pointer(pointer)?.as_str()));
    let uris: BTreeSet<&str> = uris.collect();
    if uris.len() > MAX_APPS {
        return Err(Error::other(format!("its tools name more than the limit of {MAX_APPS} apps")));
    }
    let mut domains = apps::domains(&Value::from(tools).to_string());
    for uri in (!uris.is_empty()).then_some(None).into_iter().chain(uris.into_iter().map(Some)) {
        let json = match uri.map(|uri| Value::from(uri).to_string()) {
            None => pages(client, Kind::Domain, PATIENCE).map(|listed| Value::from(listed).to_string()),
            Some(uri) => client.request(protocol::READ_RESOURCE, Object::default().with("uri", &uri), PATIENCE),
        };
        match json {
            Ok(json) => domains.extend(apps::domains(&json)),
            // What it names later is withheld until it is approved.
            Err(_) if client.was_refused => {}
            Err(error) => return Err(error),
        }
    }
    Ok(domains)
}

fn try_call(client: &mut Client, call: &CheckCall, tools: &[Value]) -> Result<()> {
    let names: Vec<&str> = tools.iter().filter_map(|tool| tool["name"].as_str()).collect();
    if !names.contains(&call.tool.as_str()) {
        return Err(Error::other(format!("it has no tool `{}`", call.tool))
            .with("tools", names.join(", "))
            .help("correct `call` under [check]"));
    }
    let failed = format!("its tool `{}` failed", call.tool);
    let result = client
        .call(&call.tool, &Value::from(call.arguments.clone()).to_string(), Some(PATIENCE))
        .map_err(|error| error.context(&failed))?;
    let result = to_value(&result).unwrap_or_default();
    if result["isError"] != true {
        return Ok(());
    }
    let texts: Vec<&str> =
        result["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str()).collect();
    Err(Error::other(failed).with("result", client.cleaner.text(&texts.join("\n"))))
}
