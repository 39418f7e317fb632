//! A trusted bundle with its plan and its guard: the one way in which a sealed server is started.

use std::sync::Arc;

use sealcask_access::Right;
use sealcask_guard::{Cleaner, Settings};
use sealcask_manifests::{Definitions, Result};
use sealcask_options::LaunchOptions;
use sealcask_places::Places;
use sealcask_verifier::{BlobSource, TrustedManifest};
use serde_json::Value;

use super::session::Running;
use super::{ApprovalStore, Guarded, check, client, serve};
use crate::{AuditEvent, GrantStore, Plan, Server};

/// A bundle whose signatures and policy hold.
pub struct TrustedBundle {
    pub trusted: TrustedManifest,
    pub source: Arc<dyn BlobSource>,
    /// How the user named it, for advice that they can paste.
    pub reference: String,
}

/// Each start, and each refusal of one, goes into the audit log.
pub struct Launcher {
    plan: Plan,
    source: Arc<dyn BlobSource>,
    guarded: Arc<Guarded>,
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
            refuse_sampling: launch.no_sampling,
            max_result: launch.max_result,
            network: plan.jail.network.clone(),
            is_observing: false,
            asker: launch.ask.then(|| bundle.trusted.manifest().name.to_string()),
            paths: Vec::new(),
        };
        Ok(Self {
            source: Arc::clone(&bundle.source),
            guarded: Arc::new(Guarded::new(places, bundle, settings, approvals, plan.zone())?),
            plan,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Relays between our standard streams and the server until it is gone, and returns its exit status.
    ///
    /// When stdin ends, the replies that are owed come first; then the server gets the end of its input, TERM and
    /// KILL. On TERM, INT or HUP it gets TERM at once.
    pub fn serve(self) -> Result<u8> {
        // Held, the bundle is spared by `gc`, so that a client can start this server again.
        let _in_use = Arc::clone(&self.source);
        let launcher = Arc::new(self);
        serve::serve(move |rights| launcher.running(rights))
    }

    /// Calls one tool as a client without capabilities, and returns the JSON of its result, which may be a failure.
    ///
    /// `arguments` is the JSON of an object, on one line. The server's stderr goes to ours.
    pub fn call(&self, tool: &str, arguments: &str) -> Result<String> {
        client::call_tool(self.running(Vec::new())?, self.guarded.era(), tool, arguments)
    }

    /// The signed and approved tools that a client would see. It starts nothing.
    pub fn tools(&self) -> Vec<Value> {
        self.guarded.expected_tools().cloned().collect()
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
        Running::new(self.start(&plan)?, Arc::clone(&self.guarded), Some(plan))
    }

    fn start(&self, plan: &Plan) -> Result<Server> {
        Server::start(plan, self.source.as_ref())
            .inspect(|_| self.guarded.record(&AuditEvent::launch(plan)))
            .inspect_err(|error| {
                self.guarded.record(&AuditEvent::refused_launch(error));
                self.guarded.keep_log(&format!("error: {error}\n"));
            })
    }
}
