//! `sealcask trust revoke`

use std::path::Path;

use clap::Args;
use sealcask_host::{Host, Match, Matches};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, IdentityPattern, PackageRange, Result, Revocation, Signer};
use serde::Serialize;

use super::remove::key_id;
use super::target::Target;
use crate::output;

#[derive(Args)]
pub(crate) struct RevokeArgs {
    /// A bundle's `sha256:DIGEST`; a public key's file or `key:HEX`; or a package and range, as in
    /// `npm:debug@4.4.2,4.4.3` or `pypi:litellm>=1.82.7,<1.82.9`
    #[arg(required_unless_present = "identity", conflicts_with = "identity")]
    what: Option<String>,
    /// A keyless signer's subject; `*` stands for any text, and a workflow with no `@REF` for it at every ref
    #[arg(long, value_name = "SUBJECT", requires = "issuer")]
    identity: Option<String>,
    /// The OIDC issuer that vouches for --identity
    #[arg(long, value_name = "URL", requires = "identity")]
    issuer: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Report {
    revoked: String,
    changed: bool,
    /// Absent if this host's store or policies cannot be read.
    #[serde(flatten)]
    found: Option<Matches>,
}

impl RevokeArgs {
    pub(super) fn run(self) -> Result<()> {
        let revocation = match self.identity.zip(self.issuer) {
            Some((subject, issuer)) => of_signer(Signer::Identity { subject, issuer }),
            None => parse(self.what.unwrap_or_default().trim())?,
        };
        let changed = self.target.edit(|editor| editor.revoke(&revocation))?;
        let found = Host::of_this_user().and_then(|host| host.matches_of(&revocation));
        let found = found.inspect_err(|it| output::warning(format!("cannot tell what it matches: {}", it.summary())));
        let report = Report { revoked: revocation.to_string(), changed, found: found.ok() };
        output::data(&report)?;
        let mut lines = vec![format!("{revocation} {} revoked", if changed { "is now" } else { "was already" })];
        lines.extend(report.found.iter().flat_map(describe));
        lines.iter().for_each(|line| output::note(one_line(line)));
        Ok(())
    }
}

fn describe(Matches { matches, similar, unreadable }: &Matches) -> Vec<String> {
    let line = |Match { name, version, digest, packages, refused }: &Match| {
        let held = if packages.is_empty() { String::new() } else { format!(", which holds {}", packages.join(", ")) };
        let fate = if *refused { "is refused" } else { "still passes this host's policies" };
        format!("  {name} {version}{held}, {fate} ({digest})")
    };
    let mut lines = vec![match matches.len() {
        0 => "it matches no bundle that is stored here".to_owned(),
        count => format!("it matches {count} stored bundle(s); those that are refused stop within five seconds:"),
    }];
    lines.extend(matches.iter().map(line));
    lines.extend(similar.iter().map(|package| format!("it does not match {package}, which is stored here")));
    lines.extend(unreadable.iter().map(|digest| format!("{digest} is damaged, and could not be searched")));
    lines
}

fn parse(what: &str) -> Result<Revocation> {
    // A client's entry has the digest as `NAME@sha256:…`.
    let unnamed = what.rsplit('@').next().unwrap_or(what);
    if unnamed.starts_with("sha256:") {
        unnamed.parse().map(Revocation::Digest)
    } else if what.starts_with("key:") || Path::new(what).exists() {
        key_id(what).map(Revocation::Key)
    } else if let Ok(signer) = what.parse() {
        Ok(of_signer(signer))
    } else if what.contains(':') {
        what.parse().and_then(|range: PackageRange| range.check().map(|()| Revocation::Package(range)))
    } else {
        Err(Error::usage(format!("`{what}` is not a digest, a key's file, or a package and range")).help(
            "write `sha256:DIGEST`, `KEY.pub`, `npm:NAME@RANGE`, `pypi:NAME==VERSION` or `--identity SUBJECT --issuer URL`",
        ))
    }
}

fn of_signer(signer: Signer) -> Revocation {
    match signer {
        Signer::Key(id) => Revocation::Key(id),
        Signer::Identity { subject, issuer } => {
            Revocation::Identity(IdentityPattern { subject, issuer, repositories: Vec::new() })
        }
    }
}
