//! Several sealed servers, each in its own jail, served as one.

mod calls;
mod consent;
mod file;
mod front;
mod member;
mod worker;

use sealcask_guard::wire::Frame;
use sealcask_guard::{Route, Router};
use sealcask_manifests::Result;
use sealcask_places::Places;

use consent::Consents;
pub use file::GatewayFile;
use front::Front;
pub use member::Member;

use crate::Audit;
use crate::mcp::console::Console;
use crate::mcp::pipes::Wait;

/// Joins a server's name to its tool's. No name of a server holds it.
const SEPARATOR: &str = "__";
/// The name under which the audit log has what concerns no one server.
const ITSELF: &str = "gateway";

pub struct Gateway {
    members: Vec<Member>,
    router: Router,
    max_calls: Option<u64>,
    calls: u64,
    front: Front,
    consents: Consents,
    audit: Audit,
}

impl Gateway {
    pub fn new(places: &Places, members: Vec<Member>, routes: Vec<Route>, max_calls: Option<u64>) -> Self {
        Self {
            members,
            router: Router::new(routes),
            max_calls,
            calls: 0,
            front: Front::default(),
            consents: Consents::default(),
            audit: Audit::new(places),
        }
    }

    /// Serves MCP on our standard streams until the client leaves and every server is gone.
    pub fn serve(mut self) -> Result<()> {
        let mut console = Console::open()?;
        loop {
            self.pass_on(&mut console);
            let is_ending = console.ending().is_some();
            if is_ending && self.members.iter().all(Member::is_idle) {
                return console.finish();
            }
            if !is_ending {
                self.members.iter_mut().for_each(Member::keep_spare);
            }
            let mut wait = Wait::default();
            console.watch(&mut wait, true);
            self.members.iter().for_each(|member| member.watch(&mut wait, console.appetite()));
            let ready = wait.run()?;
            // The servers come first: one that a call starts now has no part in `ready`.
            self.members.iter_mut().try_for_each(|member| member.advance(&ready))?;
            self.pass_on(&mut console);
            console.advance(&ready, |frame: Frame<'_>| self.client_sent(frame));
            if let Some(ending) = console.ending() {
                self.give_up_asking();
                self.members.iter_mut().for_each(|member| member.end(ending));
            }
        }
    }

    fn pass_on(&mut self, console: &mut Console) {
        for member in &mut self.members {
            member.pass_on(&mut self.front);
        }
        console.send(self.front.take_lines());
        for member in &mut self.members {
            if member.settle() {
                self.router.heard_from(member.name());
            }
            console.log(member.take_log());
        }
    }
}
