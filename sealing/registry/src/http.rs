//! One HTTP exchange. Redirects are followed here, so that we decide where credentials and plain text may go.

use std::io::{self, Read};
use std::thread;
use std::time::Duration;

use reqwest::blocking::{Body, Client, ClientBuilder, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Method, StatusCode, redirect};
use sealcask_manifests::{ByteSize, Error, IoContext, Result};
use url::{Host, Url};

use crate::retry::{Attempt, Failure};

const MAX_REDIRECTS: usize = 8;
/// How long a registry may stay silent.
const PATIENCE: Duration = Duration::from_secs(60);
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
}

impl<'a> Request<'a> {
    pub(crate) fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), payload: Payload::None }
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
        let build = |builder: ClientBuilder| {
            let builder = builder.user_agent(concat!("sealcask/", env!("CARGO_PKG_VERSION")));
            // Blobs are wanted as they are stored, not unpacked on the way.
            let built = builder.no_gzip().redirect(redirect::Policy::none()).referer(false).timeout(PATIENCE).build();
            built.map_err(|cause| Error::other("cannot set up HTTPS").with("cause", root_cause(&cause)))
        };
        let proxied = build(Client::builder())?;
        let direct = if plain == PlainHttp::Nowhere { proxied.clone() } else { build(Client::builder().no_proxy())? };
        Ok(Self { direct, proxied, plain })
    }

    /// Sends `request`. `authorization` goes to its own scheme, host and port, and to no other.
    pub(crate) fn send(&self, request: &Request<'_>, authorization: Option<&str>) -> Attempt<Response> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            self.check_address(&url)?;
            let is_home = url.origin() == request.url.origin();
            if !is_home && matches!(request.payload, Payload::SecretForm(_)) {
                return Err(Error::other("the token service sent the login on to another host")
                    .with("to", shown(&url))
                    .into());
            }
            let response = self.send_to(&url, request, authorization.filter(|_| is_home))?;
            match redirection(&response, &request.method) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Error::other(format!("the registry redirected more than {MAX_REDIRECTS} times")).into())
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
    let deadline = PATIENCE + Duration::from_secs(size / SLOWEST_UPLOAD_BYTES_PER_SECOND);
    thread::scope(|scope| {
        let feeder = scope.spawn(move || io::copy(&mut source.take(size), &mut writer));
        let sent = builder.timeout(deadline).body(Body::sized(reader, size)).send();
        match feeder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause).cannot("read", "the bundle"),
            _ => Ok(sent),
        }
    })
}

fn redirection(response: &Response, method: &Method) -> Option<Url> {
    let keeps_method = matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    (keeps_method || (response.status().is_redirection() && method.is_safe())).then(|| location(response))?
}

pub(crate) fn location(response: &Response) -> Option<Url> {
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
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
    response.take(limit + 1).read_to_end(&mut bytes).map_err(|cause| broken_off(&url, &cause))?;
    if bytes.len() as u64 > limit {
        let message = format!("the registry's answer is past the limit of {} for {what}", ByteSize(limit));
        return Err(Error::malformed(message).with("address", shown(&url)).into());
    }
    Ok(bytes)
}

pub(crate) fn broken_off(url: &Url, cause: &io::Error) -> Failure {
    let error = Error::other("the registry's answer broke off");
    Failure::passing(error.with("address", shown(url)).with("cause", root_cause(cause)))
}

fn unreachable(url: &Url, cause: &reqwest::Error) -> Failure {
    let said = root_cause(cause);
    let error = Error::other("cannot reach the registry").with("address", shown(url)).with("cause", &said);
    let was_cut = said.contains("reset") || said.contains("eof");
    if said.contains("certificate") {
        error.help("for a private certificate authority, add it to the system's roots or set SSL_CERT_FILE").into()
    } else if cause.is_connect() && !was_cut {
        let no_tls = if url.scheme() == "https" { "; for a registry with no TLS, write `oci+http://`" } else { "" };
        error.help(format!("check the host and port{no_tls}")).into()
    } else {
        Failure::passing(error)
    }
}

/// The innermost cause. The outer ones repeat the address, query and all.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let text = innermost.to_string();
    text.split(" for url").next().unwrap_or_default().to_owned()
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
