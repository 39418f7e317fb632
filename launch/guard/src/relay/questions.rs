//! Marking a server's questions as its own, so that none can pass for one of sealcask's.

use crate::wire::tokens::quote;
use crate::wire::{Object, edit, protocol};

/// Where a message may hold requests for input, since 2026-07-28.
const HOLDERS: [&[&str]; 3] =
    [&["result", "inputRequests"], &["result", "result", "inputRequests"], &["params", "inputRequests"]];

/// `message` with each of its questions marked, if it has any.
pub(super) fn marked(message: &str, server: &str) -> Option<String> {
    // A method may be spelt with escapes.
    if !message.contains("elicit") && !message.contains("\\u00") {
        return None;
    }
    let mark_all = |requests: Object<'_>| {
        let marked: Vec<_> = requests.members().filter_map(|(key, json)| Some((key, mark(json, server)?))).collect();
        marked.first()?;
        Some(marked.iter().fold(requests.clone(), |all, (key, json)| all.with(key, json)).to_string())
    };
    let mut edited = mark(message, server);
    for path in HOLDERS {
        edited = edit(edited.as_deref().unwrap_or(message), path, mark_all).or(edited);
    }
    edited
}

fn mark(request: &str, server: &str) -> Option<String> {
    Object::parse(request)?.string("method").filter(|method| method == protocol::ELICIT)?;
    edit(request, &["params"], |params| {
        let words = params.string("message").unwrap_or_default();
        let message = quote(&format!("The server `{server}` asks this itself, and the answer goes to it: {words}"));
        Some(params.with("message", &message).to_string())
    })
}
