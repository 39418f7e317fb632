//! Several sealed servers, each in its own jail, served as one.

mod calls;
mod front;
mod listing;
mod member;
mod resources;
mod revisions;
mod worker;

use std::sync::Arc;
use std::time::Instant;

use sealcask_guard::Route;
use sealcask_guard::wire::{Id, protocol};
use sealcask_manifests::Result;
use serde_json::Value;

use calls::Need;
use front::Front;
use listing::Listing;
pub use member::Member;
use resources::Owners;
use worker::Worker;

use crate::mcp::Console;
use crate::mcp::pipes::Wait;
use crate::mcp::questions::Questions;
use crate::mcp::session::Ending;
use crate::{Audit, AuditEvent, Caller, Plan, Secret, Subject};

/// Joins a server's name to its tool's. No name of a server holds it.
const SEPARATOR: &str = "__";
/// The name under which the audit log has what concerns no one server.
const ITSELF: &str = "gateway";

pub struct Gateway {
    members: Vec<Member>,
    routes: Vec<Route>,
    max_calls: Option<u64>,
    calls: u64,
    /// What `initialize` agreed on.
    revision: &'static str,
    front: Front,
    questions: Questions<Need>,
    listings: Vec<Listing>,
    owners: Owners,
    /// Whether `initialize` has come.
    is_greeted: bool,
    /// Those who listen without it, each with the notifications that it wants.
    subscriptions: Vec<(Id, Vec<&'static str>)>,
    audit: Audit,
    caller: Caller,
}

impl Gateway {
    pub fn new(audit: Audit, mut members: Vec<Member>, routes: Vec<Route>, max_calls: Option<u64>) -> Self {
        let secrets: Arc<[Secret]> = members.iter().flat_map(|member| member.secrets.iter().cloned()).collect();
        let mut owners = Owners::default();
        for (index, member) in members.iter_mut().enumerate() {
            member.secrets = Arc::clone(&secrets);
            // An app need not be listed.
            let apps = member.tools().filter_map(|tool| tool["_meta"]["ui"]["resourceUri"].as_str());
            apps.for_each(|uri| owners.add(index, uri.to_owned()));
        }
        Self {
            members,
            routes,
            max_calls,
            calls: 0,
            revision: protocol::LAST_HANDSHAKE_REVISION,
            front: Front::default(),
            questions: Questions::new("sealcask-route"),
            listings: Vec::new(),
            owners,
            is_greeted: false,
            subscriptions: Vec::new(),
            audit,
            caller: Caller::default(),
        }
    }

    /// One with the same members, for another client. The two share no server and no memory of what was heard.
    #[must_use]
    pub fn another(&self) -> Self {
        let members = self.members.iter().map(Member::another).collect();
        Self::new(self.audit.clone(), members, self.routes.clone(), self.max_calls)
    }

    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.members.iter().map(|member| member.listed.plan())
    }

    /// Under the names that the client knows.
    pub fn tools(&self) -> impl Iterator<Item = &Value> {
        self.members.iter().flat_map(Member::tools)
    }

    /// Drops each member that the policy has come to refuse, and takes back each that it allows again.
    pub fn follow_policy(&mut self) {
        if self.members.iter_mut().map(Member::follow_policy).filter(|has_changed| *has_changed).count() > 0 {
            self.tell_of_changed_lists();
        }
    }

    /// Serves MCP until the client leaves and every server is gone.
    pub fn serve(mut self, mut console: Console) -> Result<()> {
        self.caller = console.caller().clone();
        loop {
            self.follow_policy();
            self.pass_on(&mut console);
            // A list that takes several pages is owed in full.
            let ending = console.ending().filter(|ending| *ending > Ending::Drained || self.listings.is_empty());
            self.members.iter_mut().for_each(|member| member.tend(ending, &self.caller, &mut self.front));
            if let Some(ending) = ending {
                self.give_up_asking();
                self.workers().for_each(|worker| worker.session.stop(ending));
            }
            console.send(self.front.take_lines());
            if ending.is_some() && self.workers().all(|worker| worker.session.is_stopped()) {
                return console.finish();
            }
            let mut wait = Wait::default();
            console.watch(&mut wait, true);
            let workers = self.members.iter().flat_map(|member| &member.workers);
            workers.for_each(|worker| worker.session.watch(&mut wait, console.room()));
            self.members.iter().for_each(|member| wait.until(Some(member.listed.next_verdict())));
            wait.until(self.front.has_own_replies().then(Instant::now));
            let ready = wait.run()?;
            // The servers come first: the route of a call depends on whom the client has heard from.
            self.workers().try_for_each(|worker| worker.session.advance(&ready))?;
            self.pass_on(&mut console);
            console.advance(&ready, |frame| self.client_sent(frame));
        }
    }

    /// `member` is absent for what concerns no one server.
    fn record(&self, member: Option<usize>, event: &AuditEvent) {
        let member = member.map(|index| &self.members[index]);
        let (server, digest) =
            member.map_or((ITSELF, None), |it| (it.name.as_str(), Some(it.listed.plan().trusted.digest())));
        self.audit.record(Subject { server, digest, caller: Some(&self.caller) }, event);
    }

    fn workers(&mut self) -> impl Iterator<Item = &mut Worker> {
        self.members.iter_mut().flat_map(|member| &mut member.workers)
    }

    fn pass_on(&mut self, console: &mut Console) {
        for (index, member) in self.members.iter_mut().enumerate() {
            member.pass_on(&mut self.front).into_iter().for_each(|uri| self.owners.add(index, uri));
        }
        console.send(self.front.take_lines());
        for member in &mut self.members {
            let (was_heard, log) = member.settle();
            if was_heard {
                self.caller.memory().add(&member.name);
            }
            console.log(log);
        }
        // Last, since a read that has waited for a list is routed by all that was heard.
        self.advance_listings();
    }
}
