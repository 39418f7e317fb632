//! Resolving against the user's own index.

use std::fs;

use sealcask_testkit::{Outcome, PYTHON_PROBE, Run, User, wheel};

use crate::file_server::{FileServer, PASSWORD};
use crate::{lock_in, package, user_with_spec};

pub(crate) const SPEC: &str = "name = 'app'\nsource = 'pypi:app'\n";

/// Publishes `app`, which serves the probe once `first_line` has run.
pub(crate) fn publish_app(index: &FileServer, requires: &[&str], first_line: &str) {
    // The address makes the wheel's hash new, so that no earlier run has put it in the cache.
    let source = format!("{first_line}\n# {:?}\n{PYTHON_PROBE}", index.path(""));
    let files = [("app.py", &*source), ("app-1.0.dist-info/entry_points.txt", "[console_scripts]\napp = app:main\n")];
    index.publish("app-1.0-py3-none-any.whl", "2025-01-01", &wheel("app", "1.0", requires, &files));
}

fn publish_library(index: &FileServer, version: &str, date: &str, source: &str) {
    let bytes = wheel("library", version, &[], &[("library.py", source)]);
    index.publish(&format!("library-{version}-py3-none-any.whl"), date, &bytes);
}

pub(crate) fn sealcask(user: &User, index: &FileServer, args: &[&str]) -> Outcome {
    user.command(args).env("UV_DEFAULT_INDEX", index.address_with_login("simple")).run().never_shows(PASSWORD)
}

#[test]
fn an_old_lock_outlives_a_breaking_release_and_builds_behind_another_mirror() {
    let (user, index) =
        (user_with_spec(&format!("{SPEC}with = ['library<3']\nexclude = ['pip']\n")), FileServer::http());
    publish_app(&index, &["library", "pip"], "from library import old_name");
    publish_library(&index, "1.0", "2025-01-01", "old_name = 1");
    publish_library(&index, "1.1", "2999-01-01", "too_young = 1");
    sealcask(&user, &index, &["lock"]).succeeds();
    let lock_text = user.read("sealcask.lock");
    assert!(!lock_text.contains("127.0.0.1") && !lock_text.contains(PASSWORD));
    package(&lock_in(&user.path("")), "pkg:pypi/library@1.0");

    publish_library(&index, "2.0", "2025-06-01", "new_name = 1");
    sealcask(&user, &index, &["lock", "--update"]).exits(1).says("ImportError").says("before").says("constraints");
    assert_eq!(user.read("sealcask.lock"), lock_text);

    let mirror = FileServer::http();
    fs::rename(index.path("simple"), mirror.path("mirror")).unwrap();
    let cached = lock_in(&user.path(""));
    forget_download(package(&cached, "pkg:pypi/app@")["hash"].as_str().unwrap());
    user.write(
        "uv.toml",
        format!("[[index]]\nname = 'my-mirror'\nurl = '{}'\ndefault = true\n", mirror.address("mirror")),
    );
    user.sealcask(&["build", "-o", "app.cask"]).exits(1).says("401");
    let login = [("UV_INDEX_MY_MIRROR_USERNAME", "me"), ("UV_INDEX_MY_MIRROR_PASSWORD", PASSWORD)];
    let build = || user.command(["build", "-o", "app.cask"]).envs(login).run().never_shows(PASSWORD);

    let served = mirror.path("mirror/app/app-1.0-py3-none-any.whl");
    let genuine = fs::read(&served).unwrap();
    fs::write(&served, wheel("app", "1.0", &[], &[])).unwrap();
    build().exits(112).says("pypi:app@1.0 does not match its hash");
    fs::write(&served, genuine).unwrap();
    build().succeeds();
}

#[test]
fn an_update_needs_an_index_that_has_the_sealed_release() {
    let (user, own, strangers) = (User::sealing(crate::SEALCASK), FileServer::http(), FileServer::http());
    publish_app(&own, &[], "");
    publish_app(&strangers, &[], "");
    sealcask(&user, &own, &["add", "pypi:app"]).succeeds();
    let files =
        [("app.py", PYTHON_PROBE), ("app-2.0.dist-info/entry_points.txt", "[console_scripts]\napp = app:main\n")];
    for index in [&own, &strangers] {
        index.publish("app-2.0-py3-none-any.whl", "2025-02-01", &wheel("app", "2.0", &[], &files));
    }
    sealcask(&user, &strangers, &["update", "--yes"]).exits(113).says("pypi:app@1.0 that was sealed");
    sealcask(&user, &own, &["update", "--yes"]).succeeds().prints("updated to pypi:app@2.0");
}

fn forget_download(hash: &str) {
    fs::remove_file(sealcask_testkit::test_cache().join("downloads/archives").join(hash.replace(':', "-"))).unwrap();
}

#[test]
fn what_cannot_be_sealed_is_refused_with_the_way_forward() {
    let index = FileServer::http();
    publish_app(&index, &["library", "pip ; extra == 'installer'"], "");
    publish_library(&index, "1.0", "2025-01-01", "");
    publish_library(&index, "2.0", "2999-01-01", "");
    index.publish("pip-1.0-py3-none-any.whl", "2025-01-01", &wheel("pip", "1.0", &[], &[("pip/__main__.py", "")]));
    index.publish(
        "impostor-1.0-py3-none-any.whl",
        "2025-01-01",
        &wheel("impostor", "1.0", &[], &[("../escape.py", "")]),
    );
    let lock = |spec: &str| sealcask(&user_with_spec(spec), &index, &["lock"]);

    lock(&format!("{SPEC}constraints = ['library>=2']\n")).exits(1).says("lower `min_release_age`");
    lock(&format!("{SPEC}bin = 'ap'\n")).exits(1).says("did you mean `bin = \"app\"`?");
    lock(&format!("{SPEC}max_size = '1MiB'\n")).exits(114).says("max_size = ");
    lock(&format!("{SPEC}with = ['impostor']\n")).exits(114).says("goes up through `..`");
    lock("name = 'app'\nsource = 'pypi:app[installer]'\n").exits(113).says("exclude = [\"pip\"]");
}

#[test]
fn a_wrong_password_is_reported_and_not_shown() {
    let (user, index) = (user_with_spec(SPEC), FileServer::http());
    let address = index.address_with_login("simple").replace("me:", "you:");
    user.command(["lock"]).env("UV_INDEX_URL", address).run().exits(1).says("401").never_shows(PASSWORD);
}

#[test]
fn a_refusal_ends_the_search_unless_its_code_is_to_be_ignored() {
    let (user, closed, index) = (user_with_spec(SPEC), FileServer::http(), FileServer::http());
    publish_app(&index, &[], "");
    let first = format!("[[index]]\nurl = '{}'\n", closed.address("simple"));
    user.write("uv.toml", &first);
    sealcask(&user, &index, &["lock"]).exits(1).says("401");
    user.write("uv.toml", first + "ignore-error-codes = [401]");
    sealcask(&user, &index, &["lock"]).succeeds();
}

#[test]
fn a_netrc_may_quote_its_password_and_start_with_a_byte_order_mark() {
    let (user, index) = (user_with_spec(SPEC), FileServer::http());
    publish_app(&index, &[], "");
    let other = "machine a.test login me password \"with \\\" and #\"";
    let netrc =
        user.write("netrc", format!("\u{feff}machine 127.0.0.1\r\n login me\r\n password \"{PASSWORD}\"\r\n{other}"));
    let mut lock = user.command(["lock"]);
    lock.env("NETRC", netrc).env("UV_DEFAULT_INDEX", index.address("simple")).run().succeeds().never_shows(PASSWORD);
}

#[test]
fn no_index_is_asked_for_a_member_of_the_workspace() {
    let spec = "name = 'app'\nsource = 'path:packages/app'\n";
    let (user, index) = (user_with_spec(spec), FileServer::http());
    for (name, requires) in [("shared", &[][..]), ("host", &[]), ("plugin", &["host"])] {
        index.publish(&format!("{name}-9-py3-none-any.whl"), "2025-01-01", &wheel(name, "9", requires, &[]));
    }
    user.write("pyproject.toml", "[tool.uv.workspace]\nmembers = ['packages/*']");
    for (name, needs) in [("app", "'shared', 'plugin'"), ("shared", ""), ("host", "")] {
        let project = format!("[project]\nname = '{name}'\nversion = '1'\ndependencies = [{needs}]");
        user.write(&format!("packages/{name}/pyproject.toml"), project);
        user.write(&format!("packages/{name}/{name}.py"), PYTHON_PROBE);
    }
    user.write("packages/app/examples/a/pyproject.toml", "[project]\nname = 'plugin'\nversion = '1'");
    sealcask(&user, &index, &["lock"]).exits(1).says("`with = [\"host\"]`");
    user.write("sealcask.toml", format!("{spec}with = ['host']"));
    sealcask(&user, &index, &["lock"]).succeeds();
    for purl in ["pkg:pypi/shared@1", "pkg:pypi/host@1", "pkg:pypi/plugin@9"] {
        package(&lock_in(&user.path("")), purl);
    }
}
