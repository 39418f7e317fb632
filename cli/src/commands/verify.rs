//! `sealcask verify`

use std::path::PathBuf;

use clap::Args;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{IdentityPattern, Policy, Result};
use sealcask_places::{Places, read_bounded};
use sealcask_verifier::{Policies, PolicyFile, TrustedManifest};
use serde_json::{Value, json};

use super::policies::MAX_POLICY_BYTES;
use super::policy::read_public_key;
use super::{BundleRef, load_policies, read_policy_file};
use crate::commands::release::GateArgs;
use crate::output;

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// A file, an installed NAME or NAME@sha256:DIGEST, or an oci:// reference
    bundle: BundleRef,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    gates: GateArgs,
    /// Report as JSON
    #[arg(long)]
    json: bool,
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
    /// Sigstore's trusted root for --identity, in place of the embedded one
    #[arg(long, value_name = "FILE", requires = "identity")]
    trusted_root: Option<PathBuf>,
    /// Apply this policy alone, in place of this host's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "identity"])]
    policy: Option<PathBuf>,
}

impl VerifyArgs {
    pub(super) fn run(self) -> Result<()> {
        let policies = self.trust.policies()?;
        let mut verified = Vec::new();
        for opened in self.bundle.open_every_platform()? {
            let trusted = opened.trust(&policies)?;
            trusted.check_contents(&*opened.source)?;
            self.gates.check(trusted.manifest())?;
            verified.push(trusted);
        }
        if self.json {
            return output::report_json(&verified.first().map(summary));
        }
        verified.iter().try_for_each(|trusted| output::report(describe(trusted)))
    }
}

impl TrustArgs {
    fn policies(&self) -> Result<Policies> {
        if let Some(path) = &self.policy {
            return read_policy_file(path);
        }
        if self.key.is_empty() && self.identity.is_none() {
            return load_policies(&Places::from_env()?);
        }
        let keys = self.key.iter().map(|path| read_public_key(path)).collect::<Result<_>>()?;
        let identity = self.identity.clone().zip(self.issuer.clone());
        let identities = identity.map(|(subject, issuer)| IdentityPattern { subject, issuer });
        let policy = Policy::trusting(keys, identities.into_iter().collect());
        let trusted_root = self.trusted_root.as_ref().map(|path| read_bounded(path, MAX_POLICY_BYTES)).transpose()?;
        Ok(Policies { user: Some(PolicyFile { path: None, policy, trusted_root }), ..Policies::default() })
    }
}

pub(super) fn summary(trusted: &TrustedManifest) -> Value {
    let manifest = trusted.manifest();
    json!({
        "name": manifest.name,
        "version": manifest.version,
        "digest": trusted.digest(),
        "platform": manifest.platform,
        "signers": trusted.signers(),
    })
}

fn describe(trusted: &TrustedManifest) -> String {
    let manifest = trusted.manifest();
    let headline = format!("verified {} {}", manifest.name, one_line(&manifest.version));
    let signers = trusted.signers().iter().map(|signer| format!("\n  signer: {}", one_line(&signer.to_string())));
    format!("{headline}\n  digest: {}{}", trusted.digest(), signers.collect::<String>())
}
