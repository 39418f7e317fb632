//! Fetching Sigstore's trusted root, by The Update Framework.

use jiff::Timestamp;
use sealcask_http::{MAX_SILENCE, causes, client_builder, redirect_policy};
use sealcask_manifests::{Error, Result, Sha256};
use sealcask_places::{Places, ensure_private_folder};
use sealcask_verifier::keyless::TrustedRoot;
use sigstore_trust_root::SigstoreInstance;
use sigstore_tuf::{FileStore, HttpRepository, Updater};

/// Gives the file's content. `first_root` is the repository's `root.json`, if it is not the public instance's.
pub fn refresh_trusted_root(places: &Places, mirror: Option<&str>, first_root: Option<&[u8]>) -> Result<Vec<u8>> {
    let public = SigstoreInstance::PublicGood;
    let (address, first_root) = (mirror.unwrap_or(public.tuf_url()), first_root.unwrap_or(public.tuf_root()));
    // What was seen before keeps a mirror from going back to an older root.
    let seen = places.config.join(format!("tuf/{:.16}", Sha256::of(first_root).hex()));
    ensure_private_folder(&seen)?;
    let client =
        client_builder().redirect(redirect_policy(false)).timeout(MAX_SILENCE).build().map_err(Error::other)?;
    let fetch = async {
        let repository = HttpRepository::new(address)?.with_http_client(client);
        let mut updater = Updater::new(repository, first_root)?.with_store(FileStore::new(seen));
        updater.refresh(Timestamp::now()).await?;
        updater.get_target("trusted_root.json", Timestamp::now()).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::other)?;
    let root = runtime.block_on(fetch).map_err(|cause| {
        Error::other("cannot refresh Sigstore's trusted root, so it stays as it was")
            .with("cause", causes(&cause))
            .help("check the network, or name a mirror of its TUF repository with `--mirror`")
    })?;
    TrustedRoot::parse(&root).map(|_| root)
}
