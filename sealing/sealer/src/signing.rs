//! `sealcask sign`

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;
use sealcask_bundle::Store;
use sealcask_keys::PrivateKey;
use sealcask_manifests::{IoContext, Result};
use sealcask_places::Places;
use sealcask_verifier::{Image, Signature};

use super::{BundleRef, Opened, password};
use crate::commands::release::remote;
use crate::output;

#[derive(Args)]
#[command(after_help = "The password comes from SEALCASK_PASSWORD, or else from a prompt.")]
pub(crate) struct SignArgs {
    /// A file, an installed NAME or NAME@sha256:DIGEST, or an oci:// reference
    bundle: BundleRef,
    /// The private key: cosign's encrypted format, PKCS#8 or SEC1
    #[arg(long)]
    key: PathBuf,
}

impl SignArgs {
    pub(super) fn run(self) -> Result<()> {
        let key = PrivateKey::read(&self.key, password::for_key(&self.key))?;
        let bundle = self.bundle.resolved()?;
        let _turn = match &bundle {
            BundleRef::File(path) if path.is_file() => Some(take_turn(path)?),
            _ => None,
        };
        bundle.open_every_platform()?.iter().try_for_each(|opened| sign(&bundle, opened, &key))
    }
}

fn sign(bundle: &BundleRef, Opened { image, source }: &Opened, key: &PrivateKey) -> Result<()> {
    image.check_layers(&**source)?;
    let signature = signature_by(key, image)?;
    match bundle {
        BundleRef::File(path) => {
            let all = Signature::merge(image.signatures(&**source)?, vec![signature])?;
            sealcask_bundle::export(image, &**source, &all, path)?;
        }
        BundleRef::Installed { .. } => Store::new(&Places::from_env()?).attach(image, signature)?,
        BundleRef::Registry(reference) => remote::attach_signature(reference, image, &signature)?,
    }
    output::note(format!("signed {}@{} with {}", image.manifest().name, image.digest(), key.public_key().id()));
    Ok(())
}

pub(super) fn signature_by(key: &PrivateKey, image: &Image) -> Result<Signature> {
    Signature::create(image, &key.public_key(), Timestamp::now(), |message| key.sign(message))
}

/// Locks the file, so that signers who work at once keep each other's signatures.
fn take_turn(path: &Path) -> Result<File> {
    loop {
        let file = File::open(path).cannot("read", path)?;
        // On a file system without locks, signing alone must still work.
        if file.lock().is_err() {
            return Ok(file);
        }
        // The signer before us has put a new file in this one's place.
        if file.metadata().cannot("read", path)?.ino() == path.metadata().cannot("read", path)?.ino() {
            return Ok(file);
        }
    }
}
