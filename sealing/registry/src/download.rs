//! A blob as a stream that picks up where a broken connection left off.

use std::io::{self, Read};

use reqwest::blocking::Response;
use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::{Method, StatusCode};
use sealcask_http::{Attempt, BackOff, retrying};
use sealcask_manifests::Result;
use url::Url;

use crate::http::Request;
use crate::repository::Repository;

/// The back-off starts afresh once this much has arrived since the last break.
const HEADWAY_BYTES: u64 = 1 << 20;

/// Whoever reads it bounds its length and checks its hash.
pub(crate) struct Download<'a> {
    repository: &'a Repository,
    url: Url,
    response: Option<Response>,
    offset: u64,
    offset_at_break: u64,
    back_off: BackOff,
}

impl<'a> Download<'a> {
    pub(crate) fn start(repository: &'a Repository, url: Url) -> Result<Self> {
        let mut download =
            Self { repository, url, response: None, offset: 0, offset_at_break: 0, back_off: BackOff::default() };
        download.response = Some(retrying(|| download.request_rest())?);
        Ok(download)
    }

    fn request_rest(&self) -> Attempt<Response> {
        let request = Request::new(Method::GET, self.url.clone());
        let request = if self.offset == 0 { request } else { request.header(RANGE, format!("bytes={}-", self.offset)) };
        let mut response = self.repository.succeed(&request)?;
        let range = response.headers().get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
        let is_rest = range.is_some_and(|range| range.starts_with(&format!("bytes {}-", self.offset)));
        if !(response.status() == StatusCode::PARTIAL_CONTENT && is_rest) {
            io::copy(&mut response.by_ref().take(self.offset), &mut io::sink())?;
        }
        Ok(response)
    }

    fn read_once(&mut self, buffer: &mut [u8]) -> Attempt<usize> {
        let mut response = self.response.take().map_or_else(|| self.request_rest(), Ok)?;
        let length = response.read(buffer)?;
        self.response = Some(response);
        self.offset += length as u64;
        Ok(length)
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let failure = match self.read_once(buffer) {
                Ok(length) => return Ok(length),
                Err(failure) => failure,
            };
            if self.offset >= self.offset_at_break + HEADWAY_BYTES {
                (self.offset_at_break, self.back_off) = (self.offset, BackOff::default());
            }
            self.back_off.after(failure).map_err(io::Error::other)?;
        }
    }
}
