//! A trusted bundle with its plan and its guard: the one way in which a sealed server is started.

use std::sync::Arc;

use sealcask_access::Right;
use sealcask_guard::{Cleaner, Settings};
use sealcask_manifests::{Definitions, Profile, Result};
use sealcask_options::LaunchOptions;
use sealcask_places::Places;
use sealcask_verifier::{BlobSource, TrustedManifest};
use serde_json::Value;

use super::session::{Running, Understudy};
use super::{ApprovalStore, Console, Era, Guarded, Oversight, PolicySource, check, client, compiling, serve};
use crate::{Audit, AuditEvent, GrantStore, Plan, Server};

/// A bundle whose signatures and policy hold.
pub struct TrustedBundle {
    pub trusted: TrustedManifest,
    pub source: Arc<dyn BlobSource>,
    /// How the user named it, for advice that they can paste.
    pub reference: String,
    pub policies: Arc<dyn PolicySource>,
    pub audit: Audit,
}

/// Each start, and each refusal of one, goes into the audit log.
#[derive(Clone)]
pub struct Launcher {
    plan: Plan,
    source: Arc<dyn BlobSource>,
    guarded: Arc<Guarded>,
    oversight: Oversight,
}

impl Launcher {
    /// Checks the grants and the guard's settings against the policy. It starts nothing and copies nothing.
    pub fn new(
        places: &Places,
        bundle: &TrustedBundle,
        launch: &LaunchOptions,
        approvals: Box<dyn ApprovalStore>,
        grants: Box<dyn GrantStore>,
    ) -> Result<Self> {
        let mut plan = Plan::new(places, &bundle.trusted, launch, grants)?;
        let remembered = plan.rights_now([])?;
        if !remembered.is_empty() {
            plan = plan.with_rights(remembered)?;
        }
        let settings = Settings {
            off: launch.guard_off.iter().copied().collect(),
            allow_tools: launch.allow_tools.clone(),
            deny_tools: launch.deny_tools.clone(),
            forbidden_tools: bundle.trusted.ceiling().denied_tools(),
            refuse_sampling: launch.no_sampling,
            max_result: launch.max_result,
            network: plan.jail.network.clone(),
            is_observing: false,
            asker: launch.ask.then(|| bundle.trusted.manifest().name.to_string()),
            paths: Vec::new(),
        };
        let guarded = Arc::new(Guarded::new(places, bundle, settings, approvals, plan.zone())?);
        let oversight = Oversight::new(Arc::clone(&bundle.policies), Arc::clone(&bundle.source), Arc::clone(&guarded));
        Ok(Self { source: Arc::clone(&bundle.source), guarded, plan, oversight })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Relays between `console` and the server until it is gone, and returns its exit status.
    ///
    /// When its input ends, the replies that are owed come first; then the server gets the end of its input, TERM and
    /// KILL. On TERM, INT or HUP it gets TERM at once.
    ///
    /// It fails as soon as the policy comes to refuse the server.
    pub fn serve(self, console: impl FnOnce() -> Result<Console>) -> Result<u8> {
        let is_lazy = self.plan.options.lazy && self.guarded.preview().obstacle().is_none();
        let (understudy, launcher) =
            (is_lazy.then(|| Understudy::new(Arc::clone(&self.guarded))), Arc::new(self.clone()));
        serve::serve(self, console, understudy, move |rights, is_later| {
            if !is_later {
                return launcher.running(rights);
            }
            let (Self { plan, guarded, .. }, mut oversight) = (&*launcher, launcher.oversight.clone());
            let plan = oversight.afresh(plan).and_then(|trusted| plan.renewed(trusted, plan.rights_now(rights)?));
            launcher.run(plan.inspect_err(|error| guarded.refused(error))?, oversight)
        })
    }

    /// If the policy has changed since the last call, the tools that it now denies, or why it refuses the server.
    ///
    /// It is for a launch that has no server just now. A server looks after itself.
    pub fn verdict(&mut self) -> Option<Result<Vec<String>>> {
        Some(self.oversight.verdict(&self.plan)?.map(|trusted| trusted.ceiling().denied_tools()))
    }

    pub(crate) fn next_verdict(&self) -> std::time::Instant {
        self.oversight.next_look()
    }

    /// Whether it is known to need `initialize`.
    pub fn lacks_stateless_revision(&self) -> bool {
        self.guarded.preview().speaks(Era::Handshake) && !self.guarded.preview().speaks(Era::Stateless)
    }

    /// What the user should be told at this launch.
    pub fn warnings(&self) -> Vec<String> {
        let obstacle = self.guarded.preview().obstacle().filter(|_| self.plan.options.lazy);
        let obstacle = obstacle.map(|why| format!("in spite of `--lazy`, the server is started at once: {why}"));
        self.plan.warnings().into_iter().chain(obstacle).collect()
    }

    /// Whether `--lazy` would tell every client what the server does. `observed` is from [`Self::observe`].
    pub fn is_steady(&self, observed: Option<&Definitions>) -> bool {
        self.guarded.preview().is_steady(observed, &self.plan.shown_paths())
    }

    /// Calls one tool as a client without capabilities, and returns the JSON of its result, which may be a failure.
    ///
    /// `arguments` is the JSON of an object, on one line. The server's stderr goes to ours.
    pub fn call(&self, tool: &str, arguments: &str) -> Result<String> {
        client::call_tool(self.running(Vec::new())?, self.guarded.preview().era(), tool, arguments)
    }

    /// The signed and approved tools that a client would see. It starts nothing.
    pub fn tools(&self) -> Vec<Value> {
        let preview = self.guarded.preview();
        preview.shown(preview.era(), Profile::Bare).tools.into_values().collect()
    }

    /// What the server shows to each kind of client, with the cleaner that knows its secrets.
    pub fn observe(&self) -> Result<(Definitions, Cleaner)> {
        let plan = self.plan.without_default_zone();
        check::observe(&|| self.start(&plan))
    }

    pub(crate) fn guarded(&self) -> &Arc<Guarded> {
        &self.guarded
    }

    /// `passing` are the rights that hold for one session alone.
    pub(crate) fn running(&self, passing: Vec<Right>) -> Result<Running> {
        let rights = self.plan.rights_now(passing)?;
        let plan = if rights == *self.plan.rights() { self.plan.clone() } else { self.plan.with_rights(rights)? };
        self.run(plan, self.oversight.clone())
    }

    fn run(&self, plan: Plan, oversight: Oversight) -> Result<Running> {
        let server = self.start(&plan)?;
        compiling::make_later_if_missing(plan.places(), &plan.trusted, &self.source);
        Running::new(server, Arc::clone(&self.guarded), Some((plan, oversight)))
            .inspect(|_| sealcask_jail::release_free_memory())
    }

    fn start(&self, plan: &Plan) -> Result<Server> {
        let launch = AuditEvent::launch(plan);
        let started = self.guarded.record_ahead(&launch).and_then(|is_recorded| {
            let server = Server::start(plan, self.source.as_ref())?;
            if !is_recorded {
                self.guarded.record(&launch);
            }
            Ok(server)
        });
        started.inspect_err(|error| self.guarded.refused(error))
    }
}
