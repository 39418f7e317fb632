//! `sealcask call`

use sealcask_testkit::Run;
use serde_json::json;

use crate::rig;

#[test]
fn it_prints_the_text_or_the_whole_result() {
    let user = rig::user();
    assert_eq!(user.sealcask(&["call", "moody", "echo", "{\n\"text\": \"héllo\"}"]).succeeds().stdout, "héllo\n");
    let outcome = user.command(["call", "moody", "count", "-", "--json"]).run_with_input(b"\xef\xbb\xbf{\"n\": 3}\r\n");
    assert_eq!(outcome.succeeds().json()["structuredContent"], json!({"n": 3}));
}

#[test]
fn each_failure_has_its_exit_code_and_its_cause() {
    let user = rig::user();
    let call = |args: &[&str]| user.command(["call", "moody"].iter().chain(args)).run();
    call(&["echo", "{text: 1}"]).exits(2).says("single quotes");
    call(&["echo", "[]"]).exits(2).says("not a JSON object");
    call(&["echo"]).exits(1).prints("\"text\" is a required property");
    call(&["ecko"]).exits(113).says("did you mean `echo`?");
    call(&["weather", "--allow-tool", "echo,cuont"])
        .exits(113)
        .says("denied by this host")
        .says("`cuont` matches no pinned tool");
    call(&["weather", "--", "fails"]).exits(1).says("cannot log in").says("exited with status 1");
}

#[test]
fn a_server_that_answers_a_notification_with_an_error_can_be_called() {
    rig::user().sealcask(&["call", "moody", "weather", "--", "answers-notifications"]).succeeds().prints("sunny");
}

#[test]
fn a_long_result_is_cut_with_a_note() {
    let arguments = json!({"text": "y".repeat(5000)}).to_string();
    let outcome = rig::user().sealcask(&["call", "moody", "echo", &arguments, "--max-result", "1KiB"]).succeeds();
    assert_eq!(
        outcome.prints("cut (truncated) to the host's budget of 1KiB").stdout.lines().next(),
        Some("y".repeat(1024).as_str())
    );
}
