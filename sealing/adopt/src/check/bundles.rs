//! What the bundles that an entry starts hold and ask for, as far as this machine can tell.

use sealcask_clients::Entry;
use sealcask_host::{BundleRef, GatewayFile, Host, LaunchOptions};
use sealcask_manifests::{Lock, Name, Permissions};
use sealcask_sealer::read_lock;

use crate::config_file::ConfigFile;
use crate::sealed_entry::SealedEntry;

pub(super) struct Served {
    pub(super) name: Option<Name>,
    pub(super) options: LaunchOptions,
    pub(super) has_shell: bool,
    pub(super) asked: Permissions,
}

pub(super) fn has_shell(file: &ConfigFile, entry: &Entry) -> bool {
    served_by(file, entry).iter().any(|served| served.has_shell)
}

/// By the lock beside the config, and by the bundle if it is installed.
pub(super) fn served_by(file: &ConfigFile, entry: &Entry) -> Vec<Served> {
    let all: Vec<(BundleRef, LaunchOptions)> = match entry.local().and_then(|it| SealedEntry::parse(&it.command_line)) {
        Some(SealedEntry::Run { bundle, options }) => vec![(bundle, *options)],
        Some(SealedEntry::Gateway { file: gateway }) => {
            let path = gateway.to_str().and_then(|spelling| file.surroundings(entry).resolve_path(spelling));
            let gateway = path.and_then(|path| GatewayFile::read(&path).ok());
            let members = gateway.iter().flat_map(GatewayFile::members);
            members.filter_map(|(_, bundle, options)| Some((bundle.parse().ok()?, options.clone()))).collect()
        }
        _ => Vec::new(),
    };
    let served = |(bundle, options): (BundleRef, LaunchOptions)| {
        let name = bundle.name();
        let lock = name.and_then(|name| read_lock(&file.spec_folder(name).join(Lock::FILE_NAME)).ok());
        let installed = name.and_then(|_| Host::of_this_user().and_then(|host| host.open(&bundle)).ok());
        let manifest = installed.as_ref().map(|it| it.image.manifest());
        let has_shell = lock.as_ref().is_some_and(Lock::has_shell) || manifest.is_some_and(|it| it.has_shell());
        let asked = manifest.map(|it| it.permissions.clone()).or(lock.map(|it| it.permissions)).unwrap_or_default();
        Served { name: name.cloned(), options, has_shell, asked }
    };
    all.into_iter().map(served).collect()
}
