//! A server running in its jail.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, OnceLock};

use sealcask_activity::Activity;
use sealcask_jail::{Jail, JailPlan, Pipes, Program, Scratch};
use sealcask_manifests::{Error, Limits, Name, Permissions, Result, VariableName};
use sealcask_options::SoughtPaths;
use sealcask_protection::{Reason, Refusal};
use sealcask_quota::{Cgroup, Delegation};
use sealcask_verifier::BlobSource;

use crate::events::{Event, Events};
use crate::launch::{GrantChange, MountedGrants, Opening, ca_roots, home_folders};
use crate::limits::{HomeWalk, Watch};
use crate::relay::{Brokerage, Relay};
use crate::starting::{Shares, Start};
use crate::{Plan, Secret};

/// The status of a server that was stopped at a limit, even if it went at the first asking.
const KILLED: u8 = 137;

/// What the manifest of a server that is not yet signed will say.
#[derive(Clone, Copy)]
pub struct Unsigned<'a> {
    pub entry_point: &'a [String],
    pub env: &'a BTreeMap<VariableName, String>,
    pub permissions: &'a Permissions,
    pub limits: Limits,
}

/// Every process in its jail ends when it is dropped, or when this process dies.
pub struct Server {
    /// First, so that they are withdrawn before the jail is gone.
    pub(crate) shares: Shares,
    jail: Arc<Jail>,
    pipes: Option<Pipes>,
    watch: Arc<Watch>,
    events: Arc<Events>,
    secrets: Vec<Secret>,
    /// `None` if it has no grant that the jail could refuse it a part of.
    mounted: Option<MountedGrants>,
    sought_in_home: Option<SoughtPaths>,
    /// Its name and the ports that lead to it, unless it is not yet signed.
    known_as: Option<(Name, BTreeSet<u16>)>,
    limits: Limits,
    relay: Option<Relay>,
    cgroup: Option<Cgroup>,
    _home_in_use: Option<std::fs::File>,
}

impl Server {
    /// Copies the bundle from `source` into a new jail, checking every byte, and starts it there.
    pub(crate) fn start(plan: &Plan, source: &dyn BlobSource) -> Result<Self> {
        let home_in_use = plan.home.as_ref().map(|home| home.claim()).transpose()?;
        let mut jail = plan.jail.clone();
        let brokerage = Brokerage::start(&plan.bindings.bound, &plan.ca_roots)?;
        let added_roots = brokerage.iter().map(|it| it.broker.authority()).collect::<String>() + &plan.ca_roots;
        if !added_roots.is_empty() {
            jail.files.extend(ca_roots::files(&added_roots, &plan.trusted, source)?);
        }
        if plan.trusted.manifest().entry("/etc").is_some() {
            jail.files.insert("/etc/machine-id".into(), plan.machine_id());
        }
        jail.grants.extend(plan.locale_files.iter().cloned());
        let (mounted, home) = (MountedGrants::as_they_are(plan), HomeWalk::begin(&jail)?);
        let when_filled = &|| home.iter().for_each(HomeWalk::allow_time);
        let quotas = plan.quotas();
        // Sampling can stand in for a quota of memory or processes, and for no other.
        let is_needed = quotas.throttles.cpu.is_some() || quotas.throttles.io.is_some();
        let lapse = OnceLock::new();
        let do_without = |error: Error| if is_needed { Err(error) } else { lapse.set(error).or(Ok(())) };
        let cgroup = match Delegation::find(quotas) {
            Ok(delegation) => {
                Cgroup::make(&delegation, quotas).map(Some).or_else(|error| do_without(error).map(|()| None))?
            }
            Err(error) if is_needed => return Err(error),
            Err(_) => None,
        };
        let admit = cgroup.as_ref().map(|cgroup| move |init| cgroup.admit(init).or_else(do_without));
        note_writable(plan);
        let admit = admit.as_ref().map(|admit| admit as _);
        let (started, shares) =
            Start { places: plan.places(), trusted: &plan.trusted, source, when_filled, admit }.jail(jail)?;
        let mut server = Self::tended(started, &plan.jail, home, brokerage)?;
        if let Some(error) = lapse.get() {
            server
                .events
                .push(Event::Notice(format!("it has no cgroup, so its memory is sampled: {}", error.summary())));
        }
        (server.shares, server.cgroup) = (shares, cgroup);
        server._home_in_use = home_in_use;
        server.mounted = Some(mounted).filter(|_| !plan.mounted.is_empty());
        server.sought_in_home.clone_from(&plan.sought_in_home);
        server.known_as = Some((plan.trusted.manifest().name.clone(), plan.jail.listen.clone()));
        server.secrets.clone_from(&plan.secrets);
        Ok(server)
    }

    /// Starts a server for its start-up check: confined as at a launch, with no network, no grant and an empty home.
    pub fn start_unsigned(root: &Scratch, server: Unsigned<'_>) -> Result<Self> {
        let program = Program {
            command: server.entry_point.iter().map(Into::into).collect(),
            env: server.env.iter().map(|(name, value)| (name.as_str().into(), value.into())).collect(),
            limits: server.limits,
            home_folders: home_folders(server.permissions),
        };
        Self::tended(Jail::start_trial(root, program.clone())?, &JailPlan::without_grants(program), None, None)
    }

    pub(crate) fn tended(
        (mut jail, pipes): (Jail, Pipes),
        plan: &JailPlan,
        home: Option<HomeWalk>,
        brokerage: Option<Brokerage>,
    ) -> Result<Self> {
        let (events, limits) = (Arc::new(Events::new()?), plan.program.limits);
        let reports = Arc::clone(&events);
        let (network, jail) = (jail.take_network(), Arc::new(jail));
        let relay =
            |network| Relay::start(Arc::clone(&jail), network, plan, brokerage, move |it| reports.push(it.into()));
        let relay = network.map(relay).transpose()?;
        let watch = Arc::new(Watch::new(Arc::clone(&jail), limits, home, Arc::clone(&events)));
        let server = Self {
            shares: Shares::default(),
            jail,
            pipes: Some(pipes),
            watch,
            events,
            secrets: Vec::new(),
            mounted: None,
            sought_in_home: None,
            known_as: None,
            limits,
            relay,
            cgroup: None,
            _home_in_use: None,
        };
        server.watch.start()?;
        Ok(server)
    }

    /// Gives the pipes to the first caller.
    pub(crate) fn take_pipes(&mut self) -> Option<Pipes> {
        self.pipes.take()
    }

    /// The values that must be redacted from what the server says.
    pub(crate) fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    /// A limit that stopped the server is in here before it is gone.
    pub(crate) fn events(&self) -> &Events {
        &self.events
    }

    /// A path that was refused is among them before the call that it failed has a reply.
    pub(crate) fn take_events(&self) -> Vec<Event> {
        const MAX_AT_ONCE: usize = 256;
        let refusals = std::iter::from_fn(|| self.next_refusal());
        let denied = refusals.take(MAX_AT_ONCE).map(Event::PathDenied);
        denied.chain(self.events.take()).collect()
    }

    fn next_refusal(&self) -> Option<Refusal> {
        loop {
            let refusal = self.jail.take_refusal()?;
            match self.sought_in_home.as_ref().filter(|_| refusal.reason == Reason::SoughtInHome) {
                Some(sought) => drop(sought.send(refusal.path)),
                None => return Some(refusal),
            }
        }
    }

    pub(crate) fn opening(&self, asked: &str) -> Option<Opening> {
        self.known_as.as_ref().map(|(name, listen)| Opening::of(asked, listen, name))
    }

    pub(crate) fn grant_change(&self) -> Option<GrantChange> {
        self.mounted.as_ref()?.change()
    }

    pub(crate) fn relay(&self) -> Option<&Relay> {
        self.relay.as_ref()
    }

    pub(crate) fn jail(&self) -> &Jail {
        &self.jail
    }

    pub(crate) fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Becomes readable when every process in the jail is gone, and what they sent to the network is on its way.
    pub(crate) fn exit_fd(&self) -> BorrowedFd<'_> {
        self.relay.as_ref().map_or_else(|| self.jail.exit_fd(), Relay::end_fd)
    }

    /// Sends TERM to every process in the jail.
    pub(crate) fn terminate(&self) {
        self.jail.terminate();
    }

    pub(crate) fn kill(&self) {
        self.jail.kill();
        self.relay.iter().for_each(Relay::give_up_delivery);
    }

    /// Waits until every process is gone. Gives the server's exit status, or 128 plus the signal that ended it.
    pub(crate) fn wait(&self) -> Result<u8> {
        let status = self.jail.wait()?;
        self.relay.iter().for_each(Relay::wait);
        self.watch.check_memory_folders();
        if self.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory) {
            self.watch.stop("memory", self.limits.memory, "the kernel holds it to that".to_owned());
        }
        Ok(if self.watch.has_stopped_server() { KILLED } else { status })
    }
}

/// A project's server may be given its own source, and `update` must know. It reads the configs' grants too.
fn note_writable(plan: &Plan) {
    let manifest = plan.trusted.manifest();
    if manifest.packages.iter().any(|package| package.purl == manifest.server && package.hash.is_none()) {
        let activity = Activity::of(plan.places(), &manifest.name);
        plan.jail
            .grants
            .iter()
            .filter(|grant| grant.writable)
            .for_each(|grant| drop(activity.add_writable(&grant.host)));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A watching thread may hold the jail too.
        self.kill();
        let _ = self.jail.wait();
        while self.sought_in_home.is_some() && self.next_refusal().is_some() {}
    }
}
