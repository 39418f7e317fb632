//! `pull`: a bundle and its signatures, from a registry into a file.

use std::path::PathBuf;

use clap::Args;
use sealcask_host::BundleRef;
use sealcask_manifests::{Platform, Result};
use sealcask_sealer::anywhere;
use serde_json::json;

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct PullArgs {
    /// oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:DIGEST; oci+http://… for a registry with no TLS
    reference: String,
    /// The bundle file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The platform to take from a multi-platform index [default: this machine's]
    #[arg(long)]
    platform: Option<Platform>,
}

impl PullArgs {
    pub(super) fn run(self) -> Result<()> {
        let opened =
            anywhere::open(&BundleRef::Registry(self.reference), self.platform, &Terminal::default().dialogue())?;
        let (image, source) = (&opened.image, opened.source.as_ref());
        let signatures = image.signatures(source)?;
        sealcask_bundle::export(image, source, &signatures, &self.output)?;
        let (manifest, file) = (image.manifest(), self.output.display().to_string());
        let attestations = signatures.iter().filter(|it| it.is_attestation()).count();
        let count = signatures.len() - attestations;
        if count == 0
            && let Err(unread) = source.check_no_unread_signature(&image.digest())
        {
            output::warning(unread.summary());
        }
        output::note(format!(
            "pulled {} {} into {file}, with {count} signature(s); `verify` and `install` check whose they are",
            manifest.name, manifest.version
        ));
        output::report(image.digest())?;
        output::data(&json!({
            "name": manifest.name, "version": manifest.version, "platform": manifest.platform,
            "digest": image.digest(), "signatures": count, "attestations": attestations, "file": file,
        }))
    }
}
