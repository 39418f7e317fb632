//! No package's archive puts anything outside its folder.
#![no_main]

mod checksums;

use sealcask_manifests::TreePath;
use sealcask_tree::{Spool, unpack_tar};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (spool, folder) = (Spool::new_in(&std::env::temp_dir()).unwrap(), "/app".parse::<TreePath>().unwrap());
    if let Ok(tree) = unpack_tar(&checksums::mended(bytes)[..], &spool, |member| folder.join(member.name).map(Some)) {
        for (path, _) in tree.iter() {
            assert!(path.is_within("/app"));
            assert!(path.parent().is_none_or(|parent| tree.get(parent.as_str()).unwrap().is_folder()));
        }
    }
});
