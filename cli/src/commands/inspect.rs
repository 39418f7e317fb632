//! `sealcask inspect`

use std::collections::BTreeSet;
use std::fmt::Display;

use clap::Args;
use sealcask_host::{BundleRef, Host, Opened};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{ByteSize, EntryKind, Limits, Manifest, Package, Pinned, Provenance, Result};
use sealcask_sealer::anywhere;
use sealcask_verifier::{Image, Signature};
use serde_json::{Value, json};

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
#[command(after_help = "This shows what a bundle says of itself. `sealcask verify` checks who vouches for it.")]
pub(crate) struct InspectArgs {
    /// A file, an installed NAME or NAME@sha256:DIGEST, or an oci:// reference
    bundle: BundleRef,
    /// List every file, folder and link instead
    #[arg(long)]
    files: bool,
    /// Write a CycloneDX bill of materials instead
    #[arg(long, conflicts_with = "files")]
    sbom: bool,
    /// Write a server.json for the official MCP Registry instead
    #[arg(long, conflicts_with_all = ["files", "sbom"])]
    server_json: bool,
}

impl InspectArgs {
    pub(super) fn run(self) -> Result<()> {
        let Opened { image, source } = anywhere::open(&self.bundle, None, &Terminal::default().dialogue())?;
        if self.sbom {
            return output::report_json(&sealcask_review::sbom(image.manifest(), image.digest()));
        }
        if self.server_json {
            let origin = match anywhere::resolve(&self.bundle)? {
                BundleRef::Registry(reference) => Some(reference),
                BundleRef::Installed { name, digest: None } => Host::of_this_user()?.names().require(&name)?.origin,
                _ => None,
            };
            let pushed_to = origin.as_deref().and_then(|reference| reference.split_once("://")).map(|(_, rest)| rest);
            let (document, lacking) = sealcask_listing::server_json_of(image.manifest(), pushed_to);
            lacking.into_iter().for_each(output::warning);
            return output::report_json(&document);
        }
        match (self.files, output::is_json()) {
            (true, true) => output::report_json(&image.manifest().files),
            (true, false) => output::report(file_table(image.manifest())),
            (false, true) => output::report_json(&as_json(&image, &image.signatures(&*source)?)),
            (false, false) => output::report(as_text(&image, &image.signatures(&*source)?)),
        }
    }
}

fn as_json(image: &Image, signatures: &[Signature]) -> Value {
    let manifest = image.manifest();
    let signature = |it: &Signature| json!({"digest": it.descriptor().digest, "claimed_key": it.claimed_key()});
    let about = manifest.about();
    json!({
        "description": about.description,
        "registry_name": about.registry_name,
        "needs": about.needs,
        "provenance": manifest.provenance(),
        "name": manifest.name,
        "version": manifest.version,
        "digest": image.digest(),
        "platform": manifest.platform,
        "server": manifest.server,
        "resolved_as_of": manifest.resolved_as_of,
        "lock_digest": manifest.lock_digest,
        "entry_point": manifest.entry_point,
        "env": manifest.env,
        "permissions": manifest.permissions,
        "shell": manifest.has_shell(),
        "limits": manifest.limits,
        "packages": manifest.packages,
        "tools": names(&manifest.definitions.tools),
        "prompts": names(&manifest.definitions.prompts),
        "app_domains": names(&manifest.definitions.app_domains),
        "definitions": manifest.definitions,
        "file_count": manifest.files.len(),
        "unpacked_bytes": manifest.unpacked_bytes(),
        "layers": image.blobs()[1..],
        "signatures": signatures.iter().map(signature).collect::<Vec<_>>(),
    })
}

fn as_text(image: &Image, signatures: &[Signature]) -> String {
    let manifest = image.manifest();
    let Manifest { permissions, definitions, packages, .. } = manifest;
    let packed = ByteSize(image.blobs().iter().map(|blob| blob.size).sum()).rounded();
    let unpacked = ByteSize(manifest.unpacked_bytes()).rounded();
    let claim = |it: &Signature| it.claimed_key().map_or("keyless".to_owned(), |key| key.to_string());
    let marked = |has: fn(&Package) -> bool| listed(packages.iter().filter(|it| has(it)).map(|it| it.purl.label()));
    let unchecked = |reason| format!("not recorded; the start-up check was skipped: {reason}");
    let about = manifest.about();
    let facts = [
        ("name", manifest.name.to_string()),
        ("version", manifest.version.clone()),
        ("digest", image.digest().to_string()),
        ("signatures", listed(signatures.iter().map(|it| claim(it) + " (not checked here)"))),
        ("server", manifest.server.label()),
        (
            "provenance",
            manifest.provenance().get(&manifest.server).map_or(Provenance::state(None), ToString::to_string),
        ),
        ("description", listed(&about.description)),
        ("registry name", listed(&about.registry_name)),
        ("needs", listed(&about.needs)),
        ("platform", manifest.platform.to_string()),
        ("resolved as of", manifest.resolved_as_of.to_string()),
        ("entry point", manifest.entry_point.join(" ")),
        ("env", listed(manifest.env.iter().map(|(name, value)| format!("{name}={value}")))),
        ("network", listed(&permissions.network)),
        ("app domains", listed(names(&definitions.app_domains))),
        ("host variables", listed(&permissions.env)),
        ("secrets", listed(&permissions.secrets)),
        ("secret hosts", listed(sealcask_manifests::secret_host::listed(&permissions.secret_hosts))),
        ("writable", listed(&permissions.writable)),
        ("shell", if manifest.has_shell() { "yes" } else { "no" }.to_owned()),
        ("limits", limits(&manifest.limits)),
        ("tools", definitions.skipped.as_ref().map_or_else(|| listed(names(&definitions.tools)), unchecked)),
        ("prompts", listed(names(&definitions.prompts))),
        ("size", format!("{packed}; {unpacked} unpacked, in {} entries", manifest.files.len())),
        ("install scripts", marked(|package| package.install_scripts)),
        ("native code", marked(|package| package.native_code)),
        ("packages", packages.len().to_string()),
    ];
    let facts = facts.map(|(label, value)| format!("{:17}{}", format!("{label}:"), one_line(&value)));
    let labels: BTreeSet<String> = packages.iter().map(|it| format!("  {}", one_line(&it.purl.label()))).collect();
    facts.into_iter().chain(labels).collect::<Vec<_>>().join("\n")
}

fn limits(Limits { memory, processes, open_files, tmp, home, call_timeout }: &Limits) -> String {
    format!(
        "memory {memory}, {processes} processes, {open_files} open files, tmp {tmp}, home {home}, calls {call_timeout}"
    )
}

fn file_table(manifest: &Manifest) -> String {
    let rows = manifest.files.iter().map(|entry| {
        let (size, path) = match &entry.kind {
            EntryKind::Folder { .. } => (String::new(), format!("{}/", entry.path)),
            EntryKind::File { size, .. } => (size.to_string(), entry.path.to_string()),
            EntryKind::Link { target } => (String::new(), format!("{} -> {target}", entry.path)),
        };
        [format!("{:o}", entry.kind.mode()), size, path]
    });
    output::table(["MODE", "BYTES", "PATH"], rows)
}

fn names(definitions: &[Pinned<Value>]) -> BTreeSet<&str> {
    definitions.iter().map(Pinned::name).collect()
}

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
