//! The user's own npm settings and umask.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use sealcask_testkit::{NpmPackage, NpmRegistry, Run, tool};
use serde_json::json;

use crate::support::{BINARY, app_packages, lock_in, user, user_of, write_spec};

fn days_ago(days: i64) -> String {
    (Timestamp::now() - SignedDuration::from_hours(24 * days)).to_string()
}

#[test]
fn the_users_release_age_holds_except_for_what_they_exempt() {
    let releases = [("1.0.0", 30), ("1.1.0", 5), ("1.2.0", 0)].into_iter().flat_map(|(version, age)| {
        let server = NpmPackage::server("server", version, json!({"dependencies": {"@own/a": "1", "b": "1"}}), "");
        let others = ["@own/a", "b"].map(|name| NpmPackage::new(name, version, json!({})));
        others.into_iter().chain([server]).map(move |package| package.published(&days_ago(age)))
    });
    let (user, registry) = user_of(releases, "min_release_age = '0'");
    let versions = |settings: &str| {
        user.write(".npmrc", registry.npmrc() + settings);
        user.sealcask(&["lock", "--update"]).succeeds();
        Vec::from_iter(app_packages(&lock_in(&user.path(""))).into_values().map(|it| it.purl.version.clone()))
    };
    assert_eq!(versions("min-release-age=7\nmin-release-age-exclude[]=@own/*"), ["1.2.0", "1.0.0", "1.0.0"]);
    write_spec(&user, "");
    assert_eq!(versions("min-release-age=1\nmin-release-age-exclude=server"), ["1.1.0", "1.1.0", "1.2.0"]);

    let too_young = user.command(["lock", "--update"]).env("npm_config_min_release_age", "60").run();
    too_young.exits(1).says("`min-release-age` in your npm settings");
}

#[test]
fn the_global_file_is_where_the_installed_npm_says_and_a_token_follows_its_tarballs() {
    let elsewhere = json!({"dist": {"tarball": "/files/server.tgz"}});
    let unique = format!("// {:?}", Timestamp::now());
    let server = NpmPackage::server("@own/server", "1.0.0", json!({}), &unique).listed_with(elsewhere);
    let (user, registry) = (user(), NpmRegistry::serving([server]).below("/npm"));
    user.write("sealcask.toml", "name = 'server'\nsource = 'npm:@own/server'");
    // As Debian lays npm out.
    let global = user.write("etc/npmrc", registry.npmrc().replace("registry=", "@own:registry="));
    user.write("share/npm/npmrc", format!("globalconfig={}\nprefix=/usr/local", global.display()));
    symlink(user.write("share/npm/bin/npm-cli.js", ""), user.path("npm")).unwrap();
    let mut lock = user.command(["lock"]);
    lock.env("PATH", user.path("")).env_remove("npm_config_globalconfig").env_remove("NPM_CONFIG_GLOBALCONFIG");
    lock.run().succeeds().never_shows(NpmRegistry::TOKEN);
}

#[test]
fn a_umask_that_denies_the_owner_does_not_stop_add_and_still_denies_others() {
    let (user, _registry) = user_of([NpmPackage::server("server", "1.0.0", json!({}), "")], "");
    let mut add = Command::new(tool("sh"));
    add.args(["-c", "umask 177 && \"$0\" add npm:server && \"$0\" call server echo", BINARY]);
    user.configure(&mut add).run().succeeds();
    let mode = |path: &str| user.sealcask_home().join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("store"), mode("config/specs/server/sealcask.lock")), (0o700, 0o600));
}
