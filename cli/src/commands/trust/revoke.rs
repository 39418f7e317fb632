//! `sealcask trust revoke`

use std::path::Path;

use clap::Args;
use sealcask_manifests::{Error, Result, Revocation};

use super::remove::key_id;
use super::target::Target;
use crate::output;

#[derive(Args)]
pub(crate) struct RevokeArgs {
    /// A bundle's `sha256:DIGEST`; a public key's file or `key:HEX`; or a package and range, as in
    /// `npm:axios@1.14.1` or `pypi:litellm>=1.82.7,<1.82.9`
    what: String,
    #[command(flatten)]
    target: Target,
}

impl RevokeArgs {
    pub(super) fn run(self) -> Result<()> {
        let revocation = parse(&self.what)?;
        let changed = self.target.edit(|editor| editor.revoke(&revocation))?;
        output::note(format!("{} {} revoked", self.what, if changed { "is now" } else { "was already" }));
        if let Revocation::Package(range) = revocation {
            output::note(format!("`sealcask list --containing '{range}'` shows the installed bundles that hold it"));
        }
        Ok(())
    }
}

fn parse(what: &str) -> Result<Revocation> {
    // A client's entry has the digest as `NAME@sha256:…`.
    let unnamed = what.rsplit('@').next().unwrap_or(what);
    if unnamed.starts_with("sha256:") {
        unnamed.parse().map(Revocation::Digest)
    } else if what.starts_with("key:") || Path::new(what).exists() {
        key_id(what).map(Revocation::Key)
    } else if what.contains(':') {
        what.parse().map(Revocation::Package)
    } else {
        Err(Error::usage(format!("`{what}` is not a digest, a key's file, or a package and range"))
            .help("write `sha256:DIGEST`, `KEY.pub`, `npm:NAME@RANGE` or `pypi:NAME==VERSION`"))
    }
}
