//! Programs that a server tries to start.

use crate::desk::{Desk, assert_has, code};

const SPAWN: &str = "require('child_process').spawnSync";

#[test]
fn a_program_that_cannot_start_is_named_even_if_the_call_succeeds() {
    let desk = Desk::new();
    for flags in [&[][..], &["--project", "read"]] {
        let mut session = desk.connect(flags);
        for (words, note) in [
            ("'pandoc'", "tried to start `pandoc`, which its bundle lacks"),
            ("'/usr/bin/node'", "tried to start `node`"),
            ("'ls -l', {shell: true}", "tried to start a shell"),
            ("`${__dirname}/chore.sh`", "tried to start a shell"),
            ("'xdg-open', ['https://a.test']", "asks you to open a page of a.test"),
        ] {
            assert_has(&code(&mut session, &format!("{SPAWN}({words}), 'done'")), &["\"done\"", note]);
        }
        let own = format!("fs.writeFileSync('/tmp/own', '', {{mode: 0o755}}), {SPAWN}('/tmp/own').error.code");
        assert_has(&code(&mut session, &own), &["EACCES", "/tmp/own cannot be started"]);
    }
}

#[test]
fn a_search_of_the_path_and_a_look_at_the_machine_leave_no_note() {
    let desk = Desk::new();
    let mut session = desk.connect(&[]);
    let longer_path = "{env: {PATH: '/usr/local/bin:' + process.env.PATH}}";
    assert_eq!(code(&mut session, &format!("{SPAWN}('node', ['-e', ''], {longer_path}).status")), "0");
    let own_path = "{env: {PATH: '/usr/local/bin:/tmp'}}";
    code(&mut session, "fs.symlinkSync(process.execPath, '/tmp/helper')");
    assert_eq!(code(&mut session, &format!("{SPAWN}('helper', ['-e', ''], {own_path}).status")), "0");
    assert_eq!(code(&mut session, &format!("{SPAWN}('uname', ['-p']).status")), "null");
    assert_eq!(code(&mut session, &format!("{SPAWN}('ldd --version', {{shell: true}}).status")), "null");
}
