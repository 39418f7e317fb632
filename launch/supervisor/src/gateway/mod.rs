//! Several sealed servers, each in its own jail, served as one.

mod calls;
mod front;
mod member;
mod revisions;
mod worker;

use std::sync::Arc;

use sealcask_guard::wire::protocol;
use sealcask_guard::{Route, Router};
use sealcask_manifests::Result;
use sealcask_places::Places;

use front::Front;
pub use member::Member;
use worker::Worker;

use crate::mcp::console::Console;
use crate::mcp::pipes::Wait;
use crate::mcp::questions::Questions;
use crate::{Audit, Secret};

/// Joins a server's name to its tool's. No name of a server holds it.
const SEPARATOR: &str = "__";
/// The name under which the audit log has what concerns no one server.
const ITSELF: &str = "gateway";

pub struct Gateway {
    members: Vec<Member>,
    router: Router,
    max_calls: Option<u64>,
    calls: u64,
    /// What `initialize` agreed on.
    revision: &'static str,
    front: Front,
    /// Each is about the routes that its call lacks.
    questions: Questions<Vec<Route>>,
    audit: Audit,
}

impl Gateway {
    pub fn new(places: &Places, mut members: Vec<Member>, routes: Vec<Route>, max_calls: Option<u64>) -> Self {
        let secrets: Arc<[Secret]> = members.iter().flat_map(|member| member.secrets.iter().cloned()).collect();
        members.iter_mut().for_each(|member| member.secrets = Arc::clone(&secrets));
        Self {
            members,
            router: Router::new(routes),
            max_calls,
            calls: 0,
            revision: protocol::LAST_HANDSHAKE_REVISION,
            front: Front::default(),
            questions: Questions::new("sealcask-route"),
            audit: Audit::new(places),
        }
    }

    /// Serves MCP on our standard streams until the client leaves and every server is gone.
    pub fn serve(mut self) -> Result<()> {
        let mut console = Console::open()?;
        loop {
            self.pass_on(&mut console);
            let ending = console.ending();
            self.members.iter_mut().for_each(|member| member.tend(ending, &mut self.front));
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
            let ready = wait.run()?;
            // The servers come first: the route of a call depends on whom the client has heard from.
            self.workers().try_for_each(|worker| worker.session.advance(&ready))?;
            self.pass_on(&mut console);
            console.advance(&ready, |frame| self.client_sent(frame));
        }
    }

    fn workers(&mut self) -> impl Iterator<Item = &mut Worker> {
        self.members.iter_mut().flat_map(|member| &mut member.workers)
    }

    fn pass_on(&mut self, console: &mut Console) {
        for member in &mut self.members {
            member.pass_on(&mut self.front);
        }
        console.send(self.front.take_lines());
        for member in &mut self.members {
            let (was_heard, log) = member.settle();
            if was_heard {
                self.router.heard_from(&member.name);
            }
            console.log(log);
        }
    }
}
