//! What a resolver or a build step can reach.
#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;

use sealcask_jail::{Scratch, Step};
use sealcask_testkit::{Run, compile_c};
use serde_json::{Value, json};

const SPARE_ID: u32 = 61_234;

fn main() {
    sealcask_jail::run_helper_if_asked();
    let root = Scratch::new().unwrap();
    compile_c(include_str!("../../../cli/tests/jail/programs/probe.c"), &root.path().join("probe"));
    only_a_resolver_has_the_network_and_neither_has_the_hosts_sockets(&root);
    a_step_writes_only_to_its_work_folder_and_with_a_fixed_umask(&root);
    a_failing_program_is_an_output_and_a_missing_one_an_error(&root);
    if rustix::process::geteuid().is_root() {
        // By descriptor, since the build's folder may be closed to that user.
        let program = File::open("/proc/self/exe").unwrap();
        let mut again = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
        again.uid(SPARE_ID).gid(SPARE_ID).current_dir("/").run().succeeds();
    }
}

fn requests(attempts: &[&str]) -> String {
    attempts.iter().map(|words| format!("{}\n", json!({"id": 1, "words": words}))).collect()
}

fn answers(output: &[u8]) -> Vec<String> {
    let text = |reply: Value| reply["result"]["content"][0]["text"].as_str().unwrap().trim().to_owned();
    serde_json::Deserializer::from_slice(output).into_iter().map(|reply| text(reply.unwrap())).collect()
}

fn attempt(step: Step<'_>, attempts: &[&str]) -> Vec<String> {
    answers(&step.stdin(requests(attempts)).run().unwrap().stdout)
}

fn only_a_resolver_has_the_network_and_neither_has_the_hosts_sockets(root: &Scratch) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = root.path().to_str().unwrap();
    let _socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let attempts = [
        &format!("connect|{}", listener.local_addr().unwrap().port()),
        &format!("connect-unix|@{name}"),
        &*format!("list|{name}"),
    ];
    let outside = Command::new(root.path().join("probe")).run_with_input(requests(&attempts).as_bytes());
    assert_eq!(answers(outside.stdout.as_bytes()), ["ok", "ok", "ok probe"]);
    assert_eq!(attempt(Step::new(root, ["/probe"]), &attempts), ["ECONNREFUSED", "ECONNREFUSED", "ENOENT"]);
    assert_eq!(attempt(Step::new(root, ["/probe"]).with_network(), &attempts), ["ok", "EPERM", "ENOENT"]);
}

fn a_step_writes_only_to_its_work_folder_and_with_a_fixed_umask(root: &Scratch) {
    let work = Scratch::new().unwrap();
    let step = Step::new(root, ["/probe"]).writable("/work", &work).working_folder("/work");
    rustix::process::umask(0o077.into());
    let attempts = ["write|made|x|666", "run-copy|copy", "read|/etc/token", "write|/new|x"];
    assert_eq!(attempt(step.file("/etc/token", "secret"), &attempts), ["ok", "ok", "ok secret", "EROFS"]);
    assert_eq!(fs::metadata(work.path().join("made")).unwrap().mode() & 0o777, 0o644);
    assert_eq!(fs::read(root.path().join("etc/token")).unwrap(), b"");
}

fn a_failing_program_is_an_output_and_a_missing_one_an_error(root: &Scratch) {
    let output = Step::new(root, ["/probe"]).stdin(requests(&["exit|3"])).run().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(3), &b"the probe has started\n"[..]));
    assert!(Step::new(root, ["/missing"]).run().unwrap_err().to_string().contains("/missing"));
}
