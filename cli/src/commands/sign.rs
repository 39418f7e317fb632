//! `sealcask sign`

use std::path::PathBuf;

use clap::Args;
use sealcask_host::BundleRef;
use sealcask_keys::PrivateKey;
use sealcask_manifests::Result;
use serde_json::json;

use crate::terminal::Terminal;
use crate::{output, password};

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
        let signed = sealcask_sealer::sign(&self.bundle, &key, &Terminal::default().dialogue())?;
        signed.iter().for_each(|pin| output::note(format!("signed {pin} with {}", key.public_key().id())));
        let signed: Vec<_> = signed.iter().map(|pin| json!({"name": pin.name, "digest": pin.digest})).collect();
        output::data(&json!({"signed": signed, "key": key.public_key().id()}))
    }
}
