//! One repository of a registry, through the OCI distribution API.

use std::io::{Cursor, Read};

use reqwest::blocking::Response;
use reqwest::header::{ACCEPT, LINK};
use reqwest::{Method, StatusCode};
use sealcask_http::{Attempt, AttemptError, location, retrying};
use sealcask_manifests::{Error, Result, Sha256};
use sealcask_verifier::BlobSource;
use sealcask_verifier::oci::{self, Descriptor};
use serde_json::Value;
use url::Url;

use crate::download::Download;
use crate::http::{self, Http, Open, PlainHttp, Request, read_body};
use crate::login::Login;
use crate::{Reference, Warn, refusal};

/// What the distribution specification asks every client to accept.
const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_PAGES: usize = 200;
const MANIFEST_TYPES: [&str; 4] = [
    oci::IMAGE_MANIFEST,
    oci::INDEX,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct Repository {
    pub(crate) reference: Reference,
    pub(crate) warn: Warn,
    /// `…/v2/REPOSITORY/`
    base: Url,
    http: Http,
    login: Login,
}

impl Repository {
    pub fn connect(reference: &Reference, access: Access, warn: Warn) -> Result<Self> {
        let address = |scheme: &str| {
            Url::parse(&format!("{scheme}://{}/v2/{}/", reference.api_host(), reference.repository))
                .map_err(|cause| Error::usage(format!("{reference} is not an address")).with("cause", cause))
        };
        let (plain, secure) = (address("http")?, address("https")?);
        let (http, base) = if reference.plain_http {
            (Http::new(PlainHttp::Anywhere)?, plain)
        } else if http::is_loopback(&plain) {
            let http = Http::new(PlainHttp::Loopback)?;
            let base = if wants_tls(&http, &plain, &secure) { secure } else { plain };
            (http, base)
        } else {
            (Http::new(PlainHttp::Nowhere)?, secure)
        };
        let login = Login::new(reference, access, warn.clone());
        Ok(Self { reference: reference.clone(), warn, base, http, login })
    }

    pub(crate) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        url
    }

    /// Sends `request`, logging in if the registry itself asks. No other host gets a credential or may ask for one.
    pub(crate) fn send(&self, request: &Request<'_>) -> Attempt<Response> {
        let is_registry = |url: &Url| url.origin() == self.base.origin();
        let send = || {
            let authorization = self.login.authorization().clone().filter(|_| is_registry(&request.url));
            self.http.send(request, authorization.as_deref())
        };
        let response = send()?;
        let is_challenge = response.status() == StatusCode::UNAUTHORIZED && is_registry(response.url());
        if is_challenge && self.login.answer(&response, &self.http)? { send() } else { Ok(response) }
    }

    pub(crate) fn succeed(&self, request: &Request<'_>) -> Attempt<Response> {
        self.accept(self.send(request)?)
    }

    pub(crate) fn accept(&self, response: Response) -> Attempt<Response> {
        if response.status().is_success() { Ok(response) } else { Err(refusal::of(response, &self.login)) }
    }

    /// Only a 404 means that something is not there.
    fn find(&self, request: &Request<'_>) -> Attempt<Option<Response>> {
        let response = self.send(request)?;
        (response.status() != StatusCode::NOT_FOUND).then(|| self.accept(response)).transpose()
    }

    fn manifest_request(&self, method: Method, name: &str) -> Request<'static> {
        Request::new(method, self.url(&format!("manifests/{name}"))).header(ACCEPT, MANIFEST_TYPES.join(", "))
    }

    /// The manifest that has `name` as its tag or digest.
    pub(crate) fn manifest(&self, name: &str) -> Result<Option<Vec<u8>>> {
        retrying(|| {
            let Some(response) = self.find(&self.manifest_request(Method::GET, name))? else { return Ok(None) };
            let stated = response.headers().get("docker-content-digest").and_then(|it| it.to_str().ok()?.parse().ok());
            let bytes = read_body(response, MAX_MANIFEST_BYTES, "a manifest")?;
            match (name.parse::<Sha256>().ok().or(stated), Sha256::of(&bytes)) {
                (Some(expected), found) if expected != found => {
                    let error = Error::mismatch("the registry sent a manifest that does not match its digest");
                    Err(error.with("expected", expected).with("found", found).help(self.remedy()).into())
                }
                _ => Ok(Some(bytes)),
            }
        })
    }

    pub(crate) fn has_manifest(&self, digest: &Sha256) -> Result<bool> {
        retrying(|| Ok(self.find(&self.manifest_request(Method::HEAD, &digest.to_string()))?.is_some()))
    }

    pub(crate) fn is_forbidden(&self, name: &str) -> bool {
        self.send(&self.manifest_request(Method::GET, name)).is_ok_and(|it| it.status() == StatusCode::FORBIDDEN)
    }

    pub(crate) fn each_tag(&self, mut each: impl FnMut(&str)) -> Result<()> {
        let listed = self.pages("tags/list", &[], |page| {
            let tags = page.get("tags").ok_or_else(|| Error::other("the registry's list of tags is malformed"))?;
            tags.as_array().into_iter().flatten().filter_map(Value::as_str).for_each(&mut each);
            Ok(())
        });
        listed.map(drop)
    }

    pub(crate) fn put_manifest(&self, name: &str, media_type: &str, bytes: &[u8]) -> Result<()> {
        let request = Request::new(Method::PUT, self.url(&format!("manifests/{name}"))).bytes(media_type, bytes);
        retrying(|| self.succeed(&request).map(drop))
    }

    pub(crate) fn delete_manifest(&self, digest: &Sha256) -> Result<()> {
        retrying(|| self.find(&self.manifest_request(Method::DELETE, &digest.to_string())).map(drop))
    }

    /// Uploads a blob unless the repository has it. Returns whether it did.
    pub(crate) fn ensure_blob(&self, blob: &Descriptor, open: Open<'_>) -> Result<bool> {
        let probe = Request::new(Method::HEAD, self.url(&format!("blobs/{}", blob.digest)));
        if retrying(|| self.find(&probe))?.is_some() {
            return Ok(false);
        }
        let mut unfinished = None;
        retrying(|| {
            let is_second_try = unfinished.is_some();
            let url = unfinished.take().map_or_else(|| self.start_upload(&blob.digest), Ok)?;
            match self.succeed(&Request::new(Method::PUT, url.clone()).stream(blob.size, open)) {
                Ok(_) => Ok(true),
                // The first try may have left part of the blob in this upload, so the next starts another.
                Err(AttemptError::Permanent(error)) if is_second_try => Err(AttemptError::transient(error)),
                Err(failure) => {
                    unfinished = Some(url);
                    Err(failure)
                }
            }
        })
    }

    /// Gives the address that takes the whole blob.
    fn start_upload(&self, digest: &Sha256) -> Result<Url> {
        let start = Request::new(Method::POST, self.url("blobs/uploads/")).bytes("application/octet-stream", &[]);
        let url = location(&retrying(|| self.succeed(&start))?);
        let mut url = url.ok_or_else(|| Error::other("the registry gave no address to upload to"))?;
        url.query_pairs_mut().append_pair("digest", &digest.to_string());
        Ok(url)
    }

    /// Hands each page of a listing to `each`, unless the first has one of the statuses `absent`, which is returned.
    pub(crate) fn pages(
        &self,
        path: &str,
        absent: &[u16],
        mut each: impl FnMut(Value) -> Result<()>,
    ) -> Result<Option<StatusCode>> {
        let mut url = self.url(path);
        for number in 0..MAX_PAGES {
            let page = retrying(|| {
                let response = self.send(&Request::new(Method::GET, url.clone()).staying_at_see_other())?;
                if number == 0 && absent.contains(&response.status().as_u16()) {
                    return Ok(Err(response.status()));
                }
                let next = next_page(&response);
                Ok(Ok((read_body(self.accept(response)?, MAX_MANIFEST_BYTES, "a listing")?, next)))
            })?;
            let (bytes, next) = match page {
                Ok(page) => page,
                Err(status) => return Ok(Some(status)),
            };
            each(serde_json::from_slice(&bytes).unwrap_or_default())?;
            let Some(next) = next else { return Ok(None) };
            url = next;
        }
        Err(Error::malformed(format!("the registry's listing is past the limit of {MAX_PAGES} pages")))
    }
}

/// A server that wants TLS answers a plain request with 400, or hangs up.
fn wants_tls(http: &Http, plain: &Url, secure: &Url) -> bool {
    let ping = |base: &Url| {
        let mut url = base.clone();
        url.set_path("/v2/");
        http.send(&Request::new(Method::GET, url), None)
    };
    ping(plain).map_or_else(|_| ping(secure).is_ok(), |answer| answer.status() == StatusCode::BAD_REQUEST)
}

fn next_page(response: &Response) -> Option<Url> {
    let links = response.headers().get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))?;
    response.url().join(target).ok()
}

impl BlobSource for Repository {
    fn blob(&self, digest: &Sha256) -> Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(Download::start(self, self.url(&format!("blobs/{digest}")))?))
    }

    fn oci_manifest(&self, digest: &Sha256) -> Result<Box<dyn Read + Send + '_>> {
        let missing = || Error::other("the registry lacks a manifest that it refers to").with("manifest", digest);
        Ok(Box::new(Cursor::new(self.manifest(&digest.to_string())?.ok_or_else(missing)?)))
    }

    fn referrers(&self, image: &Sha256) -> Result<Vec<Sha256>> {
        self.list_referrers(image).map_err(|error| error.context("cannot list the signatures in the registry"))
    }

    fn check_no_unread_signature(&self, image: &Sha256) -> Result<()> {
        self.check_no_cosign_tag(image)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn remedy(&self) -> &str {
        "the registry, or something on the way to it, changed or damaged the bundle; tell whoever runs it"
    }
}
