//! The messages that sealcask itself sends.

use std::fmt::Display;

use serde_json::{Value, json};

use super::tokens::quote;
use super::{Id, Object, elements};

/// The code of an error. Ours lie outside the range that JSON-RPC and MCP reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    ParseError = -32700,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    InvalidRequest = -32600,
    HeaderMismatch = -32020,
    MissingCapability = -32021,
    UnsupportedRevision = -32022,
    Refused = -31001,
    TimedOut = -31002,
    /// A message is ambiguous, or past a limit.
    Malformed = -31003,
    /// The other side is gone, or could not be started.
    Unavailable = -31004,
}

/// `params` is JSON text.
pub fn request(id: &Id, method: &str, params: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{},"params":{params}}}"#, quote(method))
}

/// `params` is JSON text.
pub fn notification(method: &str, params: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":{},"params":{params}}}"#, quote(method))
}

/// `result` is JSON text.
pub fn result(id: &Id, result: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

pub fn error(id: Option<&Id>, code: Code, reason: impl Display) -> String {
    let id = id.map_or_else(|| "null".to_owned(), Id::to_string);
    let error = json!({"code": code as i32, "message": format!("sealcask: {reason}")});
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

pub fn error_with(id: &Id, code: Code, reason: &str, data: &Value) -> String {
    let error = json!({"code": code as i32, "message": format!("sealcask: {reason}"), "data": data});
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

/// A content block that speaks for sealcask.
pub(crate) fn note(text: impl Display) -> String {
    json!({"type": "text", "text": format!("sealcask: {text}")}).to_string()
}

/// A tool's `result` with a last block that speaks for sealcask.
pub fn with_note(result: Object<'_>, text: impl Display) -> String {
    let note = note(text);
    let mut blocks = result.get("content").and_then(elements).unwrap_or_default();
    blocks.push(&note);
    result.with("content", &array(&blocks)).to_string()
}

/// A reply's `error` with a remark of sealcask's in its message.
pub fn with_remark(error: Object<'_>, text: impl Display) -> String {
    let message = quote(&format!("{} (sealcask: {text})", error.string("message").unwrap_or_default()));
    error.with("message", &message).to_string()
}

/// The result of a call that failed in a way that the model can act on. Every revision accepts it.
pub(crate) fn tool_error(reason: impl Display) -> String {
    format!(r#"{{"content":[{}],"isError":true,"resultType":"complete"}}"#, note(reason))
}

pub fn array<T: AsRef<str>>(elements: &[T]) -> String {
    format!("[{}]", elements.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(","))
}
