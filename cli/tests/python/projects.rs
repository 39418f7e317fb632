//! A user's own project, and what the runtime gives it.

use std::path::Path;
use std::process::Command;

use sealcask_testkit::{McpSession, PYTHON_PROBE, Run, User, sealed_python_probe, sealed_time, tool, wheel};
use serde_json::json;

use crate::published::{comparable, installed_by_uv};
use crate::{SEALCASK, SITE_PACKAGES, files_of, lock_in, package, run_python, user_with_installed, user_with_spec};

const SPEC: &str = "name = 'app'\nsource = 'path:.'\n";

fn probe_user() -> User {
    user_with_installed(&sealed_python_probe(SEALCASK).join("probe.cask"))
}

/// A user who has their own copy of the probe's project and lock.
fn colleague() -> User {
    let user = User::sealing(SEALCASK);
    Command::new(tool("cp")).arg("-r").arg(sealed_python_probe(SEALCASK).join(".")).arg(user.path("")).run().succeeds();
    user
}

#[test]
fn every_part_of_a_wheel_is_laid_out_as_uv_does() {
    let folder = sealed_python_probe(SEALCASK);
    let wheels =
        ["first", "second"].map(|name| format!("{}/wheels/{name}_half-1.0-py3-none-any.whl", folder.display()));
    let mut ours = comparable(&folder.join("probe.cask"));
    ours.retain(|path, _| path.contains("half") || path.contains("halves") || path.ends_with("/greet"));
    assert_eq!(installed_by_uv(&wheels), ours);
}

#[test]
fn a_pth_file_runs_in_the_jail_and_nowhere_else() {
    let code = "import sys, halves.first, halves.second, halves.third; print(sys.hooked, halves.first.NAME, halves.third.NAME)";
    assert_eq!(run_python(&probe_user(), "probe", code), "True first third\n");
    assert!(!sealed_python_probe(SEALCASK).join("hook-ran").exists());
}

#[test]
fn only_the_modules_are_packed_and_no_secret() {
    let files = files_of(&sealed_python_probe(SEALCASK).join("probe.cask"));
    let own = files.keys().filter_map(|path| path.strip_prefix(SITE_PACKAGES)?.strip_prefix("/probe/"));
    assert_eq!(
        own.filter(|name| !name.ends_with(".pyc")).collect::<Vec<_>>(),
        ["__init__.py", "server.py", "words.txt"]
    );
    assert!(!files.keys().any(|path| path.contains("test_probe") || path.ends_with("sealcask.lock")));
}

#[test]
fn the_standard_library_works_without_a_host() {
    let code = r#"
import ctypes, datetime, getpass, importlib.metadata, lzma, multiprocessing, sqlite3, ssl, subprocess, sys, zoneinfo
import httpx
def output(*command): return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
print(importlib.metadata.version("probe"), importlib.metadata.files("second-half")[0].locate().exists())
print(output("probe-version"), output("greet"), output(sys.executable, "-m", "halves.first") == "")
print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 100, httpx.Client().is_closed)
print(datetime.datetime(2026, 1, 1, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo")).utcoffset(), getpass.getuser())
print(ctypes.CDLL("libc.so.6").abs(-3), sqlite3.connect(":memory:").execute("select 4").fetchone()[0], sys.stdin.encoding)
with multiprocessing.get_context("spawn").Pool(1) as pool: print(pool.map(abs, [-5]))
"#;
    let expected = "1.2 True\n1.2 hello True\nTrue False\n9:00:00 cask\n3 4 utf-8\n[5]\n";
    assert_eq!(run_python(&probe_user(), "probe", code), expected);
}

#[test]
fn imports_use_the_packed_bytecode() {
    let code = r#"
import sys
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and str(args[1]).endswith(".py") and compiled.append(args[1]))
import asyncio, httpx, halves.first
try: import halves.template
except SyntaxError: pass
print(compiled, [open(module.__cached__, "rb").read(8)[4] for module in (asyncio, httpx, halves.first)])
"#;
    // The one file that has no bytecode shows that compiling would be noticed. Flag 1 is hash-based and unchecked.
    assert_eq!(run_python(&probe_user(), "probe", code), format!("['{SITE_PACKAGES}/halves/template.py'] [1, 1, 1]\n"));
}

#[test]
fn code_planted_in_the_home_is_not_loaded_by_a_later_launch() {
    let user = probe_user();
    let plant = r#"
import pathlib, site
for folder in (pathlib.Path.home(), pathlib.Path(site.getusersitepackages())):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("usercustomize.py", "sitecustomize.py", "planted.pth", "colorsys.py"):
        (folder / name).write_text("import sys; sys.planted = True\n")
"#;
    run_python(&user, "probe", plant);
    let look = r#"
import os, subprocess, sys
look = "import colorsys, sys; print(hasattr(sys, 'planted'))"
def child(*command, **more): print(subprocess.run([*command, "-c", look], capture_output=True, text=True, **more).stdout, end="")
exec(look)
child(sys.executable)
child(os.path.realpath(sys.executable))
child(os.path.realpath(sys.executable), env={"HOME": os.environ["HOME"]})
"#;
    // The last is Python with none of the bundle's settings, which does load it.
    assert_eq!(run_python(&user, "probe", look), "False\nFalse\nFalse\nTrue\n");
}

#[test]
fn another_machine_builds_the_same_bundle() {
    let user = colleague();
    let mut build = Command::new(tool("sh"));
    build.args(["-c", "umask 077 && exec \"$0\" build --offline -o again.cask", SEALCASK]);
    let differences = [("RAYON_NUM_THREADS", "5"), ("PYTHONHASHSEED", "7"), ("LC_ALL", "tr_TR"), ("TZ", "Asia/Tokyo")];
    user.configure(&mut build).envs(differences).run().succeeds();
    let digest = |cask: &str| user.sealcask(&["inspect", cask, "--json"]).succeeds().json()["digest"].clone();
    assert_eq!(digest("again.cask"), digest("probe.cask"));
}

#[test]
fn two_servers_share_the_runtime_layer() {
    let layer = |cask: &Path| {
        User::sealing(SEALCASK).sealcask(&["inspect", cask.to_str().unwrap(), "--json"]).json()["layers"][1].clone()
    };
    let of_time = layer(&sealed_time(SEALCASK).join("time.cask"));
    assert!(of_time["digest"].is_string());
    assert_eq!(of_time, layer(&sealed_python_probe(SEALCASK).join("probe.cask")));
}

#[test]
fn a_project_that_has_moved_on_needs_a_new_lock() {
    let user = colleague();
    let settings = user.read("pyproject.toml");
    user.write("pyproject.toml", settings.replace("\"httpx\"", "\"httpx<0.1\""));
    user.sealcask(&["lock", "--check"]).exits(113).says("now requires httpx<0.1");

    let without = settings.replace("\"httpx\", ", "");
    let as_extra = without.replace("scripts =", "optional-dependencies.web = ['httpx']\nscripts =");
    for dropped in [without, as_extra.clone()] {
        user.write("pyproject.toml", dropped);
        user.sealcask(&["lock", "--check"]).exits(113).says("no longer needs pypi:httpx@");
    }
    user.write("pyproject.toml", as_extra.replace("dependencies = [", "dependencies = ['probe[web]', "));
    user.sealcask(&["lock", "--check"]).succeeds();

    user.write("pyproject.toml", settings);
    user.write("wheels/first_half-1.0-py3-none-any.whl", wheel("first_half", "1.0", &[], &[]));
    user.sealcask(&["build", "-o", "x.cask"]).exits(112).says("pypi:first-half@1.0 does not match the lock");
}

#[test]
fn a_lock_whose_server_is_not_the_specs_is_stale() {
    let folder = sealed_time(SEALCASK);
    let user = user_with_spec(&std::fs::read_to_string(folder.join("sealcask.toml")).unwrap());
    let mut lock = lock_in(&folder);
    user.write("sealcask.lock", lock.to_string());
    user.sealcask(&["lock", "--check"]).succeeds();
    for server in ["pkg:pypi/mcp-server-time@0.1", "pkg:pypi/mcp@1.0"] {
        lock["server"] = server.into();
        user.write("sealcask.lock", lock.to_string());
        user.sealcask(&["lock", "--check"]).exits(113).says("is not what the spec names");
    }
}

#[test]
fn scripts_in_a_workspace_are_sealed_at_the_versions_in_uv_lock() {
    let user = user_with_spec("name = 'app'\nsource = 'path:server'\n");
    let publish = |version| {
        user.write(&format!("wheels/leaf-{version}-py3-none-any.whl"), wheel("leaf", version, &[], &[("leaf.py", "")]))
    };
    publish("1.0");
    user.write(
        "pyproject.toml",
        "[tool.uv]\nno-index = true\nfind-links = ['wheels']\nworkspace.members = ['server', 'libs/*']\n",
    );
    user.write("libs/one/pyproject.toml", "[project]\nname = 'shared'\nversion = '3'\ndependencies = ['leaf']\n");
    user.write("libs/one/shared/__init__.py", "import leaf\n");
    user.write(
        "server/pyproject.toml",
        "[project]\nname = 'app'\nversion = '1'\ndependencies = ['shared']\n[tool.uv.sources]\nshared.workspace = true\n",
    );
    user.write("server/main.py", format!("import helper, shared\n{PYTHON_PROBE}"));
    user.write("server/helper.py", "");
    let mut uv_lock = Command::new(tool("uv"));
    uv_lock.args(["lock", "--no-cache", "--python"]).arg(tool("python3")).current_dir(user.path("")).run().succeeds();
    publish("2.0");

    user.sealcask(&["lock"]).succeeds();
    let lock = lock_in(&user.path(""));
    assert_eq!(package(&lock, "pkg:pypi/shared@3")["dependencies"][0], "pkg:pypi/leaf@1.0");
    assert_eq!(lock["definitions"]["tools"].as_array().unwrap().len(), 1);
}

#[test]
fn what_lies_outside_the_project_is_refused() {
    let user = user_with_spec(SPEC);
    let outside = tempfile::tempdir().unwrap();
    let depend_on = |source: &str| {
        user.write("pyproject.toml", format!("[project]\nname = 'app'\nversion = '1'\ndependencies = ['other']\n[tool.uv.sources]\nother = {source}\n"));
        user.sealcask(&["lock"]).exits(113)
    };
    depend_on("{ git = 'https://token@a.test/other.git' }")
        .says("`other` comes from a git repository")
        .never_shows("token@");
    depend_on(&format!("{{ path = {:?} }}", outside.path())).says("outside the project");
    std::os::unix::fs::symlink(outside.path(), user.path("elsewhere")).unwrap();
    depend_on("{ path = 'other' }").says("`elsewhere` is a link that leads out of the project");
}

#[test]
fn libraries_services_and_types_are_found_by_name() {
    let code = r#"
import ctypes, ctypes.util, mimetypes, socket
print(ctypes.CDLL(ctypes.util.find_library("z")).zlibVersion != None, ctypes.util.find_library("absent"))
print(socket.getservbyname("https"), socket.getprotobyname("tcp"), mimetypes.guess_type("a.docx")[0])
"#;
    let word = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";
    assert_eq!(run_python(&probe_user(), "probe", code), format!("True None\n443 6 {word}\n"));
}

#[test]
fn openat2_keeps_its_limits_and_the_protected_names() {
    let code = r#"
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
for path, flags in [(b"a", 0), (b"../granted/a", 0), (b"new", 0o101), (b".mcp.json", 0o101)]:
    how = (ctypes.c_uint64 * 3)(flags, 0o644 if flags else 0, 8)
    print(libc.syscall(437, os.open(".", os.O_PATH), path, how, ctypes.c_size_t(24)) > 0 or ctypes.get_errno())
"#;
    let user = probe_user();
    user.write("granted/a", "");
    let mut session = McpSession::start(user.command(["run", "probe", "--write", "granted", "--cwd", "granted"]));
    session.initialize();
    let reply = session.call("run", json!({ "code": code }));
    assert_eq!(reply["result"]["content"][0]["text"], "True\n18\nTrue\n30\n");
    assert!(user.path("granted/new").exists() && !user.path("granted/.mcp.json").exists());
}

#[test]
fn a_hatch_project_brings_its_artifacts_and_hidden_folders_but_no_secret() {
    let user = user_with_spec(SPEC);
    let project = "[project]\nname = 'app'\nversion = '1'\nscripts = { app = 'app.server:main' }\n\
                   [build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n\
                   [tool.hatch.build]\nartifacts = ['app/built/']\n";
    for (name, text) in
        [("pyproject.toml", project), ("app/server.py", PYTHON_PROBE), (".gitignore", "built/\nscratch\n")]
    {
        user.write(name, text);
    }
    for name in ["__init__.py", "built/ui.js", "built/.env", ".templates/a.txt", "scratch"] {
        user.write(&format!("app/{name}"), "");
    }
    user.sealcask(&["lock"]).succeeds().says("built/.env");
    user.sealcask(&["build", "-o", "app.cask"]).succeeds();
    let files = files_of(&user.path("app.cask"));
    let own = files.keys().filter_map(|path| path.strip_prefix(SITE_PACKAGES)?.strip_prefix("/app/"));
    let own = Vec::from_iter(own.filter(|name| !name.ends_with(".pyc")));
    assert_eq!(own, [".templates/a.txt", "__init__.py", "built/ui.js", "server.py"]);
}
