//! What is different for root. The root of a user namespace has no other id, and so works like an ordinary user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use sealcask_testkit::Run;

use crate::probe::Probe;
use crate::rig::{Rig, SPARE_ID, tests_run_as_root};

#[test]
fn a_server_stands_in_for_the_owner_of_each_grant() {
    let rig = Rig::root();
    let (own, theirs) = (rig.folder("own"), rig.folder("theirs"));
    chown(&theirs, tests_run_as_root().then_some(SPARE_ID), None).unwrap();
    for folder in [&own, &theirs] {
        fs::set_permissions(folder, Permissions::from_mode(0o700)).unwrap();
    }
    let mut inside = rig.inside(&["--write", &own, "--write", &theirs]);
    for folder in [own, theirs] {
        inside.does(&format!("write|{folder}/made|x"));
        assert_eq!(fs::metadata(format!("{folder}/made")).unwrap().uid(), fs::metadata(folder).unwrap().uid());
    }
}

#[test]
fn without_idmapped_mounts_the_home_and_open_grants_work_and_others_are_refused() {
    let rig = Rig::root();
    let (state, granted) = (rig.sealcask_home().join("state"), rig.folder("granted"));
    fs::create_dir(&state).unwrap();
    let script = r#"mount -t ramfs none "$0" && mount -t ramfs -o mode=755 none granted && exec "$@""#;
    let on_ramfs = |flag| rig.run_in_own_mounts(&["sh", "-c", script, state.to_str().unwrap()], &[flag, &granted]);
    let mut inside = Probe::start(on_ramfs("--read"));
    inside.does("write|/cask/app/data/note|x");
    inside.does(&format!("list|{granted}"));
    if tests_run_as_root() {
        on_ramfs("--write").run().exits(115).says(&granted).says("as an ordinary user");
    } else {
        Probe::start(on_ramfs("--write")).does(&format!("write|{granted}/made|x"));
    }
}
