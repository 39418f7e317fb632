//! Telling a server's own code from its dependencies'.

use std::collections::BTreeSet;

use sealcask_host::Opened;
use sealcask_manifests::layout::{APP, PROJECT};
use sealcask_manifests::{Entry, EntryKind, Layer, Result};

use super::server_of;

const MAX_FILE_BYTES: u64 = 32 << 20;

/// The scripts of the server's own package.
pub(super) fn own_code(Opened { image, source }: &Opened) -> Result<Vec<Vec<u8>>> {
    let manifest = image.manifest();
    let Some(server) = server_of(manifest).filter(|server| server.layer == Layer::App) else { return Ok(Vec::new()) };
    let stem =
        format!("{}-{}.dist-info/record", server.purl.name.replace('-', "_"), server.purl.version).to_lowercase();
    let is_record = |entry: &Entry| {
        entry
            .path
            .below(server.path.as_str())
            .is_some_and(|it| it.to_lowercase().replace('.', "_") == stem.replace('.', "_"))
    };
    // Python's packages share one folder, and each lists its own files.
    let is_python = server.purl.ecosystem == "pypi";
    let records = if is_python { image.read_files(&**source, Layer::App, &is_record)?.concat() } else { Vec::new() };
    let records = String::from_utf8_lossy(&records);
    let listed: BTreeSet<&str> = records.lines().filter_map(|line| line.split(',').next()).collect();
    // A member of a workspace is linked into `node_modules`.
    let folder = match manifest.entry(server.path.as_str()) {
        Some(EntryKind::Link { target }) => format!("{APP}/{}", target.trim_start_matches("../")),
        _ => server.path.to_string(),
    };
    let runs_typescript = manifest.entry_point.iter().any(|word| word.ends_with(".ts"));
    let is_own = |entry: &Entry| {
        let in_project = entry.path.below(PROJECT).filter(|_| is_python);
        let Some(path) = in_project.or_else(|| entry.path.below(&folder)) else { return false };
        let is_code = [".js", ".mjs", ".cjs", ".py"].iter().any(|ending| path.ends_with(ending))
            || runs_typescript && path.ends_with(".ts");
        let is_shipped =
            if is_python { in_project.is_some() || listed.contains(path) } else { !path.contains("node_modules/") };
        let is_aside =
            path.split('/').any(|part| ["test", "tests", "__tests__", "scripts", "examples"].contains(&part));
        is_code
            && is_shipped
            && !is_aside
            && matches!(entry.kind, EntryKind::File { size, .. } if size <= MAX_FILE_BYTES)
    };
    image.read_files(&**source, Layer::App, &is_own)
}
