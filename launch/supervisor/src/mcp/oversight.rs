//! Holding a launch to the policy of the moment, for as long as it lasts.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use sealcask_manifests::{Error, ErrorKind, Result};
use sealcask_verifier::{BlobSource, Policies, TrustedManifest};

use super::Guarded;
use crate::Plan;

/// The policies under which one bundle was trusted, and their successors.
pub trait PolicySource: Send + Sync {
    /// Read afresh. One that is not whole is an error.
    fn now(&self) -> Result<Policies>;
    /// The last whole version of each, in a new `Arc` after each change. `None` until the first.
    fn settled(&self) -> Option<Arc<Policies>>;
}

#[derive(Clone)]
pub(crate) struct Oversight {
    policies: Arc<dyn PolicySource>,
    source: Arc<dyn BlobSource>,
    guarded: Arc<Guarded>,
    seen: Option<Arc<Policies>>,
    next_look: Instant,
}

impl Oversight {
    pub(super) fn new(policies: Arc<dyn PolicySource>, source: Arc<dyn BlobSource>, guarded: Arc<Guarded>) -> Self {
        Self { policies, source, guarded, seen: None, next_look: second_after(Instant::now()) }
    }

    pub(crate) fn next_look(&self) -> Instant {
        self.next_look
    }

    /// If the policy has changed, what it now says of `plan`. A refusal is recorded.
    pub(crate) fn verdict(&mut self, plan: &Plan) -> Option<Result<TrustedManifest>> {
        let now = Some(Instant::now()).filter(|now| *now >= self.next_look)?;
        self.next_look = second_after(now);
        let policies =
            self.policies.settled().filter(|new| self.seen.as_ref().is_none_or(|old| !Arc::ptr_eq(old, new)))?;
        let verdict = self.check(plan, &policies);
        self.seen = Some(policies);
        let verdict = verdict.and_then(|trusted| plan.check_under(trusted.ceiling()).map(|()| trusted));
        let refusal = |error: Error| {
            error.context("the policy has changed, and the server is stopped").with_kind(ErrorKind::Refused)
        };
        Some(verdict.map_err(refusal).inspect_err(|error| self.guarded.refused(error)))
    }

    /// What the policy says of a start that comes later than the launch.
    pub(super) fn afresh(&mut self, plan: &Plan) -> Result<TrustedManifest> {
        self.seen = self.policies.settled();
        self.check(plan, &self.policies.now()?)
    }

    fn check(&self, plan: &Plan, policies: &Policies) -> Result<TrustedManifest> {
        self.guarded.audit_under(policies.audit_rules());
        let trusted = plan.trusted.under(policies, &*self.source)?;
        self.guarded.check_approvals(&trusted).map(|()| trusted)
    }
}

/// The looks of all launches in a process fall together, so that a gateway wakes once for all its members.
fn second_after(now: Instant) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(now.saturating_duration_since(*START).as_secs() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_that_are_due_in_one_second_fall_together() {
        let look = second_after(Instant::now());
        let next = [0, 1, 999].map(|millis| second_after(look + Duration::from_millis(millis)));
        assert_eq!(next, [look + Duration::from_secs(1); 3]);
    }
}
