//! A registry's unwelcome answer, as an error that says what to do.

use std::time::Duration;

use reqwest::blocking::Response;
use reqwest::header::RETRY_AFTER;
use sealcask_manifests::Error;
use serde_json::Value;

use crate::http::{read_body, shown};
use crate::login::Login;
use crate::retry::Failure;

const MAX_BODY_BYTES: u64 = 64 << 10;
const MAX_SHOWN_CHARACTERS: usize = 300;

pub(crate) fn of(response: Response, login: &Login) -> Failure {
    let status = response.status();
    let pause = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let mut error = Error::other(format!("the registry answered {status}")).with("address", shown(response.url()));
    if let Some(message) = message_in(response) {
        error = error.with("it says", login.redact(&message).chars().take(MAX_SHOWN_CHARACTERS).collect::<String>());
    }
    match status.as_u16() {
        408 | 429 | 500 | 502..=504 => Failure::Passing { error, pause: pause.map(Duration::from_secs) },
        401 | 403 => error.help(login.advice()).into(),
        _ => error.into(),
    }
}

fn message_in(response: Response) -> Option<String> {
    let body: Value = serde_json::from_slice(&read_body(response, MAX_BODY_BYTES, "an error").ok()?).ok()?;
    let first = &body["errors"][0];
    Some(format!("{} {}", first["code"].as_str()?, first["message"].as_str().unwrap_or_default()))
}
