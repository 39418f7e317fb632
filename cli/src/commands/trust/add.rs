//! `sealcask trust add`

use std::path::PathBuf;

use clap::Args;
use sealcask_host::read_public_key;
use sealcask_manifests::{Error, IdentityPattern, Result, Trustee};

use super::list::describe;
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
    /// The bundle names that it may sign (repeatable)
    #[arg(long = "for", value_name = "GLOB", default_value = "*", value_delimiter = ',')]
    names: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl AddArgs {
    pub(super) fn run(self) -> Result<()> {
        let trustee = match (&self.key, self.identity.zip(self.issuer)) {
            (Some(path), _) => Trustee::Key(read_public_key(path)?),
            (None, Some((subject, issuer))) => Trustee::Identity(IdentityPattern { subject, issuer }),
            (None, None) => return Err(Error::usage("name a public key, or an identity and its issuer")),
        };
        let (changed, policy) =
            self.target.edit(|editor| Ok((editor.trust(&trustee, &self.names)?, editor.policy()?)))?;
        let (who, state) = (describe(&trustee), if changed { "is now" } else { "was already" });
        output::note(format!("{who} {state} trusted for `{}`", self.names.join("`, `")));
        if matches!(trustee, Trustee::Key(key) if policy.revoked.keys.contains(&key.id())) {
            output::warning("that key is revoked in this policy, so its signatures still do not count");
        }
        Ok(())
    }
}
