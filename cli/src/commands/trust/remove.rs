//! `sealcask trust remove`

use clap::Args;
use sealcask_host::read_public_key;
use sealcask_manifests::{Error, KeyId, Result, Trustee};
use serde_json::json;

use super::target::Target;
use crate::output;

#[derive(Args)]
pub(crate) struct RemoveArgs {
    /// The public key's file, or its `key:HEX` from `sealcask trust list`
    #[arg(value_name = "PUB", required_unless_present = "identity", conflicts_with = "identity")]
    key: Option<String>,
    /// A keyless signer's subject, as the policy has it, in place of a key
    #[arg(long, value_name = "SUBJECT")]
    identity: Option<String>,
    /// Only from the rule for exactly these names, not from every rule
    #[arg(long = "for", value_name = "GLOB", value_delimiter = ',')]
    names: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl RemoveArgs {
    pub(super) fn run(self) -> Result<()> {
        let key = self.key.as_deref().map(key_id).transpose()?;
        let is_doomed = |trustee: &Trustee| match trustee {
            Trustee::Key(listed) => Some(listed.id()) == key,
            Trustee::Identity(listed) => Some(&listed.subject) == self.identity.as_ref(),
        };
        let removed = self.target.edit(|editor| editor.distrust(is_doomed, &self.names))?;
        let Some(trustee) = removed.first() else {
            return Err(Error::other("no such rule of the policy lists that signer")
                .help("`sealcask trust list` shows who is trusted, and for which names"));
        };
        output::data(&json!({"signer": trustee.to_string(), "rules": removed.len()}))?;
        output::note(format!("removed {trustee} from {} rule(s)", removed.len()));
        Ok(())
    }
}

/// Reads `key:HEX`, or the file of a public key.
pub(super) fn key_id(text: &str) -> Result<KeyId> {
    if text.starts_with("key:") { text.parse() } else { Ok(read_public_key(text.as_ref())?.id()) }
}
