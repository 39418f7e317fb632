//! HTTP with the user's proxy and roots, retries, and errors that show no credential.

use std::io::{self, Read};
use std::time::Duration;

use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, LOCATION, RETRY_AFTER};
use reqwest::{Certificate, Identity, Method, NoProxy, Proxy, StatusCode, redirect};
use sealcask_manifests::{ByteSize, Error, Result};
use url::Url;

use crate::address::Login;

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const MAX_DOCUMENT_BYTES: u64 = 512 << 20;

/// What a tool's own configuration adds to the system's roots and proxy variables.
#[derive(Clone, Default)]
pub(crate) struct HttpSettings {
    pub(crate) proxy: Option<String>,
    pub(crate) no_proxy: Option<String>,
    pub(crate) ca_pem: Vec<u8>,
    /// A client certificate and its key.
    pub(crate) identity_pem: Vec<u8>,
    /// The user has told the tool not to check certificates.
    pub(crate) insecure: bool,
}

impl HttpSettings {
    pub(crate) fn builder(&self) -> Result<reqwest::ClientBuilder> {
        let unusable = |what: &str, cause: reqwest::Error| {
            Error::other(format!("the configured {what} cannot be used"))
                .with("cause", causes(&cause.without_url()))
                .help("correct it in your npm, uv or conda settings")
        };
        let roots = Certificate::from_pem_bundle(&self.ca_pem).map_err(|cause| unusable("CA file", cause))?;
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("sealcask/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(SILENCE / 4)
            .redirect(redirect::Policy::none())
            // An address may hold a token.
            .referer(false)
            .tls_certs_merge(roots)
            .tls_danger_accept_invalid_certs(self.insecure);
        if !self.identity_pem.is_empty() {
            let identity = Identity::from_pem(&self.identity_pem);
            builder = builder.identity(identity.map_err(|cause| unusable("client certificate", cause))?);
        }
        if let Some(address) = &self.proxy {
            let exempt = self.no_proxy.as_deref().map_or_else(NoProxy::from_env, NoProxy::from_string);
            builder = builder.proxy(Proxy::all(address).map_err(|cause| unusable("proxy", cause))?.no_proxy(exempt));
        }
        Ok(builder)
    }
}

/// For a client that another library drives. reqwest would send a login along with a second redirect within another
/// host, so that one is refused.
pub(crate) fn redirects(has_login: bool) -> redirect::Policy {
    redirect::Policy::custom(move |attempt| {
        let (earlier, next) = (attempt.previous(), attempt.url());
        let is_at_next = |url: Option<&Url>| url.is_some_and(|url| url.origin() == next.origin());
        match check_redirect(earlier, next) {
            Ok(()) if has_login && is_at_next(earlier.last()) && !is_at_next(earlier.first()) => {
                attempt.error("a redirect within another host would take the login there")
            }
            Ok(()) => attempt.follow(),
            Err(cause) => attempt.error(cause),
        }
    })
}

fn check_redirect(earlier: &[Url], next: &Url) -> Result<(), &'static str> {
    if earlier.len() > MAX_REDIRECTS {
        return Err("too many redirects");
    }
    if next.scheme() != "https" && earlier.iter().any(|url| url.scheme() == "https") {
        return Err("redirected from HTTPS to plain HTTP");
    }
    Ok(())
}

#[derive(Clone)]
pub(crate) struct Http(Client);

impl Http {
    pub(crate) fn new(settings: &HttpSettings) -> Result<Self> {
        ClientBuilder::from(settings.builder()?).timeout(SILENCE).build().map(Self).map_err(|cause| {
            Error::other("cannot set up HTTPS").with("cause", causes(&cause)).help("install the system's CA roots")
        })
    }
}

/// An address, and how to get at it. A redirect to another host does not carry the authorization.
#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) http: Http,
    pub(crate) url: Url,
    pub(crate) authorization: Option<String>,
}

/// Why one attempt failed.
pub(super) enum Failure {
    Lasting(Error),
    /// Another attempt, after the pause that the server asked for, may succeed.
    Passing(String, Option<Duration>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Passing(format!("the transfer broke off ({})", cause.kind()), None)
    }
}

impl Remote {
    /// A whole document, or `None` if the server has none there.
    pub(crate) fn get(&self, accept: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.get_page(accept)?.map(|(document, _)| document))
    }

    /// Like [`Self::get`], with the address that any redirects led to, from which the page's links start.
    pub(crate) fn get_page(&self, accept: &str) -> Result<Option<(Vec<u8>, Url)>> {
        self.stream(accept, |body, _| {
            let mut document = Vec::new();
            if body.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut document)? as u64 > MAX_DOCUMENT_BYTES {
                let limit = ByteSize(MAX_DOCUMENT_BYTES);
                return Err(Error::malformed(format!("{} is past the limit of {limit}", self.shown())).into());
            }
            Ok((document, body.url().clone()))
        })
    }

    /// The host and the last name of the path. All else may be a credential.
    pub(crate) fn shown(&self) -> String {
        let last = self.url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        format!("{}/…/{last}", self.url.origin().ascii_serialization())
    }

    pub(super) fn length(&self) -> Option<u64> {
        let response = self.send(&Method::HEAD, "*/*").ok().filter(|response| response.status().is_success())?;
        response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok().filter(|length| *length > 0)
    }

    /// Gives `consume` the body and its stated length, anew for each attempt.
    pub(super) fn stream<T>(
        &self,
        accept: &str,
        mut consume: impl FnMut(&mut Response, Option<u64>) -> Result<T, Failure>,
    ) -> Result<Option<T>> {
        let mut attempt = || {
            let Some(mut response) = self.open(accept)? else { return Ok(None) };
            let length = response.content_length();
            consume(&mut response, length).map(Some)
        };
        let mut failures = 0;
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause, _)) if failures + 1 == ATTEMPTS => {
                    return Err(self.failed(&cause).help("check the network, and your mirror, proxy and CA settings"));
                }
                Err(Failure::Passing(_, asked)) => {
                    std::thread::sleep(asked.unwrap_or(FIRST_PAUSE * (1 << failures)).min(LONGEST_PAUSE));
                    failures += 1;
                }
            }
        }
    }

    fn open(&self, accept: &str) -> Result<Option<Response>, Failure> {
        let response = self.send(&Method::GET, accept).map_err(|cause| Failure::Passing(cause, None))?;
        let status = response.status();
        let answer = format!("the server answered {status}");
        match status {
            _ if status.is_success() => Ok(Some(response)),
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(self.failed(&answer).help("check the credentials for this registry in your settings").into())
            }
            _ if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                Err(Failure::Passing(answer, seconds.map(Duration::from_secs)))
            }
            _ => Err(self.failed(&answer).help("check the registry's address in your settings").into()),
        }
    }

    /// Follows redirects, and logs in at the first origin alone.
    fn send(&self, method: &Method, accept: &str) -> Result<Response, String> {
        let (mut url, mut earlier) = (self.url.clone(), Vec::new());
        let in_address = Login::take_from(&mut url).map(|login| login.authorization());
        let authorization = self.authorization.clone().or(in_address);
        loop {
            let request = self.http.0.request(method.clone(), url.clone()).header(ACCEPT, accept);
            let login = authorization.iter().filter(|_| url.origin() == self.url.origin());
            let response = login.fold(request, |request, value| request.header(AUTHORIZATION, value)).send();
            let response = response.map_err(|cause| causes(&cause.without_url()))?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(next) = location.and_then(|value| url.join(str::from_utf8(value.as_bytes()).ok()?).ok()) else {
                return Ok(response);
            };
            earlier.push(std::mem::replace(&mut url, next));
            check_redirect(&earlier, &url)?;
        }
    }

    fn failed(&self, cause: &str) -> Error {
        Error::other(format!("cannot download {}", self.shown())).with("cause", cause)
    }
}

/// An error and all that led to it, on one line.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let chain: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    chain.join(": ")
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::mpsc::{Receiver, channel};

    use super::*;

    /// Redirects `/start` to `onward`, and tells of each request whether it had a login.
    fn host(onward: String) -> (String, Receiver<bool>) {
        let (listener, (tell, logins)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let start = format!("http://{}/start", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request: String = lines.take_while(|line| !line.is_empty()).collect();
                tell.send(request.to_lowercase().contains("authorization:")).unwrap();
                let status = if request.contains(" /start ") { "302 Found" } else { "200 OK" };
                let head = format!("location: {onward}\r\ncontent-length: 2\r\nconnection: close");
                write!(stream, "HTTP/1.1 {status}\r\n{head}\r\n\r\nok").unwrap();
            }
        });
        (start, logins)
    }

    #[test]
    fn a_login_stays_with_its_host_however_often_another_redirects() {
        let (other, at_other) = host("/end".to_owned());
        let (own, at_own) = host(other);
        let with_login = own.replace("://", "://me:secret@");
        for (url, authorization) in [(&own, Some("Bearer secret".to_owned())), (&with_login, None)] {
            let http = Http::new(&HttpSettings::default()).unwrap();
            assert_eq!(Remote { http, url: url.parse().unwrap(), authorization }.get("*/*").unwrap().unwrap(), b"ok");
        }
        let driven = ClientBuilder::from(HttpSettings::default().builder().unwrap()).redirect(redirects(true));
        assert!(driven.build().unwrap().get(with_login).send().unwrap_err().is_redirect());
        assert_eq!(Vec::from_iter(at_own.try_iter()), [true; 3]);
        assert_eq!(Vec::from_iter(at_other.try_iter()), [false; 5]);
    }
}
