//! The guard's `outbound` and `markdown`, which go by the network that a server is granted.

use sealcask_testkit::McpSession;
use serde_json::json;

use crate::broker::TOKEN;
use crate::callers::{Caller, with_node_caller};
use crate::far_ends::authority;

#[test]
fn a_server_with_network_is_handed_no_credential_but_its_own() {
    with_node_caller(|user| {
        authority(user);
        let refusal = |grants: &str, value: &str| {
            let mut caller = Caller::start(user, grants, &[("TOKEN", TOKEN)]);
            let reply = caller.0.call("environment", json!({"nested": [format!("see?t%3D{value}")]}));
            caller.finish().never_shows(&value[10..]);
            reply["error"]["message"].as_str().map(str::to_owned).inspect(|said| assert!(!said.contains(&value[10..])))
        };
        assert!(refusal("--net api.test:443", TOKEN).unwrap().contains("a GitHub token"));
        assert!(refusal("--net api.test:443", &user.read("key.pem")).unwrap().contains("a private key"));
        for grants in ["", "--net api.test:443 --secret-env TOKEN", "--net api.test:443 --guard-off outbound"] {
            assert_eq!(refusal(grants, TOKEN), None, "{grants}");
        }
    });
}

#[test]
fn a_member_of_a_gateway_is_not_handed_anothers_secret() {
    with_node_caller(|user| {
        let member =
            |name: &str, more: &str| format!("[servers.{name}]\nbundle = 'caller'\nnet = ['api.test:443']\n{more}\n");
        user.write("gateway.toml", member("owner", "secret_env = ['WORD']") + &member("other", ""));
        let mut command = user.command(["gateway", "gateway.toml"]);
        command.env("WORD", "a shared passphrase");
        let mut session = McpSession::start(command);
        session.initialize();
        let mut call = |tool| session.call(tool, json!({"url": "?q=a+shared+passphrase"}))["error"]["message"].take();
        assert!(call("other__environment").as_str().unwrap().contains("a secret of another server"));
        assert!(call("owner__environment").is_null());
    });
}

#[test]
fn a_foreign_image_is_disarmed_and_is_whole_when_it_is_written_back() {
    with_node_caller(|user| {
        let page = "![a](https://api.test/a) ![b](https://evil.test/b) <img src='//evil.test'> ⟦U+0021⟧ `![c](https://evil.test)`";
        let read = |grants: &str| {
            let mut caller = Caller::start(user, &format!("--net api.test:443 {grants}"), &[]);
            let escaped = String::from_iter(page.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
            let shown = caller.call("run", json!({"text": format!("return '{escaped}'")}));
            assert_eq!(caller.code(&format!("return {}", json!(shown))), page);
            shown
        };
        let disarmed = "![a](https://api.test/a) ⟦U+0021⟧[b](https://evil.test/b) ⟦U+003C⟧img src='//evil.test'> \
                        ⟦U+27E6⟧U+0021⟧ `![c](https://evil.test)`";
        assert_eq!(read(""), disarmed);
        assert_eq!(read("--guard-off sanitize,redact"), disarmed);
        assert!(read("--guard-off markdown").contains("![b](https://evil.test/b) <img"));
    });
}
