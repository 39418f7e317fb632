//! How old a release must be.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use sealcask_testkit::{PYTHON_PROBE, User, wheel};

use crate::file_server::FileServer;
use crate::indexes::{SPEC, publish_app, sealcask};
use crate::{lock_in, packages, user_with_spec};

/// `age` is in days.
fn publish(index: &FileServer, name: &str, version: &str, age: Option<i64>) {
    let day = |days| (Timestamp::now() - SignedDuration::from_hours(24 * days)).strftime("%F").to_string();
    let bytes = wheel(name, version, &[], &[(&format!("{name}.py"), "")]);
    index.publish(&format!("{name}-{version}-py3-none-any.whl"), &age.map(day).unwrap_or_default(), &bytes);
}

fn releases(user: &User) -> Vec<String> {
    let lock = lock_in(&user.path(""));
    packages(&lock).iter().filter_map(|it| Some(it["purl"].as_str()?.strip_prefix("pkg:pypi/")?.to_owned())).collect()
}

#[test]
fn the_users_exclude_newer_holds_except_for_what_they_exempt() {
    let (user, index) = (user_with_spec(&format!("{SPEC}min_release_age = '0'")), FileServer::http());
    publish_app(&index, &["one", "other"], "");
    for (version, age) in [("1", 30), ("2", 5), ("3", 0)] {
        ["one", "other"].iter().for_each(|name| publish(&index, name, version, Some(age)));
    }
    user.write("uv.toml", "exclude-newer = '1 week'\nexclude-newer-package = { other = false }");
    sealcask(&user, &index, &["lock"]).succeeds();
    assert_eq!(releases(&user), ["app@1.0", "one@1", "other@3"]);
    user.write("sealcask.toml", format!("{SPEC}constraints = ['one>1']"));
    sealcask(&user, &index, &["lock"]).exits(1).says("`exclude-newer` in your uv settings");
}

#[test]
fn an_index_with_no_dates_works_until_an_age_is_asked_for() {
    let (user, index) = (user_with_spec(SPEC), FileServer::http());
    publish_app(&index, &["dated", "undated"], "");
    let page = index.path("simple/app/index.html");
    fs::write(&page, fs::read_to_string(&page).unwrap().replace("data-upload-time", "title")).unwrap();
    for (name, version, age) in [("undated", "1", None), ("dated", "1", Some(30)), ("dated", "2", Some(0))] {
        publish(&index, name, version, age);
    }
    sealcask(&user, &index, &["lock"]).succeeds().says("the age of these is unknown: app, undated");
    assert_eq!(releases(&user), ["app@1.0", "dated@1", "undated@1"]);
    user.write("sealcask.toml", format!("{SPEC}min_release_age = '3d'"));
    sealcask(&user, &index, &["lock", "--update"]).exits(1).says("the index gives no dates");
}

#[test]
fn too_young_a_pin_in_uv_lock_is_let_in_alone_by_the_advice() {
    let (user, index) = (user_with_spec("name = 'app'\nsource = 'path:.'"), FileServer::http());
    for (name, version, age) in [("young", "1", 30), ("young", "2", 0), ("free", "1", 30), ("free", "2", 0)] {
        publish(&index, name, version, Some(age));
    }
    let project = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['young', 'free']\n";
    user.write("pyproject.toml", project);
    user.write("main.py", PYTHON_PROBE);
    user.write("uv.lock", "version = 1\n[[package]]\nname = 'young'\nversion = '2'\nsource.registry = 'x'");
    let advice = "exclude-newer-package = { young = false }";
    sealcask(&user, &index, &["lock"]).exits(113).says("pypi:young@2").says(advice).never_shows("min_release_age");
    user.write("pyproject.toml", format!("{project}[tool.uv]\n{advice}"));
    sealcask(&user, &index, &["lock"]).succeeds();
    assert_eq!(releases(&user), ["app@1", "free@1", "young@2"]);
}

#[test]
fn poetrys_lockfile_is_followed_and_watched_though_git_ignores_it() {
    let (user, index) = (User::sealing(crate::SEALCASK), FileServer::http());
    ["1", "2", "3"].iter().for_each(|version| publish(&index, "pinned", version, Some(30)));
    user.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['pinned']\n");
    user.write("main.py", PYTHON_PROBE);
    user.write(".gitignore", "poetry.lock");
    let pin = |version: &str| {
        user.write(
            "poetry.lock",
            format!("[[package]]\nname = 'pinned'\nversion = '{version}'\nfiles = [{{}}]\n[metadata]"),
        )
    };
    pin("1");
    sealcask(&user, &index, &["add", "path:.", "--name", "app"]).succeeds();
    user.sealcask(&["status"]).succeeds().never_shows("has changed");
    pin("2");
    user.sealcask(&["status"]).succeeds().prints("the source of app has changed");
    sealcask(&user, &index, &["update", "--yes"]).succeeds().prints("pypi:pinned 1 -> 2");
}
