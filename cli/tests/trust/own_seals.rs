//! What `add` trusts, and what it does not.

use std::fs;

use sealcask_testkit::{Run, User};

use crate::support::{BINARY, keeper_program, sh, small, stored_files};
use crate::system_policy::on_host;

#[test]
fn the_users_own_key_is_trusted_for_what_it_sealed_and_nothing_else() {
    let user = User::sealing(BINARY);
    fs::copy(keeper_program(), user.path("server")).unwrap();
    sh(&user, "add binary:server --name mine").succeeds();
    sh(&user, "run mine").succeeds();

    let own_key = user.sealcask_home().join("config/own.key");
    small("mine").write(&user.path("other.cask"));
    user.command(["sign", "other.cask", "--key"]).arg(own_key).env_remove("SEALCASK_PASSWORD").run().succeeds();
    sh(&user, "verify other.cask").exits(111);

    user.write("etc/sealcask/policy.toml", "version = 1");
    on_host(&user, "verify mine").exits(113).says("allow_local_keys");
    on_host(&user, "add binary:server --name more").exits(113);
    user.write("etc/sealcask/policy.toml", "version = 1\nallow_local_keys = true");
    on_host(&user, "verify mine").succeeds();

    stored_files(&user).iter().for_each(|file| fs::write(file, "damaged").unwrap());
    sh(&user, "run mine").exits(112);
    sh(&user, "add binary:server --name mine").succeeds();
    sh(&user, "verify mine").succeeds();

    fs::remove_file(user.sealcask_home().join("config/policy.toml")).unwrap();
    sh(&user, "run mine").exits(111);
}
