//! Changing what a running server is granted, and what the usher must know for that.

use std::fs::{DirEntry, Metadata};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use sealcask_activity::{Presence, RunningServer};
use sealcask_guard::Guard;
use sealcask_guard::wire::Id;
use sealcask_jail::Home;
use sealcask_manifests::layout::HOME;
use sealcask_manifests::{Error, NetRule};

use super::{Ending, Running};
use crate::mcp::Guarded;
use crate::{AuditEvent, Plan, Server};

const MAX_LISTED: usize = 1024;

/// Where a file is that the server knows by a path which means nothing on the host.
pub(in crate::mcp::session) enum Private {
    Temporary,
    /// By its path on the host.
    InHome(PathBuf),
}

impl Running {
    pub(in crate::mcp::session) fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref()
    }

    pub(in crate::mcp::session) fn guard(&self) -> &Guard {
        &self.guard
    }

    pub(in crate::mcp::session) fn guarded(&self) -> &Guarded {
        &self.guarded
    }

    pub(in crate::mcp::session) fn wanted(&self) -> Vec<NetRule> {
        self.wanted.iter().cloned().collect()
    }

    /// Lets the connections that wait for `rule` go on, or fail.
    pub(in crate::mcp::session) fn settle_wanted(&mut self, rule: &NetRule) {
        self.wanted.remove(rule);
        self.server.relay().iter().for_each(|relay| relay.settle(rule.clone()));
    }

    /// One that neither the server nor the client can have chosen.
    pub(in crate::mcp::session) fn secret_id(&mut self) -> Id {
        self.guard.own_id()
    }

    pub(in crate::mcp::session) fn renew_calls(&mut self) {
        self.guard.renew_all(Instant::now());
    }

    /// `plan` differs from its own by more destinations, and by nothing else.
    pub(in crate::mcp::session) fn widen(&mut self, plan: Plan) {
        self.server.relay().iter().for_each(|relay| relay.allow(&plan.jail.network));
        self.guard.set_network(&plan.jail.network);
        plan.left_out().iter().for_each(|warning| self.warn(warning));
        if let Some(presence) = &mut self.presence {
            let _ = presence.set_grants(plan.grants());
        }
        self.plan = Some(plan);
    }

    /// A server that is refused may be a hostile one, so it gets no time to act on that.
    pub(super) fn follow_policy(&mut self) {
        let Some((oversight, plan)) = self.oversight.as_mut().zip(self.plan.as_mut()) else { return };
        match oversight.verdict(plan) {
            Some(Ok(trusted)) => {
                if self.guard.forbid_tools(trusted.ceiling().denied_tools()) && self.has_spoken {
                    self.guard.tools_have_changed();
                }
                plan.trusted = trusted;
            }
            Some(Err(refusal)) => {
                self.server.kill();
                (self.oversight, self.refusal, self.is_outdated) = (None, Some(refusal), false);
                self.end(Ending::Interrupted);
            }
            None => {}
        }
    }

    /// Why the policy has stopped it, once it is gone.
    pub(in crate::mcp::session) fn take_refusal(&mut self) -> Option<Error> {
        self.refusal.take_if(|_| self.status.is_some())
    }

    /// Ends an idle server as a client would, so that it can save its state. Its successor has the new grants.
    pub(in crate::mcp::session) fn make_way(&mut self) {
        self.guard.warn("its grants have changed, so the server is started again");
        self.is_outdated = true;
        self.end(Ending::Abandoned);
    }

    pub(in crate::mcp::session) fn record(&self, event: &AuditEvent) {
        self.guarded.record(event);
    }

    /// When its working folder last changed, if that is its home, where a user does not look for their files.
    pub(in crate::mcp::session) fn working_home_changed_at(&self) -> Option<SystemTime> {
        let home = rustix::fs::fstat(self.working_home()?).ok()?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::new(home.st_mtime.try_into().ok()?, home.st_mtime_nsec as u32))
    }

    /// A file or folder at the top of that folder that was made after `then`, by its path on the host if it has one.
    pub(in crate::mcp::session) fn made_in_working_home(&self, then: SystemTime) -> Option<PathBuf> {
        self.working_home_changed_at().filter(|now| *now != then)?;
        let program = &self.plan.as_ref()?.jail.program;
        // It was told to keep that one there.
        let is_meant = |entry: &DirEntry| {
            let path = Path::new(HOME).join(entry.file_name());
            program.env.values().chain(&program.command).any(|setting| Path::new(setting).starts_with(&path))
        };
        let is_new = |entry: &DirEntry| {
            let is_fresh =
                |file: Metadata| !file.is_symlink() && file.created().or(file.modified()).is_ok_and(|at| at > then);
            !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.metadata().is_ok_and(is_fresh)
        };
        let found = std::fs::read_dir(format!("/proc/self/fd/{}", self.working_home()?.as_raw_fd()))
            .ok()?
            .take(MAX_LISTED)
            .flatten()
            .find(|entry| is_new(entry) && !is_meant(entry))?;
        match &self.plan.as_ref()?.jail.home {
            Home::Kept(folder) => Some(folder.join(found.file_name())),
            Home::Ephemeral => Some(Path::new(HOME).join(found.file_name())),
        }
    }

    fn working_home(&self) -> Option<&OwnedFd> {
        self.plan.as_ref().filter(|plan| plan.options.cwd.is_none()).map(|_| &self.server.jail().gauges().home)
    }

    /// Whether the server has a file at `path` in its temporary folder or its home.
    pub(in crate::mcp::session) fn private(&self, path: &Path) -> Option<Private> {
        let (plan, gauges) = (&self.plan.as_ref()?.jail, self.server.jail().gauges());
        if plan.grants.iter().any(|grant| path.starts_with(&grant.inside)) {
            return None;
        }
        let holds_file = |folder, at: &Path| {
            let (below, flags) = (path.strip_prefix(at).ok()?, OFlags::PATH | OFlags::CLOEXEC);
            let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
            let file = std::fs::File::from(rustix::fs::openat2(folder, below, flags, Mode::empty(), resolve).ok()?);
            file.metadata().ok()?.is_file().then_some(below)
        };
        match (holds_file(&gauges.home, HOME.as_ref()), &plan.home) {
            (Some(below), Home::Kept(folder)) => Some(Private::InHome(folder.join(below))),
            (in_home, _) => in_home.or_else(|| holds_file(&gauges.tmp, &plan.tmp)).map(|_| Private::Temporary),
        }
    }
}

/// For `sealcask status`, which is no reason to keep a server from starting.
pub(super) fn announce(guarded: &Guarded, server: &Server, plan: &Plan) -> Option<Presence> {
    let manifest = plan.trusted.manifest();
    let record = RunningServer {
        name: manifest.name.clone(),
        digest: plan.trusted.digest(),
        pid: std::process::id(),
        jail_pid: server.jail().pid(),
        since: Timestamp::now(),
        grants: plan.grants(),
        asks: plan.options.ask,
        memory_bytes: manifest.unpacked_bytes() - server.shares.borrowed_bytes,
    };
    guarded.activity()?.announce(record).ok()
}
