//! `sealcask sign`

use std::path::PathBuf;

use clap::Args;
use sealcask_host::BundleRef;
use sealcask_keys::PrivateKey;
use sealcask_manifests::{Error, Result};
use serde_json::json;

use crate::terminal::Terminal;
use crate::{output, password};

#[derive(Args)]
#[command(after_help = "The password comes from SEALCASK_PASSWORD, or else from a prompt.")]
pub(crate) struct SignArgs {
    /// A file, an installed NAME or NAME@sha256:DIGEST, or the oci:// reference of a bundle or a fleet file
    bundle: BundleRef,
    /// The private key: cosign's encrypted format, PKCS#8 or SEC1
    #[arg(long)]
    key: PathBuf,
}

impl SignArgs {
    pub(super) fn run(self) -> Result<()> {
        let key = PrivateKey::read(&self.key, password::for_key(&self.key))?;
        let (dialogue, id) = (Terminal::default().dialogue(), key.public_key().id());
        if self.bundle.toml_file().is_some() {
            return Err(Error::usage("a fleet file is signed in its registry")
                .help("`push` it, and sign the reference that this prints"));
        }
        if let BundleRef::Registry(reference) = &self.bundle
            && let Some((digest, file)) = sealcask_sealer::sign_fleet_file(reference, &key, &dialogue)?
        {
            output::note(format!("signed the fleet file {digest}, serial {}, with {id}", file.serial));
            return output::data(&json!({"signed": [{"serial": file.serial, "digest": digest}], "key": id}));
        }
        let signed = sealcask_sealer::sign(&self.bundle, &key, &dialogue)?;
        signed.iter().for_each(|pin| output::note(format!("signed {pin} with {id}")));
        let signed: Vec<_> = signed.iter().map(|pin| json!({"name": pin.name, "digest": pin.digest})).collect();
        output::data(&json!({"signed": signed, "key": id}))
    }
}
