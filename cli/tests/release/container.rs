//! A bundle under another container runtime. It is runc, because crun refuses hosts with hybrid cgroups.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{getegid, geteuid};
use sealcask_testkit::{McpSession, Run, offline, sealed_filesystem, tool};
use serde_json::{Value, json};

use crate::support::BINARY;

const NOBODY: u32 = 65534;

/// Unpacks the image into `rootfs` in `folder`, as a container engine would, and gives its `config`.
fn unpack_image(archive: &str, folder: &Path) -> Value {
    let mut skopeo = offline(tool("skopeo"));
    skopeo.args(["--insecure-policy", "copy", archive, "dir:image"]).current_dir(folder).run().succeeds();
    let read = |path: &str| serde_json::from_slice::<Value>(&fs::read(folder.join(path)).unwrap()).unwrap();
    let blob = |descriptor: &Value| descriptor["digest"].as_str().unwrap().replace("sha256:", "image/");
    let manifest = read("image/manifest.json");
    fs::create_dir(folder.join("rootfs")).unwrap();
    for layer in manifest["layers"].as_array().unwrap() {
        let mut tar = Command::new(tool("tar"));
        tar.args(["-x", "--no-same-owner", "-p", "-C", "rootfs", "-f", &blob(layer)]).current_dir(folder);
        tar.run().succeeds();
    }
    read(&blob(&manifest["config"]))["config"].take()
}

/// A container with no network, made from the image's config alone, for the host's user and group `owner`.
fn runtime_spec(image: &Value, owner: [u32; 2]) -> Value {
    // Without root, runc maps one id and wants it to be 0. It has no capabilities all the same.
    let mapping = |host: u32| json!([{"containerID": 0, "hostID": host, "size": 1}]);
    let mount = |path: &str, kind: &str| json!({"destination": path, "type": kind, "source": kind});
    let args = [image["Entrypoint"].as_array().unwrap().as_slice(), &[json!("/tmp")]].concat();
    json!({
        "ociVersion": "1.0.0",
        "root": {"path": "rootfs", "readonly": true},
        "process": {
            "args": args, "env": image["Env"], "cwd": image["WorkingDir"], "user": {"uid": 0, "gid": 0},
            "noNewPrivileges": true, "capabilities": {},
        },
        "mounts": [mount("/proc", "proc"), mount("/dev", "tmpfs"), mount("/tmp", "tmpfs")],
        "linux": {
            "namespaces": (["user", "mount", "pid", "ipc", "uts", "network"].map(|kind| json!({"type": kind}))),
            "uidMappings": mapping(owner[0]),
            "gidMappings": mapping(owner[1]),
        },
    })
}

#[test]
fn runc_runs_a_real_server_as_a_plain_image() {
    let folder = tempfile::tempdir().unwrap();
    let archive = format!("oci-archive:{}:files", sealed_filesystem(BINARY).join("files.cask").display());
    let image = unpack_image(&archive, folder.path());
    assert_eq!(image["User"], "65532:65532");
    // As root, runc would make cgroups on the host.
    let [uid, gid] = if geteuid().is_root() { [NOBODY; 2] } else { [geteuid().as_raw(), getegid().as_raw()] };
    chown(&folder, Some(uid), Some(gid)).unwrap();
    fs::write(folder.path().join("config.json"), runtime_spec(&image, [uid, gid]).to_string()).unwrap();
    for path in ["config.json", "rootfs"] {
        fs::set_permissions(folder.path().join(path), Permissions::from_mode(0o755)).unwrap();
    }
    let mut runc = Command::new(tool("runc"));
    runc.args(["--root", "state", "run", "files"]).current_dir(&folder).uid(uid).gid(gid);
    let mut session = McpSession::start(runc);
    session.initialize();
    let answer = session.call("list_allowed_directories", json!({}));
    assert!(answer.to_string().contains("/tmp"), "{answer}");
    session.finish().succeeds();
}
