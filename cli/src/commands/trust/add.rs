//! `sealcask trust add`

use std::path::PathBuf;

use clap::Args;
use sealcask_host::read_public_key;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, IdentityPattern, Result, Signer, Trustee};
use serde_json::json;

use super::target::Target;
use crate::output;

#[derive(Args)]
pub(crate) struct AddArgs {
    /// The public key's file
    #[arg(value_name = "PUB", required_unless_present = "identity", conflicts_with = "identity")]
    key: Option<PathBuf>,
    /// A keyless signer's subject, in place of a key; `*` stands for any text
    #[arg(long, value_name = "SUBJECT", requires = "issuer")]
    identity: Option<String>,
    /// The OIDC issuer that vouches for --identity
    #[arg(long, value_name = "URL", requires = "identity")]
    issuer: Option<String>,
    /// A repository, besides its own, for which the --identity workflow may sign (repeatable)
    #[arg(long, value_name = "URL", requires = "identity")]
    repository: Vec<String>,
    /// The bundle names that it may sign (repeatable)
    #[arg(long = "for", value_name = "GLOB", default_value = "*", value_delimiter = ',')]
    names: Vec<String>,
    /// Let it sign fleet files, in place of bundles
    #[arg(long, conflicts_with = "names")]
    fleet: bool,
    /// What reports are to call the key
    #[arg(long, value_name = "TEXT", conflicts_with = "identity")]
    label: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl AddArgs {
    pub(super) fn run(self) -> Result<()> {
        let trustee = match (&self.key, self.identity.zip(self.issuer)) {
            (Some(path), _) => Trustee::Key(read_public_key(path)?),
            (None, Some((subject, issuer))) => {
                Trustee::Identity(IdentityPattern { subject, issuer, repositories: self.repository })
            }
            (None, None) => return Err(Error::usage("name a public key, or an identity and its issuer")),
        };
        let (changed, policy) = self.target.edit(|editor| {
            let mut changed =
                if self.fleet { editor.trust_for_fleet(&trustee)? } else { editor.trust(&trustee, &self.names)? };
            if let (Trustee::Key(key), Some(label)) = (&trustee, &self.label) {
                changed |= editor.label(key.id(), label)?;
            }
            Ok((changed, editor.policy()?))
        })?;
        let who = self.label.as_ref().map_or_else(|| trustee.to_string(), |label| format!("{label} ({trustee})"));
        let signer = match trustee {
            Trustee::Key(key) => Signer::Key(key.id()),
            Trustee::Identity(IdentityPattern { subject, issuer, .. }) => Signer::Identity { subject, issuer },
        };
        let is_revoked = policy.revoked.has_signer(&signer);
        if is_revoked {
            output::warning("that signer is revoked in this policy, so their signatures still do not count");
        }
        policy
            .trust
            .iter()
            .filter_map(|rule| rule.check_threshold().err())
            .for_each(|it| output::warning(it.summary()));
        let names = if self.fleet { &[][..] } else { &self.names };
        let report =
            json!({"signer": signer, "names": names, "fleet": self.fleet, "changed": changed, "revoked": is_revoked});
        output::data(&report)?;
        let state = if changed { "is now" } else { "was already" };
        let purpose = if self.fleet { "fleet files".to_owned() } else { format!("`{}`", names.join("`, `")) };
        output::note(one_line(&format!("{who} {state} trusted for {purpose}")));
        Ok(())
    }
}
