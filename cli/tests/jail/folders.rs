use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use sealcask_testkit::Run;

use crate::probe::Probe;
use crate::rig::{Rig, for_each_user};

#[test]
fn a_grant_gives_that_path_and_nothing_beside_it() {
    for_each_user(|rig| {
        let (note, file, other) =
            (rig.write("notes/é n.txt", "note"), rig.write("one.txt", "1"), rig.write("two.txt", "2"));
        let (notes, out, setting) = (rig.path("notes"), rig.folder("out"), rig.write("setting", "old"));
        fs::set_permissions(&notes, Permissions::from_mode(0o700)).unwrap();
        symlink(&other, rig.path("notes/escape")).unwrap();
        let mut inside = rig.inside(&["--read", "notes", "--read", &file, "--write", "./out/", "--write", &setting]);
        assert_eq!([&note, &file].map(|path| inside.does(&format!("read|{path}"))), ["note", "1"]);
        for path in [&note, &file, &format!("{notes}/new")] {
            inside.fails(&format!("write|{path}|x"), "EROFS");
        }
        for path in [&other, &format!("{notes}/escape")] {
            inside.fails(&format!("read|{path}"), "ENOENT");
        }
        assert!(inside.attempt(&format!("write|{}|x", rig.path("beside"))).is_err());
        inside.does(&format!("write|{out}/new|made"));
        inside.does(&format!("write|{setting}|new"));
        assert_eq!([rig.read("out/new"), rig.read("setting")], ["made", "new"]);
    });
}

#[test]
fn a_grant_through_a_link_works_as_spelt_and_shows_only_the_target() {
    for_each_user(|rig| {
        rig.write("real/target/.git/config", "git");
        let (hidden, beside) = (rig.write("real/hidden", "x"), rig.write("links/beside", "x"));
        let link = rig.path("links/project");
        symlink("../real/target", &link).unwrap();
        let mut inside = rig.inside(&["--write", &link]);
        inside.does(&format!("write|{link}/new|made"));
        assert_eq!(rig.read("real/target/new"), "made");
        for path in [hidden, beside, format!("{link}/../hidden")] {
            inside.fails(&format!("read|{path}"), "ENOENT");
        }
        for spelling in [link, rig.path("real/target")] {
            inside.fails(&format!("write|{spelling}/.git/config|x"), "EROFS");
        }
    });
}

#[test]
fn a_link_that_the_server_could_rewrite_cannot_steer_a_grant() {
    let rig = Rig::ordinary();
    rig.folder("project");
    symlink(rig.folder("elsewhere"), rig.path("project/docs")).unwrap();
    rig.run(&["--write", "project", "--read", "project/docs"]).run().exits(113).says("which the server may change");
    let docs = rig.path("project/docs");
    rig.inside(&["--write", "project", "--read", "elsewhere"]).does(&format!("list|{docs}"));
}

#[test]
fn the_innermost_grant_decides_and_cannot_be_moved_away() {
    for_each_user(|rig| {
        let (top, docs, drafts) = (rig.path("top"), rig.path("top/a/docs"), rig.folder("top/a/docs/drafts"));
        let mut inside = rig.inside(&["--write", &drafts, "--read", &docs, "--write", &top, "--read", &top]);
        inside.does(&format!("write|{top}/a/new|x"));
        inside.does(&format!("write|{drafts}/new|x"));
        inside.fails(&format!("write|{docs}/new|x"), "EROFS");
        inside.fails(&format!("rename|{top}/a|{top}/b"), "EROFS");
    });
}

#[test]
fn a_mount_below_a_read_grant_is_read_only_too() {
    let rig = Rig::root();
    let below = rig.folder("notes/mounted");
    let script = r#"mount -t tmpfs none "$0" && echo there > "$0/file" && exec "$@""#;
    let mut inside = Probe::start(rig.run_in_own_mounts(&["sh", "-c", script, &below], &["--read", "notes"]));
    assert_eq!(inside.does(&format!("read|{below}/file")), "there");
    inside.fails(&format!("write|{below}/file|x"), "EROFS");
}

#[test]
fn a_grant_of_tmp_moves_the_private_one_aside() {
    let plan =
        Rig::ordinary().run(&["--read", "/tmp", "--allow-sensitive", "--explain", "--json"]).run().succeeds().json();
    assert_eq!(plan["tmp"], "/run/tmp");
    assert!(plan["env"].get("TMPDIR").is_some());
}

#[test]
fn sensitive_grants_are_refused_with_a_way_forward() {
    for_each_user(|rig| {
        let key = rig.write("home/.ssh/id", "key");
        rig.write("home/.cursor/mcp.json", "{}");
        rig.write("home/.bashrc", "");
        rig.folder("home/.local/bin");
        symlink("home/.ssh", rig.path("innocent")).unwrap();
        let passwd_home = rig.passwd_home().map(|home| format!("{home}/.aws"));
        let refused = ["home", "home/.ssh", &key, "~/.kube/missing", "innocent", "../sealcask/config", ".."];
        let others = ["~/.claude.json", "~/.cursor", "~/snap/firefox", "~/.var/app", "~/.bash_history"];
        for path in refused.into_iter().chain(others).chain(passwd_home.as_deref()) {
            rig.run(&["--read", path, "--explain"]).run().exits(113).says("narrower").says("--allow-sensitive");
        }
        let binaries = Path::new(rig.binary()).parent().unwrap().to_str().unwrap();
        for (path, cause) in
            [("home/.bashrc", "run code"), ("home/.local/bin", "run code"), (binaries, "sealcask binary")]
        {
            rig.run(&["--write", path, "--explain"]).run().exits(113).says(cause);
            rig.run(&["--read", path, "--explain"]).run().succeeds();
        }
        assert_eq!(rig.inside(&["--read", "~/.ssh", "--allow-sensitive"]).does(&format!("read|{key}")), "key");
    });
}

#[test]
fn no_grant_can_hide_signed_files_or_the_jails_own() {
    let rig = Rig::ordinary();
    for (path, cause) in [
        ("/", "/cask"),
        ("/cask/app", "/cask"),
        ("/proc/self", "/proc"),
        ("/etc", "/etc/passwd"),
        ("/etc/passwd", "/etc/passwd"),
    ] {
        rig.run(&["--read", path, "--allow-sensitive", "--explain"]).run().exits(113).says(&format!("own {cause}"));
    }
    rig.run(&["--write", "missing.db"]).run().exits(1).says("missing.db").says("grant its folder");
}

#[test]
fn paths_that_no_shell_expanded_mean_the_same_inside() {
    for_each_user(|rig| {
        rig.write("home/notes/a", "note");
        rig.write("project/b", "source");
        let mut inside = rig.inside(&["--read", "~/notes", "--read", "project", "--cwd", "project"]);
        assert_eq!(inside.does("read|/cask/home/notes/a"), "note");
        assert_eq!(inside.does("read|./b"), "source");
        assert_eq!(rig.inside(&["--cwd", "project"]).does("list|."), "");
        for folder in ["project/missing", "/proc/missing"] {
            rig.run(&["--read", "project", "--cwd", folder]).run().exits(1).says("working folder").says(folder);
        }
    });
}

#[test]
fn the_ceiling_bounds_where_a_grant_really_leads() {
    let rig = Rig::ordinary();
    let work = rig.folder("allowed");
    symlink(rig.folder("outside"), rig.path("allowed/link")).unwrap();
    rig.add_to_policy(&format!("[ceiling]\nwrite = [{work:?}]\nallow_sensitive = false\n"));
    rig.run(&["--write", "allowed"]).run().succeeds();
    for flags in [&["--write", "allowed/link"][..], &["--write", "allowed/../outside"], &["--allow-sensitive"]] {
        rig.run(flags).run().exits(113).never_shows("has started");
    }
}

#[test]
fn a_server_cannot_rewrite_the_gateway_file_that_holds_its_grants() {
    for_each_user(|rig| {
        let (bundle, project) = (rig.fixture("probe.cask"), rig.path("project"));
        rig.write(
            "project/config/real.toml",
            &format!("[servers.probe]\nbundle = {bundle:?}\nwrite = [{project:?}]\n"),
        );
        symlink("config/real.toml", rig.path("project/gateway.toml")).unwrap();
        let mut inside = Probe::behind_gateway(rig.command(&[rig.binary(), "gateway", "project/gateway.toml"]));
        inside.does(&format!("write|{project}/config/other|x"));
        inside.fails(&format!("write|{project}/gateway.toml|x"), "EROFS");
        for name in ["gateway.toml", "config", "config/real.toml"] {
            inside.fails(&format!("rename|{project}/{name}|{project}/{name}.old"), "EROFS");
        }
    });
}
