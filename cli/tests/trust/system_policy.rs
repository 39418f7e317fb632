//! The system's policy, with a scratch folder mounted as `/etc`.

use sealcask_testkit::{Outcome, User};

use crate::support::{publish, sh, small, stranger, user, with_own_mounts};

const POLICY: &str = "--policy etc/sealcask/policy.toml";

/// Runs sealcask on a host whose `/etc` is the user's folder `etc`.
pub(crate) fn on_host(user: &User, line: &str) -> Outcome {
    with_own_mounts(user, &format!(r#"mount --bind etc /etc; exec "$0" {line}"#))
}

#[test]
fn the_systems_policy_is_enough_alone_and_a_users_can_only_narrow_it() {
    let user = stranger();
    publish(&user, &small("fleet"), "fleet.cask");
    small("mine").write(&user.path("mine.cask"));
    sh(&user, "sign mine.cask --key second.key").succeeds();
    sh(&user, &format!("trust add first.pub {POLICY}")).succeeds();
    on_host(&user, "install fleet.cask").succeeds();

    on_host(&user, "trust add second.pub").succeeds().says("as well as the system's policy");
    on_host(&user, "install mine.cask").exits(111).says("/etc/sealcask/policy.toml");
    on_host(&user, "verify fleet").exits(111).says("config/policy.toml");
    on_host(&user, "trust add first.pub").succeeds();
    on_host(&user, "verify fleet").succeeds();
    sh(&user, &format!("trust revoke generic:fleet {POLICY}")).succeeds();
    on_host(&user, "verify fleet").exits(113);
}

#[test]
fn a_user_who_only_revokes_keeps_the_systems_signers() {
    let user = stranger();
    publish(&user, &small("fleet"), "fleet.cask");
    sh(&user, "sign fleet.cask --key second.key").succeeds();
    for key in ["first", "second"] {
        sh(&user, &format!("trust add {key}.pub {POLICY}")).succeeds();
    }
    on_host(&user, "install fleet.cask").succeeds();
    for what in ["npm:axios", "first.pub"] {
        on_host(&user, &format!("trust revoke {what}")).succeeds().never_shows("warning");
        on_host(&user, "verify fleet").succeeds();
    }
    // Each policy alone would leave one signer.
    sh(&user, &format!("trust revoke second.pub {POLICY}")).succeeds();
    on_host(&user, "verify fleet").exits(113).says("revoked key");
}

#[test]
fn a_system_policy_that_cannot_be_read_stops_everything() {
    let user = user();
    publish(&user, &small("a"), "a.cask");
    user.write("etc/sealcask/policy.toml/a-folder", "");
    on_host(&user, "verify a.cask").exits(1).says("/etc/sealcask/policy.toml");
}

#[test]
fn home_does_not_move_the_systems_ceiling() {
    let user = stranger();
    user.write("etc/passwd", "root:x:0:0::/true-home:/bin/sh\n");
    user.write("etc/sealcask/policy.toml", "version = 1\n[ceiling]\nwrite = ['~/work']");
    with_own_mounts(&user, r#"mount --bind etc /etc; HOME=/ "$0" trust list"#).succeeds().prints("/true-home/work");
}
