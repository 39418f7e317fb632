//! Secrets from a command and from a real keyring.

use sealcask_testkit::{Keyring, Run, tool};

use crate::callers::{Caller, with_node_caller};

#[test]
fn a_secret_comes_from_the_keyring() {
    with_node_caller(|user| {
        let keyring = Keyring::start();
        let secret = |words: &str, input: &[u8]| {
            user.command(format!("secret {words}").split(' ')).envs([keyring.variable()]).run_with_input(input)
        };
        secret("set TOKEN", b"an older value").succeeds();
        secret("set TOKEN", "\u{feff}the välue\r\n".as_bytes()).succeeds().never_shows("välue");
        secret("set work/api", b"another value").succeeds();
        secret("set TOKEN hunter2", b"").exits(2).never_shows("hunter2");
        secret("set TOKEN=hunter2", b"").exits(2).never_shows("hunter2");
        secret("set EMPTY", b"\n").exits(114);
        assert_eq!(secret("list", b"").succeeds().stdout, "TOKEN\nwork/api\n");

        let grants = "--secret-env TOKEN=keyring: --secret-env API --secret-arg 1 -- keyring:work/api";
        let mut caller = Caller::start(user, grants, &[keyring.variable(), ("API", "keyring:work/api")]);
        let given = caller
            .code("return [process.env.TOKEN, process.env.API, process.argv[2], process.env.DBUS_SESSION_BUS_ADDRESS]");
        assert_eq!(given, "the välue,another value,another value,");

        secret("remove TOKEN", b"").succeeds();
        secret("remove TOKEN", b"").exits(1).says("has no secret `TOKEN`");
        let run = || user.command(["run", "caller", "--secret-env", "TOKEN=keyring:TOKEN"]);
        run().envs([keyring.variable()]).run().exits(1).says("sealcask secret set TOKEN");
        let gone = keyring.variable().1.to_owned();
        drop(keyring);
        run().env("DBUS_SESSION_BUS_ADDRESS", gone).run().exits(1).says("cannot reach the desktop's keyring");
    });
}

#[test]
fn a_secret_comes_from_a_command_that_the_server_cannot_change() {
    with_node_caller(|user| {
        let script = user.write("scripts/read.sh", "echo \"value of $1\"");
        let from_script = format!("TOKEN=cmd:{} {} '$HOME; x'", tool("sh").display(), script.display());
        let call = |grant: &str, more: &[&str]| {
            let code = r#"{"text": "return process.env.TOKEN == 'value of $HOME; x'"}"#;
            user.sealcask(&[&["call", "caller", "run", code, "--secret-env", grant], more].concat())
        };
        call(&from_script, &[]).succeeds().prints("true");
        call(&from_script, &["--write", "scripts"]).exits(113).says("which the server may change");
        for (command, problem) in
            [("false", "failed"), ("true", "printed nothing"), ("yes", "limit of 1"), ("./x", "not found")]
        {
            call(&format!("TOKEN=cmd:{command}"), &[]).exits(1).says("cannot read the secret `TOKEN`").says(problem);
        }
    });
}
