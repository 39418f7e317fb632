//! `verify-file`: any file against a Sigstore bundle.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use sealcask_manifests::{Error, ErrorKind, IoContext, Result, Sha256};
use sealcask_places::read_bounded;
use sealcask_verifier::keyless::{Artifact, ExpectedSigner, SigstoreBundle, TrustedRoot, Witnessed};
use serde_json::json;

use crate::output;

/// For the signature, the key and the trusted root. An attestation may hold a whole SBOM.
const MAX_INPUT_BYTES: u64 = 64 << 20;

#[derive(Args)]
#[command(group(ArgGroup::new("signer").required(true).args(["key", "identity"])))]
pub(crate) struct VerifyFileArgs {
    /// The file that was signed, or its digest as `sha256:HEX`
    file: PathBuf,
    /// The Sigstore bundle, as `cosign sign-blob --bundle` writes it
    #[arg(long, value_name = "FILE")]
    signature: PathBuf,
    /// The signer's public key
    #[arg(long, value_name = "PUB")]
    key: Option<PathBuf>,
    /// The signer's exact e-mail address or workflow URL
    #[arg(long, requires = "issuer")]
    identity: Option<String>,
    /// The exact OIDC issuer of that identity
    #[arg(long, value_name = "URL", requires = "identity", conflicts_with = "key")]
    issuer: Option<String>,
    /// A repository, besides its own, for which that workflow may sign (repeatable)
    #[arg(long, value_name = "URL", requires = "identity")]
    repository: Vec<String>,
    /// A Sigstore trusted root, in the place of the public instance's
    #[arg(long, value_name = "FILE")]
    trusted_root: Option<PathBuf>,
    /// Refuse a key's signature that is in no transparency log
    #[arg(long)]
    require_log: bool,
}

impl VerifyFileArgs {
    pub(super) fn run(self) -> Result<()> {
        let signer = match (&self.key, &self.identity, &self.issuer) {
            (Some(key), ..) => parse_file(key, ExpectedSigner::key)?,
            (None, Some(identity), Some(issuer)) => ExpectedSigner::identity(identity, issuer, &self.repository),
            _ => return Err(Error::usage("name the signer with `--key`, or with `--identity` and `--issuer`")),
        };
        let root = match self.trusted_root.clone().or_else(super::verify::refreshed_root) {
            Some(path) => parse_file(&path, TrustedRoot::parse)?,
            None => TrustedRoot::embedded()?,
        };
        let signature = parse_file(&self.signature, SigstoreBundle::parse)?;
        let outcome = match self.digest() {
            Some(digest) => signature.verify(Artifact::Digest(digest), &signer, &root),
            None => {
                let mut file = File::open(&self.file).cannot("read", &self.file)?;
                signature.verify(Artifact::Content(&mut file), &signer, &root)
            }
        };
        let witnessed = outcome.and_then(|witnessed| self.check_logged(witnessed));
        self.report(witnessed.map_err(|error| error.in_file(&self.file).with("signature", self.signature.display()))?)
    }

    fn digest(&self) -> Option<Sha256> {
        self.file.to_str()?.parse().ok().filter(|_| !self.file.exists())
    }

    fn check_logged(&self, witnessed: Witnessed) -> Result<Witnessed> {
        if self.require_log && !witnessed.logged {
            return Err(Error::new(ErrorKind::Untrusted, "the signature is valid, but is in no transparency log"));
        }
        Ok(witnessed)
    }

    fn report(&self, Witnessed { logged, time, .. }: Witnessed) -> Result<()> {
        let key = self.key.as_ref().map(|key| key.display().to_string());
        output::data(&json!({
            "file": self.file.display().to_string(), "key": key, "identity": self.identity, "issuer": self.issuer,
            "logged": logged, "time": time,
        }))?;
        let signer = self.identity.clone().or(key.map(|key| format!("the key {key}"))).unwrap_or_default();
        let log = if logged { "in a transparency log" } else { "in no transparency log" };
        let time = time.map(|time| format!(", witnessed at {time}")).unwrap_or_default();
        output::report(format!("verified {}: signed by {signer}, {log}{time}", self.file.display()))
    }
}

fn parse_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    parse(&read_bounded(path, MAX_INPUT_BYTES)?).map_err(|error| error.in_file(path))
}
