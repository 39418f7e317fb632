//! What `add` trusts, and what it does not.

use std::fs;

use sealcask_testkit::{Run, User, compile_c};

use crate::support::{BINARY, sh, small, stored_files};
use crate::system_policy::on_host;

const SERVER: &str = r#"
#include <stdio.h>
#include <string.h>
int main(void) {
    char line[65536], id[64];
    while (fgets(line, sizeof line, stdin)) {
        char *found = strstr(line, "\"id\":");
        if (!found || sscanf(found + 5, "%63[^,}]", id) != 1) continue;
        const char *answer = strstr(line, "\"initialize\"")
            ? "\"result\":{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},\"serverInfo\":{\"name\":\"s\",\"version\":\"1\"}}"
            : strstr(line, "tools/list") ? "\"result\":{\"tools\":[]}" : "\"error\":{\"code\":-32601,\"message\":\"no\"}";
        printf("{\"jsonrpc\":\"2.0\",\"id\":%s,%s}\n", id, answer);
        fflush(stdout);
    }
}
"#;

#[test]
fn the_users_own_key_is_trusted_for_what_it_sealed_and_nothing_else() {
    let user = User::sealing(BINARY);
    compile_c(SERVER, &user.path("server"));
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
