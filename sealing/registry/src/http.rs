//! One HTTP exchange with a registry, and where it may be in plain text.

use std::io::{self, Read};
use std::thread;
use std::time::Duration;

use reqwest::blocking::{Body, Client, ClientBuilder, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName};
use reqwest::{Method, StatusCode};
use sealcask_http::{
    Attempt, AttemptError, MAX_SILENCE, causes, client_builder, follow_redirects, is_bad_certificate, location,
};
use sealcask_manifests::{ByteSize, Error, IoContext, Result};
use url::{Host, Url};

/// An upload has one deadline for all of it, which assumes this speed.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 16 << 10;

pub(crate) type Open<'a> = &'a (dyn Fn() -> Result<Box<dyn Read + Send + 'a>> + Sync);

enum Payload<'a> {
    None,
    Bytes(&'a [u8]),
    SecretForm(String),
    Stream { size: u64, open: Open<'a> },
}

pub(crate) struct Request<'a> {
    method: Method,
    pub(crate) url: Url,
    headers: Vec<(HeaderName, String)>,
    payload: Payload<'a>,
    stays_at_see_other: bool,
}

impl<'a> Request<'a> {
    pub(crate) fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), payload: Payload::None, stays_at_see_other: false }
    }

    /// A 303 that leads to another host is then the answer itself.
    pub(crate) fn staying_at_see_other(self) -> Self {
        Self { stays_at_see_other: true, ..self }
    }

    pub(crate) fn header(mut self, name: HeaderName, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub(crate) fn bytes(self, media_type: &str, bytes: &'a [u8]) -> Self {
        Self { payload: Payload::Bytes(bytes), ..self }.header(CONTENT_TYPE, media_type)
    }

    pub(crate) fn secret_form(self, form: String) -> Self {
        Self { payload: Payload::SecretForm(form), ..self }.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
    }

    pub(crate) fn stream(self, size: u64, open: Open<'a>) -> Self {
        Self { payload: Payload::Stream { size, open }, ..self }.header(CONTENT_TYPE, "application/octet-stream")
    }
}

/// Where unencrypted HTTP may be spoken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PlainHttp {
    Nowhere,
    Loopback,
    Anywhere,
}

pub(crate) struct Http {
    /// For loopback, which no proxy can reach.
    direct: Client,
    proxied: Client,
    plain: PlainHttp,
}

impl Http {
    pub(crate) fn new(plain: PlainHttp) -> Result<Self> {
        let build = |builder: reqwest::ClientBuilder| {
            // Blobs are wanted as they are stored, not unpacked on the way.
            let built = ClientBuilder::from(builder).no_gzip().timeout(MAX_SILENCE).build();
            built.map_err(|cause| Error::other("cannot set up HTTPS").with("cause", causes(&cause)))
        };
        let proxied = build(client_builder())?;
        let direct = if plain == PlainHttp::Nowhere { proxied.clone() } else { build(client_builder().no_proxy())? };
        Ok(Self { direct, proxied, plain })
    }

    /// Sends `request`. `authorization` goes to its own scheme, host and port, and to no other.
    pub(crate) fn send(&self, request: &Request<'_>, authorization: Option<&str>) -> Attempt<Response> {
        if request.stays_at_see_other {
            self.check_address(&request.url)?;
            let response = self.send_to(&request.url, request, authorization)?;
            let leads_away = location(&response).is_some_and(|next| next.origin() != request.url.origin());
            if !response.status().is_redirection() || (response.status() == StatusCode::SEE_OTHER && leads_away) {
                return Ok(response);
            }
        }
        follow_redirects(&request.method, &request.url, authorization, |_, url, authorization| {
            self.check_address(url)?;
            if url.origin() != request.url.origin() && matches!(request.payload, Payload::SecretForm(_)) {
                let error = Error::other("the token service sent the login on to another host");
                return Err(error.with("to", shown(url)).into());
            }
            self.send_to(url, request, authorization)
        })
    }

    fn check_address(&self, url: &Url) -> Result<()> {
        let may_be_plain = self.plain == PlainHttp::Anywhere || (self.plain == PlainHttp::Loopback && is_loopback(url));
        if url.scheme() == "https" || (url.scheme() == "http" && may_be_plain) {
            return Ok(());
        }
        Err(Error::other("the registry leads to an address that is not HTTPS")
            .with("address", shown(url))
            .help("if this network is safe for passwords, write `oci+http://` for `oci://`"))
    }

    fn send_to(&self, url: &Url, request: &Request<'_>, authorization: Option<&str>) -> Attempt<Response> {
        let client = if is_loopback(url) { &self.direct } else { &self.proxied };
        let mut builder = client.request(request.method.clone(), url.clone());
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        if let Some(authorization) = authorization {
            builder = builder.header(AUTHORIZATION, authorization);
        }
        let sent = match &request.payload {
            Payload::None => builder.send(),
            Payload::Bytes(bytes) => builder.body(bytes.to_vec()).send(),
            Payload::SecretForm(form) => builder.body(form.clone()).send(),
            Payload::Stream { size, open } => send_stream(builder, *size, open()?)?,
        };
        sent.map_err(|cause| unreachable(url, &cause))
    }
}

/// The client wants a body that borrows nothing, so the source is fed to it through a pipe.
fn send_stream(
    builder: RequestBuilder,
    size: u64,
    source: Box<dyn Read + Send + '_>,
) -> Result<reqwest::Result<Response>> {
    let (reader, mut writer) = io::pipe().cannot("make", "a pipe")?;
    let deadline = MAX_SILENCE + Duration::from_secs(size / SLOWEST_UPLOAD_BYTES_PER_SECOND);
    thread::scope(|scope| {
        let feeder = scope.spawn(move || io::copy(&mut source.take(size), &mut writer));
        let sent = builder.timeout(deadline).body(Body::sized(reader, size)).send();
        match feeder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause).cannot("read", "the bundle"),
            _ => Ok(sent),
        }
    })
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// An address without its query, which for a storage service is a credential.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Reads a whole answer, which `what` names, and refuses one longer than `limit`.
pub(crate) fn read_body(response: Response, limit: u64, what: &str) -> Attempt<Vec<u8>> {
    let url = response.url().clone();
    let mut bytes = Vec::new();
    response.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let message = format!("the registry's answer is past the limit of {} for {what}", ByteSize(limit));
        return Err(Error::malformed(message).with("address", shown(&url)).into());
    }
    Ok(bytes)
}

fn unreachable(url: &Url, cause: &reqwest::Error) -> AttemptError {
    let error = Error::other("cannot reach the registry").with("address", shown(url)).with("cause", causes(cause));
    let advice = match url.scheme() {
        _ if is_bad_certificate(cause) => {
            "for a private certificate authority, add it to the system's roots or set SSL_CERT_FILE"
        }
        "https" => "check the host and port; for a registry with no TLS, write `oci+http://`",
        _ => "check the host and port",
    };
    AttemptError::of_request(if cause.is_connect() { error.help(advice) } else { error }, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_unless_asked_for() {
        let allows = |plain, url: &str| Http::new(plain).unwrap().check_address(&url.parse().unwrap()).is_ok();
        assert!(allows(PlainHttp::Loopback, "http://[::1]:5000/"));
        assert!(!allows(PlainHttp::Loopback, "http://localhost.example.test/"));
        assert!(!allows(PlainHttp::Nowhere, "http://127.0.0.1/"));
        assert!(allows(PlainHttp::Anywhere, "http://registry.test/"));
        assert!(!allows(PlainHttp::Anywhere, "file:///etc/passwd"));
    }
}
