//! `push`: bundles and their signatures, into a registry.

use clap::Args;
use sealcask_host::{BundleRef, Opened};
use sealcask_manifests::Result;
use sealcask_registry::{Access, Outgoing, Reference};
use sealcask_sealer::anywhere;
use sealcask_verifier::Signature;
use serde_json::json;

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct PushArgs {
    /// A file, an installed name or an oci:// reference; one for each platform makes a multi-platform index. Or one fleet file, FILE.toml
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<BundleRef>,
    /// oci://HOST/REPOSITORY:TAG, or oci+http://… for a registry with no TLS
    #[arg(value_name = "REFERENCE")]
    destination: String,
}

impl PushArgs {
    pub(super) fn run(self) -> Result<()> {
        let destination: Reference = self.destination.parse()?;
        let dialogue = Terminal::default().dialogue();
        if let [only] = self.bundles.as_slice()
            && let Some(path) = only.toml_file()
        {
            let digest = sealcask_fleet::push(path, &destination, &dialogue)?;
            let pinned = destination.pinned(digest).to_string();
            output::note(format!(
                "pushed the fleet file to {destination}; machines take it after `sealcask sign {pinned} --key KEY`"
            ));
            return output::report(&pinned)
                .and_then(|()| output::data(&json!({"reference": pinned, "digest": digest})));
        }
        let opened =
            self.bundles.iter().map(|it| anywhere::open_every_platform(it, &dialogue)).collect::<Result<Vec<_>>>()?;
        let bundles = opened.iter().flatten().map(outgoing).collect::<Result<Vec<_>>>()?;
        let origins =
            self.bundles.iter().filter_map(|it| if let BundleRef::Registry(at) = it { Some(at) } else { None });
        let origins =
            origins.map(|at| anywhere::connect(&at.parse()?, Access::Read, &dialogue)).collect::<Result<Vec<_>>>()?;
        let pushed = anywhere::connect(&destination, Access::Write, &dialogue)?.push(&bundles, &origins)?;
        let pinned = destination.pinned(pushed.digest).to_string();
        let (sent, skipped) = (pushed.blobs_sent, pushed.blobs_skipped);
        output::note(format!("pushed {destination}: {sent} blob(s) sent, {skipped} already there"));
        output::report(&pinned)?;
        let describe = |Outgoing { image, signatures, .. }: &Outgoing<'_>| json!({"platform": image.manifest().platform, "digest": image.digest(), "signatures": signatures.iter().filter(|it| !it.is_attestation()).count()});
        output::data(&json!({
            "reference": pinned, "digest": pushed.digest, "images": bundles.iter().map(describe).collect::<Vec<_>>(),
            "blobs_sent": sent, "blobs_skipped": skipped,
        }))
    }
}

fn outgoing(Opened { image, source, .. }: &Opened) -> Result<Outgoing<'_>> {
    // Nothing is published that every host would then refuse.
    image.check_layers(source.as_ref())?;
    let signatures = image.signatures(source.as_ref())?;
    if signatures.iter().all(Signature::is_attestation) {
        output::warning(match source.check_no_unread_signature(&image.digest()) {
            Ok(()) => format!("bundle `{}` is unsigned; no host runs it until it is signed", image.manifest().name),
            Err(unread) => unread.summary(),
        });
    }
    Ok(Outgoing { image, source: source.as_ref(), signatures })
}
