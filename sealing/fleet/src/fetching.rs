//! A fleet file's way into a registry, and out of one or off the disk.

use std::path::Path;
use std::sync::Arc;

use sealcask_host::{BundleRef, Fleet, FleetFile, check_mode_alone, read_at_rest};
use sealcask_manifests::{Error, IoContext, Result, Sha256};
use sealcask_places::{path_as_text, read_bounded};
use sealcask_registry::{Access, Reference};
use sealcask_sealer::{Dialogue, anywhere};
use sealcask_verifier::{FleetArtifact, Policies};

/// It pushes nothing that every machine would refuse.
pub fn push(path: &Path, destination: &Reference, dialogue: &Arc<dyn Dialogue>) -> Result<Sha256> {
    let bytes = read_bounded(path, FleetFile::MAX_BYTES)?;
    FleetFile::parse(&bytes, None).and_then(|file| check_is_sound(&file)).map_err(|error| error.in_file(path))?;
    let artifact = FleetArtifact::new(bytes)?;
    anywhere::connect(destination, Access::Write, dialogue)?.push_fleet_file(&artifact).map(|()| artifact.digest())
}

/// A file from a registry is not parsed until its signers are known to count.
pub(crate) fn fetch(origin: &str, policies: &Policies, dialogue: &Arc<dyn Dialogue>) -> Result<Fleet> {
    let read = |fleet: Result<Fleet>| fleet.and_then(|fleet| check_is_sound(&fleet.file).map(|()| fleet));
    if !matches!(origin.parse(), Ok(BundleRef::Registry(_))) {
        let path = std::path::absolute(origin).cannot("find", origin)?;
        let bytes =
            check_mode_alone(&path).and_then(|()| read_at_rest(&path, || read_bounded(&path, FleetFile::MAX_BYTES)))?;
        let fleet = Fleet::new(path_as_text(&path)?, path.parent().map(Path::to_owned), &bytes);
        return read(fleet).map_err(|error| error.in_file(&path));
    }
    let repository = anywhere::connect(&origin.parse()?, Access::Read, dialogue)?;
    let artifact = repository.fleet_file()?.ok_or_else(|| {
        Error::malformed(format!("{origin} is not a fleet file"))
            .help("push one with `sealcask push FILE.toml REFERENCE`")
    })?;
    let signers = artifact.check(&repository, policies)?;
    let mut fleet = read(Fleet::new(origin.to_owned(), None, artifact.content()))?;
    fleet.signers = signers;
    Ok(fleet)
}

fn check_is_sound(file: &FleetFile) -> Result<()> {
    for (name, bundle) in &file.bundles {
        if let BundleRef::Registry(reference) = bundle {
            reference
                .parse::<Reference>()
                .map_err(|error| error.with("server", name).with_kind(sealcask_manifests::ErrorKind::Malformed))?;
        }
    }
    file.check_is_current()
}
