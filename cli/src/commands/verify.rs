//! `sealcask verify`

use std::path::PathBuf;

use clap::Args;
use sealcask_host::{BundleRef, Host, policy_trusting, read_policy_file};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{IdentityPattern, Lock, Manifest, Result};
use sealcask_sealer::{anywhere, check_built_from};
use sealcask_verifier::{Policies, TrustedManifest};
use serde_json::{Value, json};

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// A file, an installed NAME or NAME@sha256:DIGEST, or an oci:// reference
    bundle: BundleRef,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    gates: GateArgs,
}

/// Whom to trust in place of this host's policies.
#[derive(Args)]
struct TrustArgs {
    /// Trust this public key alone, in place of this host's policies (repeatable: any one will do)
    #[arg(long, value_name = "PUB")]
    key: Vec<PathBuf>,
    /// Trust this keyless signer alone; `*` stands for any text
    #[arg(long, value_name = "SUBJECT", requires = "issuer")]
    identity: Option<String>,
    /// The OIDC issuer that vouches for --identity
    #[arg(long, value_name = "URL", requires = "identity")]
    issuer: Option<String>,
    /// A repository, besides its own, for which the --identity workflow may sign (repeatable)
    #[arg(long, value_name = "URL", requires = "identity")]
    repository: Vec<String>,
    /// Sigstore's trusted root for --identity, in place of the public instance's
    #[arg(long, value_name = "FILE", requires = "identity")]
    trusted_root: Option<PathBuf>,
    /// Apply this policy alone, in place of this host's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "identity"])]
    policy: Option<PathBuf>,
}

#[derive(Args)]
struct GateArgs {
    /// Also check that the bundle's packages, permissions and definitions are this lock's
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// Also build the lock again (--lock, or else sealcask.lock here) and check that it gives the same files
    #[arg(long)]
    rebuild: bool,
    /// Rebuild from the download cache alone
    #[arg(long, requires = "rebuild")]
    offline: bool,
}

impl VerifyArgs {
    pub(super) fn run(self) -> Result<()> {
        let policies = self.trust.policies()?;
        let mut verified = Vec::new();
        for opened in anywhere::open_every_platform(&self.bundle, &Terminal::default().dialogue())? {
            let trusted = opened.trust(&policies)?;
            trusted.check_contents(&*opened.source)?;
            self.gates.check(trusted.manifest())?;
            verified.push(trusted);
        }
        output::data(&verified.first().map(summary))?;
        verified.iter().try_for_each(|trusted| output::report(describe(trusted)))
    }
}

impl TrustArgs {
    fn policies(&self) -> Result<Policies> {
        if let Some(path) = &self.policy {
            return read_policy_file(path);
        }
        if self.key.is_empty() && self.identity.is_none() {
            return Host::of_this_user()?.policies();
        }
        let identity = self.identity.clone().zip(self.issuer.clone());
        let identity = identity.map(|(subject, issuer)| IdentityPattern {
            subject,
            issuer,
            repositories: self.repository.clone(),
        });
        policy_trusting(&self.key, identity, self.trusted_root.clone().or_else(refreshed_root).as_deref())
    }
}

impl GateArgs {
    fn check(&self, manifest: &Manifest) -> Result<()> {
        let Some(file) = self.lock.as_deref().or(self.rebuild.then_some(Lock::FILE_NAME.as_ref())) else {
            return Ok(());
        };
        let lock = check_built_from(manifest, file)?;
        output::note(format!("the bundle for {} matches {}", manifest.platform, file.display()));
        if self.rebuild {
            Terminal::default().sealer(self.offline)?.check_rebuilds(manifest, lock, file)?;
            output::note("building it again gives the same files");
        }
        Ok(())
    }
}

/// A user with no home has none.
pub(super) fn refreshed_root() -> Option<PathBuf> {
    Some(Host::of_this_user().ok()?.places().trusted_root()).filter(|path| path.exists())
}

pub(super) fn summary(trusted: &TrustedManifest) -> Value {
    let manifest = trusted.manifest();
    json!({
        "name": manifest.name,
        "version": manifest.version,
        "digest": trusted.digest(),
        "platform": manifest.platform,
        "signers": trusted.signers(),
        "labels": trusted.labels(),
        "permissions": manifest.permissions,
    })
}

fn describe(trusted: &TrustedManifest) -> String {
    let manifest = trusted.manifest();
    let headline = format!("verified {} {}", manifest.name, one_line(&manifest.version));
    let name_of = |signer| {
        trusted.labels().get(signer).map_or_else(|| format!("{signer}"), |label| format!("{label} ({signer})"))
    };
    let signers = trusted.signers().iter().map(|signer| format!("\n  signer: {}", one_line(&name_of(signer))));
    format!("{headline}\n  digest: {}{}", trusted.digest(), signers.collect::<String>())
}
