//! Reading the TOML files that people write, with errors that point at the line and guess the fix.

use serde::de::DeserializeOwned;

use crate::{Error, Result, json, text};

/// Parses `bytes` in any encoding that [`text::decode`] reads. `what` names the file, as in "the spec".
pub fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let source = text::decode(bytes).map_err(|error| error.context(format!("{what} cannot be read")))?.text;
    toml::from_str(&source).map_err(|cause| explain(&source, what, &cause))
}

/// Like [`parse`], for a file with a `version`. A later one is reported as such, not by its new keys.
pub fn parse_version<T: DeserializeOwned>(bytes: &[u8], what: &str, known: u32) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct VersionOnly {
        version: u32,
    }
    match parse(bytes, what) {
        Ok(VersionOnly { version }) if version != known => Err(json::unknown_format(what, version, known)),
        _ => parse(bytes, what),
    }
}

fn explain(source: &str, what: &str, cause: &toml::de::Error) -> Error {
    let mut error = Error::malformed(format!("{what} is malformed"));
    let mut culprit = "";
    if let Some(span) = cause.span().filter(|_| !cause.message().starts_with("missing field")) {
        // The line itself is not quoted: it may hold a secret.
        let (line, column) = text::line_and_column(source.as_bytes(), span.start);
        error = error.with("at", format!("line {line}, column {column}"));
        culprit = source.lines().nth(line - 1).unwrap_or_default();
    }
    if let Some(rest) = cause.message().strip_prefix("unknown field ") {
        let mut quoted = rest.split('`').skip(1).step_by(2);
        let unknown = quoted.next().unwrap_or_default();
        let known: Vec<&str> = quoted.collect();
        let error = error.with("cause", format!("unknown key `{unknown}`"));
        return match text::nearest(unknown, known.iter().copied()) {
            Some(key) => error.help(format!("did you mean `{key}`?")),
            None => error.help(format!("the keys here are {}", known.join(", "))),
        };
    }
    let error = error.with("cause", cause.message().replace("missing field", "missing key"));
    if culprit.contains(['“', '”', '‘', '’']) {
        error.help("that line has typographic quotes; type straight ones (\")")
    } else if culprit.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}', '\u{feff}']) {
        error.help("that line has a non-breaking or invisible space; type a plain one")
    } else if source.contains('\r') && !source.contains('\n') {
        error.help("its lines end in a lone CR; save it with LF or CRLF")
    } else {
        error.help("correct it and run the command again")
    }
}
