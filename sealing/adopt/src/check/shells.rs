//! Whether an entry starts a bundle that holds a shell, as far as this machine can tell.

use sealcask_clients::Entry;
use sealcask_host::{BundleRef, GatewayFile, Host};
use sealcask_manifests::Lock;
use sealcask_sealer::read_lock;

use crate::config_file::ConfigFile;
use crate::sealed_entry::SealedEntry;

/// By the lock beside the config, and by the bundle if it is installed.
pub(super) fn has_shell(file: &ConfigFile, entry: &Entry) -> bool {
    let bundles: Vec<BundleRef> = match entry.local().and_then(|local| SealedEntry::parse(&local.command_line)) {
        Some(SealedEntry::Run { bundle, .. }) => vec![bundle],
        Some(SealedEntry::Gateway { file: gateway }) => {
            let path = gateway.to_str().and_then(|spelling| file.surroundings(entry).resolve_path(spelling));
            let gateway = path.and_then(|path| GatewayFile::read(&path).ok());
            gateway.iter().flat_map(GatewayFile::members).flat_map(|(_, bundle, _)| bundle.parse()).collect()
        }
        _ => Vec::new(),
    };
    bundles.iter().any(|bundle| {
        let BundleRef::Installed { name, .. } = bundle else { return false };
        read_lock(&file.spec_folder(name).join(Lock::FILE_NAME)).is_ok_and(|lock| lock.has_shell())
            || Host::of_this_user().and_then(|host| host.open(bundle)).is_ok_and(|it| it.image.manifest().has_shell())
    })
}
