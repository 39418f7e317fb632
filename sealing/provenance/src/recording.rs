//! Finding out the provenance of a lock's packages.

use std::collections::BTreeMap;
use std::path::Path;

use sealcask_manifests::{Error, ErrorKind, Layer, Lock, LockedPackage, Origin, Provenance, Provenances, Result, Spec};
use sealcask_sources::{Attestation, Progress, Sources};
use sealcask_verifier::keyless::TrustedRoot;

use crate::attestation;

/// What `previous` says of the very same archive stands. `roots` is asked only if there is something to verify.
pub fn record(
    sources: &Sources,
    (spec, folder): (&Spec, &Path),
    lock: &Lock,
    previous: Option<&Lock>,
    roots: impl FnOnce() -> Result<Vec<TrustedRoot>>,
    progress: &dyn Progress,
) -> Result<Provenances> {
    let before = previous.map(archives).unwrap_or_default();
    let (mut found, mut new) = (Vec::new(), Vec::new());
    for (key, package) in archives(lock) {
        match previous.filter(|_| before.contains_key(&key)).and_then(|previous| previous.provenance.get(&package.purl))
        {
            Some(known) => found.push((package, known.clone())),
            None => new.push(package),
        }
    }
    let attestations = sources.attestations(spec, folder, lock, &new)?;
    let roots =
        if attestations.iter().any(|it| matches!(it, Attestation::Served { .. })) { roots()? } else { Vec::new() };
    for (package, attestation) in new.into_iter().zip(attestations) {
        let label = package.purl.label();
        found.push((
            package,
            match attestation {
                Attestation::Absent => Provenance::Absent,
                Attestation::NotServed => Provenance::NotServed,
                Attestation::Served { document, archive } => match attestation::verify(&document, archive, &roots) {
                    Ok(provenance) => provenance,
                    Err(error) if error.kind() == ErrorKind::Mismatch => {
                        return Err(Error::mismatch(format!("the attestation of {label} is for another archive"))
                            .help("tell whoever runs the registry, and keep that release out with `constraints`"));
                    }
                    Err(error) => {
                        let advice =
                            "if Sigstore has new keys, run `sealcask trust refresh` and `sealcask lock --update`";
                        progress.warning(&format!(
                            "the attestation of {label} is not valid: {}; {advice}",
                            error.message()
                        ));
                        Provenance::Invalid
                    }
                },
            },
        ));
    }
    // A release may have a file for each platform, and the weakest of them comes last.
    found.sort_by(|(_, a), (_, b)| b.cmp(a));
    Ok(found.into_iter().fold(Provenances::new(), |mut all, (package, provenance)| {
        all.insert(package.purl.clone(), provenance);
        all
    }))
}

fn archives(lock: &Lock) -> BTreeMap<impl Ord, &LockedPackage> {
    let packages = lock.platforms.values().flat_map(|locked| &locked.packages);
    let fetched = packages.filter(|package| package.layer == Layer::App && package.origin == Origin::Registry);
    fetched.map(|package| ((package.purl.clone(), package.hash), package)).collect()
}
