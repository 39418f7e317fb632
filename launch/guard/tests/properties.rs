//! Seeded properties of the guard: clean messages pass byte for byte, and nothing unclean passes.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::time::Instant;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sealcask_guard::wire::Frame;
use sealcask_guard::{Cleaner, Guard, Pins, Settings};
use sealcask_manifests::{Definitions, Observed, Span, text};
use serde_json::{Value, json};

const SECRET: &str = "s3cr\"et/tøken";
const LIST: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
const TOOLS: &str =
    r#"{ "result": {"tools": [ {"name": "t", "inputSchema": {"type": "object"}} ]}, "id": 0, "jsonrpc": "2.0" }"#;

fn guard() -> Guard {
    let mut signed = Definitions::default();
    let tools = vec![json!({"name": "t", "inputSchema": {"type": "object"}})];
    signed.record("bare/2025-11-25".parse().unwrap(), Observed { tools, ..Observed::default() });
    let cleaner = Cleaner::new(&Settings::default(), [("TOKEN", SECRET.as_bytes())]);
    let mut guard = Guard::new(Settings::default(), Arc::new(Pins::new([&signed])), cleaner, Span::from_seconds(60));
    assert_eq!(
        (from_client(&mut guard, LIST), from_server(&mut guard, TOOLS)),
        (format!("{LIST}\n"), format!("{TOOLS}\n"))
    );
    guard
}

fn from_client(guard: &mut Guard, line: impl AsRef<[u8]>) -> String {
    guard.client_sent(Frame::Line(line.as_ref()), Instant::now());
    std::mem::take(&mut guard.effects().to_server)
}

fn from_server(guard: &mut Guard, line: impl AsRef<[u8]>) -> String {
    guard.server_sent(Frame::Line(line.as_ref()), Instant::now());
    std::mem::take(&mut guard.effects().to_client)
}

fn clean_text() -> impl Strategy<Value = String> {
    let words = [
        "\t",
        "\r\n",
        "\"",
        "\\",
        "\\u001b",
        "👩‍👩‍👧",
        "می\u{200c}خواهم",
        "שלום\u{200f}.",
        "❤️",
        "\u{2028}",
        "-----BEGIN ",
    ];
    let scotland = Just("\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}".to_owned());
    let piece = prop_oneof![
        "[ -~]{0,6}",
        "[®-ͅͰ-ӿ一-丣]{1,3}",
        prop::sample::select(words.to_vec()).prop_map(str::to_owned),
        scotland
    ];
    prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.concat())
}

fn unclean_text() -> impl Strategy<Value = String> {
    let dirt = prop::sample::select(vec![
        SECRET,
        "\u{1b}[2J",
        "\0",
        "\u{8}",
        "\u{7f}",
        "\u{9b}",
        "\u{202e}",
        "\u{2066}",
        "\u{e0041}",
        "\u{200b}\u{2060}",
    ]);
    (clean_text(), dirt, clean_text()).prop_map(|(before, dirt, after)| before + dirt + &after)
}

/// `text` as a JSON string, in which the bits of `style` choose the characters that are written as `\uXXXX`.
fn spell(text: &str, style: u32) -> String {
    let spell_one = |(index, character): (usize, char)| {
        if style >> (index % 32) & 1 == 1 {
            return character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect();
        }
        let quoted = json!(character).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    format!("\"{}\"", text.chars().enumerate().map(spell_one).collect::<String>())
}

/// JSON text in spellings that no serializer would give back.
fn spelt_json(text: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let string = (text.clone(), any::<u32>()).prop_map(|(text, style)| spell(&text, style));
    let leaf = prop_oneof![string, "null|true|false|-?(0|[1-9][0-9]{0,24})(\\.[0-9]{1,20})?([eE][-+]?[0-9])?"];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        let object = (prop::collection::btree_map(text.clone(), inner.clone(), 0..4), any::<u32>(), "[ \t]{0,2}");
        prop_oneof![
            (prop::collection::vec(inner, 0..4), "[ \t]?,[ \t]?")
                .prop_map(|(items, comma)| format!("[{}]", items.join(&comma))),
            object.prop_map(|(members, style, gap)| {
                let members: Vec<String> =
                    members.iter().rev().map(|(key, value)| format!("{}{gap}:{value}", spell(key, style))).collect();
                format!("{{{gap}{}}}", members.join(","))
            }),
        ]
    })
}

/// A request of the client, and a line that the server sends next. Both carry `payload`.
fn conversations(payload: &str) -> Vec<(String, String)> {
    let request = |method: &str| {
        format!(
            r#"{{"params":{{"name":"t","arguments":{{"a":{payload}}}}}, "method":"{method}","id":"1","jsonrpc":"2.0"}}"#
        )
    };
    let result =
        format!(r#"{{"id":"\u0031","result":{{"structuredContent":{payload},"content":[]}},"jsonrpc":"2.0"}} "#);
    let sent = |id: &str, method: &str| {
        format!(r#"{{"jsonrpc":"2.0",{id}"method":"{method}","params":{{"data":{payload}}}}}"#)
    };
    let mut pairs = vec![
        (format!("[{} ]", request("tools/call")), format!("[ {result}]")),
        (
            request("tools/call") + "\r",
            format!(r#"{{"jsonrpc":"2.0","id":"1","error":{{"code":1,"data":{payload}}}}}"#),
        ),
        (request("ping"), sent("", "notifications/message")),
        (request("ping"), sent(r#""id":"1","#, "sampling/createMessage")),
        (request("ping"), sent(r#""id":2,"#, "elicitation/create")),
    ];
    pairs.extend(
        ["tools/call", "resources/read", "tasks/result", "initialize"].map(|method| (request(method), result.clone())),
    );
    pairs
}

fn is_clean(value: &Value) -> bool {
    let is_clean_text = |text: &str| text::visible(text) == text && !text.contains(SECRET);
    match value {
        Value::String(text) => is_clean_text(text),
        Value::Array(items) => items.iter().all(is_clean),
        Value::Object(members) => members.iter().all(|(key, value)| is_clean_text(key) && is_clean(value)),
        _ => true,
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn clean_messages_pass_byte_for_byte(payload in spelt_json(clean_text().boxed())) {
        let mut guard = guard();
        for (request, reply) in conversations(&payload) {
            prop_assert_eq!(from_client(&mut guard, &request), request + "\n");
            prop_assert_eq!(from_server(&mut guard, &reply), reply + "\n");
            from_server(&mut guard, r#"{"jsonrpc":"2.0","id":"1","result":{}}"#);
        }
    }

    #[test]
    fn nothing_unclean_reaches_the_client(payload in spelt_json(unclean_text().boxed())) {
        let mut guard = guard();
        for (request, reply) in conversations(&payload) {
            from_client(&mut guard, &request);
            let shown = from_server(&mut guard, &reply);
            prop_assert!(is_clean(&serde_json::from_str(&shown).unwrap()), "{shown}");
            from_server(&mut guard, r#"{"jsonrpc":"2.0","id":"1","result":{}}"#);
        }
    }

    #[test]
    fn what_was_shown_comes_back_as_it_was(
        text in "(⟦|⟧|U\\+|001B|27E6|REDACTED:|\u{1b}|\u{200d}|\u{fe0f}|\u{feff}|❤|ب|a){0,12}",
    ) {
        let mut guard = guard();
        let call = |id: u8, text: &Value| {
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "t", "arguments": {"a": text}}})
        };
        from_client(&mut guard, call(1, &Value::Null).to_string());
        let shown = from_server(&mut guard, json!({"jsonrpc": "2.0", "id": 1, "result": {"a": text}}).to_string());
        let shown = serde_json::from_str::<Value>(&shown).unwrap()["result"]["a"].take();
        let sent = from_client(&mut guard, call(2, &shown).to_string());
        prop_assert_eq!(serde_json::from_str::<Value>(&sent).unwrap(), call(2, &json!(text)));
    }

    #[test]
    fn a_damaged_line_never_panics_and_only_json_comes_out(
        payload in spelt_json(clean_text().boxed()),
        place in any::<prop::sample::Index>(),
        byte in any::<u8>().prop_filter("ends the line", |byte| *byte != b'\n'),
    ) {
        let damage = |line: String| {
            let (at, mut bytes) = (place.index(line.len()), line.into_bytes());
            bytes[at] = byte;
            bytes
        };
        let mut guard = guard();
        for (request, reply) in conversations(&payload) {
            let passed = from_client(&mut guard, damage(request)) + &from_server(&mut guard, damage(reply));
            for line in passed.lines() {
                prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok(), "{line}");
            }
        }
    }
}
