//! A model reads a file through the real server-filesystem, changes a line and writes the file back.

use sealcask_testkit::{McpSession, User, sealed_filesystem};
use serde_json::json;

use crate::rig::{BINARY, error, records, text};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nbm90IGEga2V5IGF0IGFsbCwganVzdCBzb21lIHRleHQgZm9yIGEgdGVzdA==\n-----END PRIVATE KEY-----\n";
const HIDDEN: &str = "\u{feff}port = 1\r\n\u{1b}[1m \u{200b}\u{200b} \u{202e}\n";
const LOOK_ALIKES: &str = "\\u{1b} [REDACTED:PRIVATE KEY] ⟦x⟧\n⟦U+001B⟧ ⟦REDACTED:PRIVATE KEY⟧ ⟦U+27E6⟧U+001B⟧\n";

#[test]
fn a_file_that_is_written_back_is_whole_or_untouched() {
    let (user, sealed) = (User::new(BINARY), sealed_filesystem(BINARY));
    user.sealcask(&["trust", "add", sealed.join("key.pub").to_str().unwrap()]).succeeds();
    let (plain, with_key) = (format!("{HIDDEN}{LOOK_ALIKES}"), format!("port = 1\n\u{1b}\n{KEY}"));
    let paths = [user.write("notes/plain", &plain), user.write("notes/with-key", &with_key)];
    let [bundle, notes] = [sealed.join("files.cask"), user.path("notes")].map(|path| path.display().to_string());
    let mut session = McpSession::start(user.command(["run", &bundle, "--write", &notes, "--", &notes]));
    session.initialize();
    let [(shown, _), (_, refused)] = paths.each_ref().map(|path| {
        let shown = text(&session.call("read_text_file", json!({"path": path}))).to_owned();
        let reply = session.call("write_file", json!({"path": path, "content": shown.replace("port = 1", "port = 2")}));
        (shown, reply)
    });
    assert!(shown.contains("⟦U+001B⟧[1m ⟦U+200B⟧⟦U+200B⟧ ⟦U+202E⟧\n\\u{1b} [REDACTED:PRIVATE KEY] ⟦x⟧\n"), "{shown}");
    assert_eq!(user.read("notes/plain"), plain.replace("port = 1", "port = 2"));
    assert!(error(&refused).contains("marker of a redacted secret"), "{refused}");
    assert_eq!(user.read("notes/with-key"), with_key);

    let edits = json!([{"oldText": "1\n⟦U+001B⟧", "newText": "2\n⟦U+001B⟧"}]);
    assert!(!session.call("edit_file", json!({"path": paths[1], "edits": edits})).to_string().contains("bm90IGEg"));
    assert_eq!(user.read("notes/with-key"), with_key.replace("port = 1", "port = 2"));

    session.finish().succeeds();
    let altered = &records(&user, "alteration")[1];
    assert_eq!((&altered["subject"], &altered["secrets"]), (&json!("read_text_file"), &json!(["PRIVATE KEY"])));
    user.sealcask(&["audit", "verify"]).succeeds();
}
