//! A registry's unwelcome answer, as an error that says what to do.

use reqwest::blocking::Response;
use sealcask_http::AttemptError;
use sealcask_manifests::Error;
use serde_json::Value;

use crate::http::{read_body, shown};
use crate::login::Login;

const MAX_BODY_BYTES: u64 = 64 << 10;
const MAX_SHOWN_CHARACTERS: usize = 300;

pub(crate) fn of(response: Response, login: &Login) -> AttemptError {
    let (status, headers) = (response.status(), response.headers().clone());
    let mut error = Error::other(format!("the registry answered {status}")).with("address", shown(response.url()));
    if let Some(message) = message_in(response) {
        error = error.with("it says", login.redact(&message).chars().take(MAX_SHOWN_CHARACTERS).collect::<String>());
    }
    match status.as_u16() {
        401 | 403 => error.help(login.advice()).into(),
        _ => AttemptError::of_answer(error, status, &headers),
    }
}

fn message_in(response: Response) -> Option<String> {
    let body: Value = serde_json::from_slice(&read_body(response, MAX_BODY_BYTES, "an error").ok()?).ok()?;
    let first = &body["errors"][0];
    Some(format!("{} {}", first["code"].as_str()?, first["message"].as_str().unwrap_or_default()))
}
