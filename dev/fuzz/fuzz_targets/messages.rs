//! Whatever the two sides say, each hears only strict JSON, and no call to an unpinned tool reaches the server.
#![no_main]

use std::sync::Arc;
use std::time::Instant;

use sealcask_guard::wire::{Frame, Framer, to_value};
use sealcask_guard::{Cleaner, Guard, Pins, Settings};
use sealcask_manifests::{Definitions, Observed, Span, json, text};
use serde_json::value::RawValue;
use serde_json::{Value, json};

fn guard() -> Guard {
    let tool = json!({"name": "t", "inputSchema": {"type": "object", "properties": {"a": {"type": "string"}}}});
    let mut definitions = Definitions::default();
    definitions.record("bare/2025-11-25".parse().unwrap(), Observed { tools: vec![tool], ..Observed::default() });
    let cleaner = Cleaner::new(&Settings::default(), [("KEY", &b"hunter2hunter2"[..])]);
    Guard::new(Settings::default(), Arc::new(Pins::new([&definitions])), cleaner, Span::from_seconds(1))
}

fn messages(lines: &str) -> impl Iterator<Item = Value> {
    // A lone surrogate or a number past a float's range is JSON too, though no strict reader builds a tree of it.
    let checked = lines.split_terminator('\n').inspect(|line| match serde_json::from_str::<Value>(line) {
        Ok(_) => json::check(line.as_bytes(), "it").unwrap(),
        Err(_) => assert!(serde_json::from_str::<&RawValue>(line).is_ok(), "{line}"),
    });
    checked.filter_map(to_value).flat_map(|value| match value {
        Value::Array(batch) => batch,
        single => vec![single],
    })
}

// A line that starts with `>` is the client's, `!` stands for one past the limit, and any other is the server's.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut guard, mut framer, now) = (guard(), Framer::default(), Instant::now());
    for chunk in bytes.chunks(61) {
        framer.push(chunk, |frame| match frame {
            Frame::Line([b'>', line @ ..]) => guard.client_sent(Frame::Line(line), now),
            Frame::Line(b"!") => guard.server_sent(Frame::TooLong, now),
            other => guard.server_sent(other, now),
        });
    }
    guard.server_left("it ended", now);
    let effects = guard.effects();
    assert!(messages(&effects.to_client).all(|message| message.is_object()));
    let mut calls = messages(&effects.to_server).filter(|message| message["method"] == "tools/call");
    assert!(calls.all(|call| call["params"]["name"] == "t"));
    assert_eq!(text::visible(&effects.log), effects.log);
});
