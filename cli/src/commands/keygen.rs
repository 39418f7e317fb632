//! `sealcask keygen`

use std::path::PathBuf;

use clap::Args;
use sealcask_keys::{Algorithm, KeyPairPaths, PrivateKey};
use sealcask_manifests::{Error, Result};
use serde_json::json;

use crate::output;
use crate::password;

#[derive(Args)]
#[command(after_help = "The password comes from SEALCASK_PASSWORD, or else from a prompt.")]
pub(crate) struct KeygenArgs {
    /// Writes PREFIX.key and PREFIX.pub
    prefix: PathBuf,
    /// The kind of key. cosign verifies both, and signs only with ecdsa-p256
    #[arg(long, default_value = "ed25519", value_parser = ["ed25519", "ecdsa-p256"])]
    algorithm: String,
}

impl KeygenArgs {
    pub(super) fn run(self) -> Result<()> {
        if self.prefix.file_name().is_none() || self.prefix.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(Error::usage(format!("{} is a folder, not the start of a file's name", self.prefix.display()))
                .help("add a name, as in `keys/release`"));
        }
        let paths = KeyPairPaths::new(&self.prefix);
        paths.check_unused()?;
        let key =
            PrivateKey::generate(if self.algorithm == "ed25519" { Algorithm::Ed25519 } else { Algorithm::EcdsaP256 })?;
        paths.create(&key, &password::for_new_key()?)?;
        let (private, public) = (paths.private.display(), paths.public.display());
        output::note(format!("wrote {private}, to keep secret, and {public}, to hand out ({})", key.public_key().id()));
        output::data(
            &json!({"private": private.to_string(), "public": public.to_string(), "key": key.public_key().id()}),
        )
    }
}
