//! All that the guard of one launch is given: the pins, the host's settings, and where it reports.

use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use sealcask_activity::Activity;
use sealcask_guard::{Kind, Pins, Settings, in_zone};
use sealcask_manifests::{AuditRules, Definitions, Error, GuardSwitch, Result, Sha256};
use sealcask_places::Places;
use sealcask_verifier::TrustedManifest;
use serde_json::Value;

use super::TrustedBundle;
use super::preview::Preview;
use crate::{Audit, AuditEvent, Caller, Secret, Subject};

pub(crate) struct Guarded {
    settings: Settings,
    /// The settings for stderr and errors.
    log_settings: Settings,
    pins: Arc<Pins>,
    /// The approved definitions if a server was ever listed for approval with these settings, else the signed ones.
    expected: Definitions,
    has_approvals: bool,
    warnings: Vec<String>,
    advice: String,
    others_secrets: OnceLock<Arc<[Secret]>>,
    /// `None` while a server is only being observed.
    reports: Option<Reports>,
}

/// What the host keeps for one bundle under one set of settings.
pub trait ApprovalStore: Send + Sync {
    /// The definitions that the user has accepted beyond the signed ones.
    fn read(&self) -> Result<Definitions>;
    /// Keeps a definition for the user to review.
    fn keep_withheld(&self, kind: Kind, definition: &Value) -> Result<()>;
}

struct Reports {
    server: String,
    digest: Sha256,
    caller: OnceLock<Caller>,
    audit: RwLock<Audit>,
    activity: Activity,
    /// `None` if the policy allows no approvals.
    approvals: Option<Box<dyn ApprovalStore>>,
}

impl Guarded {
    /// Checks `settings` against the policy's ceiling, and reads what was approved for this bundle and launch.
    pub(super) fn new(
        places: &Places,
        bundle: &TrustedBundle,
        settings: Settings,
        approvals: Box<dyn ApprovalStore>,
        zone: Option<&str>,
    ) -> Result<Self> {
        let TrustedBundle { trusted, reference, .. } = bundle;
        settings.off.iter().try_for_each(|part| trusted.ceiling().check_guard_off(*part))?;
        let manifest = trusted.manifest();
        let (name, signed) = (&manifest.name, &manifest.definitions);
        let approvals = trusted.ceiling().check_approval().ok().map(|()| approvals);
        let approved = approvals.as_ref().map(|approvals| approvals.read()).transpose()?.unwrap_or_default();
        let pins = Pins::new([signed, &approved]).with_zone(zone);
        let has_approvals = approved != Definitions::default();
        let mut expected = expected(manifest.all_definitions(), approved);
        // A preview lists these without asking the server.
        if let Some(zone) = zone {
            expected.tools.iter_mut().for_each(|tool| tool.definition = in_zone(&tool.definition, zone));
        }

        let mut warnings: Vec<String> = settings
            .idle_patterns(&pins.names(Kind::Tool))
            .map(|pattern| format!("the rule for `{pattern}` matches no pinned tool of `{name}`"))
            .collect();
        if signed.skipped.is_some() && !has_approvals && settings.is_on(GuardSwitch::Pins) {
            warnings.push(format!(
                "`{name}` was sealed without a start-up check, so its tools are withheld until they are approved"
            ));
        }
        let advice = match approvals {
            Some(_) => format!(
                "to review and accept what is withheld, run `sealcask approve {reference}` with the same grants and \
                 arguments, or `sealcask approve {reference} --withheld`; then start the server again"
            ),
            None => {
                "the policy allows no approvals; to accept what is withheld, seal and sign the server again".to_owned()
            }
        };
        Ok(Self {
            log_settings: settings.clone(),
            settings,
            pins: Arc::new(pins),
            expected,
            has_approvals,
            warnings,
            advice,
            others_secrets: OnceLock::new(),
            reports: Some(Reports {
                server: name.to_string(),
                digest: trusted.digest(),
                caller: OnceLock::new(),
                audit: RwLock::new(bundle.audit.clone()),
                activity: Activity::of(places, name),
                approvals,
            }),
        })
    }

    /// For learning what a server shows: messages are left as they are, and reach nobody but us.
    pub(super) fn observing() -> Self {
        let off = GuardSwitch::ALL.into();
        Self {
            settings: Settings { off, is_observing: true, ..Settings::default() },
            log_settings: Settings::default(),
            pins: Arc::default(),
            expected: Definitions::default(),
            has_approvals: false,
            warnings: Vec::new(),
            advice: String::new(),
            others_secrets: OnceLock::new(),
            reports: None,
        }
    }

    /// Fails if the policy by which `trusted` was checked forbids the approvals that this guard has taken.
    pub(super) fn check_approvals(&self, trusted: &TrustedManifest) -> Result<()> {
        if self.has_approvals { trusted.ceiling().check_approval() } else { Ok(()) }
    }

    /// `secrets` are those of all the members of a gateway.
    pub(crate) fn keep_out(&self, secrets: Arc<[Secret]>) {
        self.others_secrets.get_or_init(|| secrets);
    }

    pub(super) fn others_secrets(&self) -> &[Secret] {
        self.others_secrets.get().map_or(&[], |secrets| secrets)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(super) fn log_settings(&self) -> &Settings {
        &self.log_settings
    }

    pub(super) fn pins(&self) -> Arc<Pins> {
        Arc::clone(&self.pins)
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(super) fn how_to_accept(&self) -> &str {
        &self.advice
    }

    pub(crate) fn preview(&self) -> Preview<'_> {
        Preview { expected: &self.expected, settings: &self.settings }
    }

    pub(crate) fn serves(&self, caller: &Caller) {
        self.reports.iter().for_each(|reports| drop(reports.caller.set(caller.clone())));
    }

    pub(super) fn audit_under(&self, rules: AuditRules) {
        if let Some(reports) = &self.reports {
            let mut audit = reports.audit.write();
            *audit = audit.under(rules);
        }
    }

    pub(crate) fn record(&self, event: &AuditEvent) {
        self.with_audit(|audit, subject| audit.record(subject, event));
    }

    /// Tells whether the policy wants `event` on record before it happens, which it then is.
    pub(super) fn record_ahead(&self, event: &AuditEvent) -> Result<bool> {
        let recorded = self.with_audit(|audit, subject| audit.is_required().then(|| audit.insist(subject, event)));
        recorded.flatten().transpose().map(|done| done.is_some())
    }

    pub(super) fn refused(&self, error: &Error) {
        self.record(&AuditEvent::refused_launch(error));
        self.keep_log(&format!("error: {error}\n"));
    }

    fn with_audit<T>(&self, write: impl FnOnce(&Audit, Subject<'_>) -> T) -> Option<T> {
        let Reports { server, digest, caller, audit, .. } = self.reports.as_ref()?;
        let subject = Subject { server, digest: Some(*digest), caller: caller.get() };
        Some(write(&audit.read(), subject))
    }

    pub(super) fn activity(&self) -> Option<&Activity> {
        self.reports.as_ref().map(|reports| &reports.activity)
    }

    /// Keeps `text` for `sealcask logs`, unless it may hold a secret. The client has had it, whatever the disk does.
    pub(super) fn keep_log(&self, text: &str) {
        if let Some(activity) = self.activity().filter(|_| self.settings.is_on(GuardSwitch::Redact) && !text.is_empty())
        {
            let _ = activity.add_to_log(text);
        }
    }

    pub(super) fn keep_for_review(&self, kind: Kind, definition: &Value) -> Result<()> {
        let approvals = self.reports.as_ref().and_then(|reports| reports.approvals.as_ref());
        approvals.map_or(Ok(()), |approvals| approvals.keep_withheld(kind, definition))
    }
}

fn expected(mut expected: Definitions, approved: Definitions) -> Definitions {
    if !approved.views.is_empty() {
        return approved;
    }
    expected.tools.extend(approved.tools);
    expected.prompts.extend(approved.prompts);
    expected.instructions.extend(approved.instructions);
    expected
}
