//! Packages that have no wheel.

use sealcask_testkit::wheel;

use crate::file_server::FileServer;
use crate::indexes::{SPEC, publish_app, sealcask};
use crate::{lock_in, package, tar_gz, user_with_spec};

/// A backend that asks for one more tool, and records in its wheel what it could reach.
const BACKEND: &str = r#"
import os, socket, zipfile

def get_requires_for_build_wheel(config_settings=None):
    return ["late-tool"]

def build_wheel(folder, config_settings=None, metadata_directory=None):
    import early_tool, late_tool
    reached = [name for _, name in socket.if_nameindex() if name != "lo"] + [path for path in [HOST_FILE] if os.path.exists(path)]
    with zipfile.ZipFile(os.path.join(folder, "unbuilt-1.0-py3-none-any.whl"), "w") as made:
        made.writestr("unbuilt.py", f"import found_by_building\nassert not {reached}\n")
        made.writestr("unbuilt-1.0.dist-info/METADATA", "Name: unbuilt\nVersion: 1.0\nRequires-Dist: found-by-building\n")
    return "unbuilt-1.0-py3-none-any.whl"
"#;

#[test]
fn a_source_archive_is_built_only_when_named_and_must_build_the_same_again() {
    let (user, index) = (user_with_spec(SPEC), FileServer::http());
    publish_app(&index, &["unbuilt"], "import unbuilt");
    for name in ["early_tool", "late_tool", "found_by_building"] {
        index.publish(
            &format!("{name}-1-py3-none-any.whl"),
            "2025-01-01",
            &wheel(name, "1", &[], &[(&format!("{name}.py"), "")]),
        );
    }
    let backend = BACKEND.replace("HOST_FILE", &format!("{:?}", user.path("sealcask.toml")));
    let settings = b"[build-system]\nrequires = ['early-tool']\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
    let source = tar_gz(&[("unbuilt-1.0/pyproject.toml", settings), ("unbuilt-1.0/backend.py", backend.as_bytes())]);
    index.publish("unbuilt-1.0.tar.gz", "2025-01-01", &source);
    sealcask(&user, &index, &["lock"]).exits(1).says("`unbuilt` has no wheel").says("build_scripts = [\"unbuilt\"]");

    user.write("sealcask.toml", format!("{SPEC}build_scripts = ['unbuilt']\n"));
    sealcask(&user, &index, &["lock"]).succeeds();
    let lock = lock_in(&user.path(""));
    let built = package(&lock, "pkg:pypi/unbuilt@1.0");
    assert_eq!(built["dependencies"][0], "pkg:pypi/found-by-building@1");
    assert!(lock.to_string().contains("pkg:pypi/late-tool@1"));
    assert!(!serde_json::to_string(crate::packages(&lock)).unwrap().contains("-tool"));

    let recorded = built["built"]["unbuilt.py"].as_str().unwrap();
    user.write("sealcask.lock", user.read("sealcask.lock").replace(recorded, &format!("sha256:{}", "0".repeat(64))));
    sealcask(&user, &index, &["build", "--offline", "-o", "app.cask"]).exits(112).says("unbuilt.py").says(recorded);
}

#[test]
fn a_project_that_only_its_backend_understands_names_the_line_to_add() {
    let user = user_with_spec("name = 'app'\nsource = 'path:.'\n");
    user.write("setup.py", format!("open({:?}, 'w')\n", user.path("ran")));
    user.sealcask(&["lock"]).exits(1).says("no [project] table").says("build_scripts = [\"app\"]");
    assert!(!user.path("ran").exists());
}
