//! Adding a signature to a bundle, wherever it is.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use sealcask_host::{BundleRef, FleetFile, Host, Opened, Pin};
use sealcask_keys::PrivateKey;
use sealcask_manifests::{IoContext, Result, Sha256};
use sealcask_places::FileLock;
use sealcask_registry::Access;
use sealcask_verifier::{Image, Signature};

use crate::anywhere;
use crate::dialogue::Dialogue;

/// Signs the fleet file that `reference` names, if that is what it names, and gives its digest.
pub fn sign_fleet_file(
    reference: &str,
    key: &PrivateKey,
    dialogue: &Arc<dyn Dialogue>,
) -> Result<Option<(Sha256, FleetFile)>> {
    let repository = anywhere::connect(&reference.parse()?, Access::Write, dialogue)?;
    let Some(artifact) = repository.fleet_file()? else { return Ok(None) };
    let file = FleetFile::parse(artifact.content(), None)?;
    let signature = artifact.signature(&key.public_key(), Timestamp::now(), |message| key.sign(message))?;
    repository.sign(&artifact.digest(), &signature).map(|()| Some((artifact.digest(), file)))
}

/// Signs the bundle, or each of an index, and tells which they were.
pub fn sign(bundle: &BundleRef, key: &PrivateKey, dialogue: &Arc<dyn Dialogue>) -> Result<Vec<Pin>> {
    let bundle = anywhere::resolve(bundle)?;
    let _turn = match &bundle {
        BundleRef::File(path) if path.is_file() => take_turn(path)?,
        _ => None,
    };
    let sign_one = |Opened { image, source }: &Opened| {
        image.check_layers(&**source)?;
        let signature = signature_by(key, image)?;
        match &bundle {
            BundleRef::File(path) => {
                let all = Signature::merge(image.signatures(&**source)?, vec![signature])?;
                sealcask_bundle::export(image, &**source, &all, path)?;
            }
            BundleRef::Installed { .. } => Host::of_this_user()?.store().attach(image, signature)?,
            BundleRef::Registry(reference) => {
                anywhere::connect(&reference.parse()?, Access::Write, dialogue)?.sign(&image.digest(), &signature)?;
            }
        }
        Ok(Pin::of(image))
    };
    anywhere::open_every_platform(&bundle, dialogue)?.iter().map(sign_one).collect()
}

pub(crate) fn signature_by(key: &PrivateKey, image: &Image) -> Result<Signature> {
    Signature::create(image, &key.public_key(), Timestamp::now(), |message| key.sign(message))
}

/// Locks the file, so that signers who work at once keep each other's signatures.
fn take_turn(path: &Path) -> Result<Option<FileLock>> {
    loop {
        let file = File::open(path).cannot("read", path)?;
        let inode = file.metadata().cannot("read", path)?.ino();
        // On a file system without locks, signing alone must still work.
        let turn = FileLock::on(file, path).ok();
        // The signer before us may have put a new file in this one's place.
        if inode == path.metadata().cannot("read", path)?.ino() {
            return Ok(turn);
        }
    }
}
