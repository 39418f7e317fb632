//! A bundle's bill of materials, as CycloneDX 1.6.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Integrity, Manifest, Package, Purl, Sha256};
use serde_json::{Value, json};

/// The same bundle always gives the same document. `digest` is the image manifest's.
pub fn sbom(manifest: &Manifest, digest: Sha256) -> Value {
    let mut packages: BTreeMap<&Purl, Vec<&Package>> = BTreeMap::new();
    for package in &manifest.packages {
        packages.entry(&package.purl).or_default().push(package);
    }
    json!({
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial_number(digest),
        "version": 1,
        "metadata": {
            "timestamp": manifest.resolved_as_of,
            "tools": {"components": [{"type": "application", "name": "sealcask", "version": env!("CARGO_PKG_VERSION")}]},
            "component": {
                "type": "container",
                "bom-ref": digest,
                "name": manifest.name,
                "version": manifest.version,
                "hashes": [hash(Integrity::Sha256(digest))],
                "properties": [property("platform", manifest.platform), property("lock", manifest.lock_digest)],
            },
        },
        "components": packages.iter().map(|(purl, copies)| component(purl, copies)).collect::<Value>(),
        "dependencies": dependencies(&packages, &manifest.server, digest),
    })
}

/// A UUID of version 8, which RFC 9562 sets aside for one's own scheme.
fn serial_number(digest: Sha256) -> String {
    let hex = digest.hex();
    format!("urn:uuid:{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..32])
}

fn component(purl: &Purl, copies: &[&Package]) -> Value {
    let mut properties = Vec::from_iter(copies.iter().map(|copy| property("path", &copy.path)));
    if copies.iter().any(|copy| copy.install_scripts) {
        properties.push(property("install_scripts", true));
    }
    if copies.iter().any(|copy| copy.native_code) {
        properties.push(property("native_code", true));
    }
    let mut component = json!({
        "type": "library",
        "bom-ref": purl,
        "purl": purl,
        "name": purl.name,
        "version": purl.version,
        "properties": properties,
    });
    let hashes: BTreeSet<Integrity> = copies.iter().filter_map(|copy| copy.hash).collect();
    if !hashes.is_empty() {
        component["hashes"] = hashes.into_iter().map(hash).collect();
    }
    if let Some(text) = copies.iter().find_map(|copy| copy.license.as_deref()) {
        component["licenses"] = json!([licence(text)]);
    }
    component
}

/// Packages write anything here, and only valid SPDX may be called an expression.
fn licence(text: &str) -> Value {
    if spdx::Expression::parse(text).is_ok() { json!({"expression": text}) } else { json!({"license": {"name": text}}) }
}

fn hash(integrity: Integrity) -> Value {
    let algorithm = match integrity {
        Integrity::Sha256(_) => "SHA-256",
        Integrity::Sha512(_) => "SHA-512",
    };
    json!({"alg": algorithm, "content": integrity.hex()})
}

fn property(name: &str, value: impl ToString) -> Value {
    json!({"name": format!("sealcask:{name}"), "value": value.to_string()})
}

/// Every package's edges, and the bundle's own: to the server, and to whatever else nothing leads to.
fn dependencies(packages: &BTreeMap<&Purl, Vec<&Package>>, server: &Purl, digest: Sha256) -> Value {
    let edges: BTreeMap<&Purl, BTreeSet<&Purl>> = packages
        .iter()
        .map(|(purl, copies)| {
            let targets = copies.iter().flat_map(|copy| &copy.dependencies);
            (*purl, targets.filter(|target| target != purl && packages.contains_key(target)).collect())
        })
        .collect();
    let needed: BTreeSet<&Purl> = edges.values().flatten().copied().collect();
    let roots = packages.keys().copied().filter(|purl| *purl == server || !needed.contains(purl));
    let own = json!({"ref": digest, "dependsOn": roots.collect::<Vec<_>>()});
    let theirs = edges.iter().map(|(purl, targets)| json!({"ref": purl, "dependsOn": targets}));
    std::iter::once(own).chain(theirs).collect()
}
