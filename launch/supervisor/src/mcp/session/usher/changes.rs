//! When a server whose rights have changed is started again.

use std::time::{Duration, Instant};

use sealcask_access::Right;
use sealcask_manifests::Result;

use super::{Running, Usher};
use crate::Plan;
use crate::launch::Rights;

/// How often an idle server's rights are looked at, since one may have been withdrawn.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// How long open requests can keep a withdrawn right in force.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Changes {
    /// The plan for the rights that are due, while the server has others.
    pub(super) next: Option<Plan>,
    pub(super) look_at: Option<Instant>,
    withdrawn_at: Option<Instant>,
}

impl Usher {
    /// Gives the server the destinations that are due. Tells whether any other change calls for a new jail.
    pub(super) fn catch_up(&mut self, server: &mut Running) -> Result<bool> {
        let Some(plan) = server.plan() else { return Ok(false) };
        let (due, changes) = (plan.rights_now(self.passing())?, &mut self.changes);
        let is_withdrawn = plan.rights().keys().any(|right| !due.contains_key(right));
        changes.withdrawn_at = is_withdrawn.then(|| changes.withdrawn_at.unwrap_or_else(Instant::now));
        let destinations = due.iter().filter(|(right, _)| matches!(right, Right::Net(_)));
        let wider: Rights =
            plan.rights().iter().chain(destinations).map(|(right, is_there)| (right.clone(), *is_there)).collect();
        let widened = (wider != *plan.rights()).then(|| plan.with_rights(wider.clone())).transpose()?;
        if due == wider {
            changes.next = None;
        } else if changes.next.as_ref().is_none_or(|next| *next.rights() != due) {
            changes.next = Some(plan.with_rights(due)?);
        }
        widened.into_iter().for_each(|plan| server.widen(plan));
        Ok(changes.next.is_some())
    }

    /// A task would not outlive a restart, so a new right waits for it. A server must not keep an old right that way.
    pub(super) fn may_restart(&self, server: &Running) -> bool {
        !server.guard().has_tasks() || self.changes.withdrawn_at.is_some()
    }

    /// Whether it is to be started again now, with no call that asks for it: for new roots, or for a withdrawal.
    pub(super) fn has_changed_unasked(&mut self, server: &mut Running) -> Result<bool> {
        let now = Instant::now();
        if self.changes.look_at.take_if(|at| *at <= now).is_some() || self.roots.have_changed {
            self.roots.have_changed &= self.catch_up(server)?;
        }
        if server.plan().is_some_and(|plan| !plan.rights().is_empty()) {
            self.changes.look_at.get_or_insert(now + LOOK_EVERY);
        }
        let is_idle = !server.guard().is_busy();
        Ok(match self.changes.withdrawn_at {
            Some(at) => is_idle || at + GRACE <= now,
            None => self.roots.have_changed && is_idle && self.may_restart(server),
        })
    }
}
