//! HTTP with the user's proxy and roots, and errors that show no credential.

use std::io::Read;

use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH};
use reqwest::{Certificate, Identity, Method, NoProxy, Proxy, StatusCode};
use sealcask_http::{Attempt, AttemptError, MAX_SILENCE, causes, check_no_downgrade, follow_redirects, retrying};
use sealcask_manifests::{ByteSize, Error, ErrorKind, Result};
use url::Url;

use crate::address::Login;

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
                .with("cause", causes(&cause))
                .help("correct it in your npm, uv or conda settings")
        };
        let roots = Certificate::from_pem_bundle(&self.ca_pem).map_err(|cause| unusable("CA file", cause))?;
        let mut builder =
            sealcask_http::client_builder().tls_certs_merge(roots).tls_danger_accept_invalid_certs(self.insecure);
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

#[derive(Clone)]
pub(crate) struct Http(Client);

impl Http {
    pub(crate) fn new(settings: &HttpSettings) -> Result<Self> {
        ClientBuilder::from(settings.builder()?).timeout(MAX_SILENCE).build().map(Self).map_err(|cause| {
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

impl Remote {
    /// A whole document, or `None` if the server has none there.
    pub(crate) fn get(&self, accept: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.get_page(accept, &[])?.map(|(document, _)| document))
    }

    /// Like [`Self::get`], with the address that any redirects led to, from which the page's links start.
    /// `absent` are further statuses that mean that there is none.
    pub(crate) fn get_page(&self, accept: &str, absent: &[u16]) -> Result<Option<(Vec<u8>, Url)>> {
        self.stream(accept, absent, |body, _| {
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
        absent: &[u16],
        mut consume: impl FnMut(&mut Response, Option<u64>) -> Attempt<T>,
    ) -> Result<Option<T>> {
        let outcome = retrying(|| {
            let Some(mut response) = self.open(accept, absent)? else { return Ok(None) };
            let length = response.content_length();
            consume(&mut response, length).map(Some)
        });
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Other => error.context(format!("cannot download {}", self.shown())),
            _ => error,
        })
    }

    fn open(&self, accept: &str, absent: &[u16]) -> Attempt<Option<Response>> {
        let response = self.send(&Method::GET, accept)?;
        let status = response.status();
        let advice = match status {
            _ if status.is_success() => return Ok(Some(response)),
            StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
            _ if absent.contains(&status.as_u16()) => return Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "check the credentials for this registry in your settings"
            }
            _ => "check the registry's address in your settings",
        };
        let error = Error::other(format!("the server answered {status}")).help(advice);
        Err(AttemptError::of_answer(error, status, response.headers()))
    }

    fn send(&self, method: &Method, accept: &str) -> Attempt<Response> {
        let mut start = self.url.clone();
        let in_address = Login::take_from(&mut start).map(|login| login.authorization());
        let authorization = self.authorization.as_deref().or(in_address.as_deref());
        follow_redirects(method, &start, authorization, |earlier, url, authorization| {
            check_no_downgrade(earlier, url)?;
            let request = self.http.0.request(method.clone(), url.clone()).header(ACCEPT, accept);
            let request = authorization.into_iter().fold(request, |request, it| request.header(AUTHORIZATION, it));
            request.send().map_err(|cause| {
                let advice = "check the network, and your mirror, proxy and CA settings";
                AttemptError::of_request(Error::other(causes(&cause)).help(advice), &cause)
            })
        })
    }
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
        let driven = ClientBuilder::from(HttpSettings::default().builder().unwrap())
            .redirect(sealcask_http::redirect_policy(true));
        assert!(driven.build().unwrap().get(with_login).send().unwrap_err().is_redirect());
        assert_eq!(Vec::from_iter(at_own.try_iter()), [true; 3]);
        assert_eq!(Vec::from_iter(at_other.try_iter()), [false; 5]);
    }
}
