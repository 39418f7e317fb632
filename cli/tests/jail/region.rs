//! The host's time zone and locale.

use std::fs;
use std::process::Command;

use sealcask_testkit::{McpSession, Run, User, sealed_python_probe, sealed_time, tool};
use serde_json::json;

use crate::rig::tests_run_as_root;

const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");

fn user_with(cask: &std::path::Path) -> User {
    let user = User::new(BINARY);
    fs::copy(cask, user.path("bundle.cask")).unwrap();
    user.trust_and_install(&user.path("bundle.cask"));
    user
}

/// sealcask on a host on which `script` has mounted things.
fn on_host_after(user: &User, script: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(tool("unshare"));
    command.arg("--mount").args((!tests_run_as_root()).then_some("--map-root-user"));
    command.args(["sh", "-c", &format!(r#"{script} && exec "$@""#), "sh", BINARY]).args(arguments);
    user.configure(&mut command).env_remove("TZ").env_remove("LC_ALL");
    command
}

#[test]
fn the_time_server_has_the_hosts_zone_and_keeps_its_tools() {
    let user = user_with(&sealed_time(BINARY).join("time.cask"));
    user.write("gateway.toml", "[servers.time]\nbundle = 'time'\n");
    // London is also an example in the descriptions.
    for (zone, arguments, prefix) in [
        ("Europe/Berlin", ["run", "time"], ""),
        ("Europe/London", ["run", "time"], ""),
        ("Asia/Tokyo", ["gateway", "gateway.toml"], "time__"),
    ] {
        let mut command = user.command(arguments);
        command.env("TZ", zone);
        let mut session = McpSession::start(command);
        session.initialize();
        let tools = session.request("tools/list", json!({})).to_string();
        assert!(tools.contains(&format!("Use '{zone}' as local")), "{tools}");
        let reply = session.call(&format!("{prefix}get_current_time"), json!({ "timezone": zone }));
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        session.finish().never_shows("withheld");
    }
}

#[test]
fn dates_are_in_the_hosts_zone_and_language() {
    let user = user_with(&sealed_python_probe(BINARY).join("probe.cask"));
    user.write("locales/.keep", "");
    user.write("etc/.keep", "");
    Command::new(tool("localedef"))
        .args(["-i", "de_DE", "-f", "UTF-8"])
        .arg(user.path("locales/de_DE.utf8"))
        .run()
        .succeeds();
    let code =
        "import locale, time; locale.setlocale(locale.LC_ALL, ''); print(time.strftime('%A %H %Z', time.localtime(0)))";
    let call = ["call", "probe", "run", &json!({ "code": code }).to_string()];
    for how in ["ln -sf", "cp --remove-destination"] {
        let script = format!(
            "{how} /usr/share/zoneinfo/Europe/Berlin etc/localtime && mount --bind locales /usr/lib/locale && mount --bind etc /etc"
        );
        let on_host = |arguments: &[&str]| on_host_after(&user, &script, arguments).env("LANG", "de_DE.UTF-8").run();
        on_host(&call).succeeds().prints("Donnerstag 01 CET");
        on_host(&[&call[..], &["--env", "TZ=UTC", "--env", "LANG=C.UTF-8"]].concat())
            .succeeds()
            .prints("Thursday 00 UTC");
    }
}
