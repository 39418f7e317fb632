//! Following redirects. A credential goes to the scheme, host and port that were asked, and to no other.

use reqwest::blocking::Response;
use reqwest::header::LOCATION;
use reqwest::{Method, redirect};
use sealcask_manifests::{Error, Result};
use url::Url;

use crate::Attempt;

const MAX_REDIRECTS: usize = 10;

/// Calls `send` for each hop, with the addresses before it, its own, and the authorization that it may have.
pub fn follow_redirects(
    method: &Method,
    start: &Url,
    authorization: Option<&str>,
    send: impl Fn(&[Url], &Url, Option<&str>) -> Attempt<Response>,
) -> Attempt<Response> {
    let (mut earlier, mut url) = (Vec::new(), start.clone());
    loop {
        check_count(&earlier)?;
        let response = send(&earlier, &url, authorization.filter(|_| url.origin() == start.origin()))?;
        let status = response.status();
        let is_followed = matches!(status.as_u16(), 307 | 308) || (status.is_redirection() && method.is_safe());
        let Some(next) = location(&response).filter(|_| is_followed) else { return Ok(response) };
        earlier.push(std::mem::replace(&mut url, next));
    }
}

/// For a client that another library drives. reqwest would send a login along with a second redirect within another
/// host, so that one is refused.
pub fn redirect_policy(has_login: bool) -> redirect::Policy {
    redirect::Policy::custom(move |attempt| {
        let (earlier, next) = (attempt.previous(), attempt.url());
        let is_at_next = |url: Option<&Url>| url.is_some_and(|url| url.origin() == next.origin());
        match check_count(earlier).and_then(|()| check_no_downgrade(earlier, next)) {
            Ok(()) if has_login && is_at_next(earlier.last()) && !is_at_next(earlier.first()) => {
                attempt.error("a redirect within another host would take the login there")
            }
            Ok(()) => attempt.follow(),
            Err(error) => attempt.error(error),
        }
    })
}

pub fn location(response: &Response) -> Option<Url> {
    response.url().join(str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?).ok()
}

pub fn check_no_downgrade(earlier: &[Url], next: &Url) -> Result<()> {
    let is_downgrade = next.scheme() != "https" && earlier.iter().any(|url| url.scheme() == "https");
    if is_downgrade { Err(Error::other("the server redirected from HTTPS to plain HTTP")) } else { Ok(()) }
}

fn check_count(earlier: &[Url]) -> Result<()> {
    let too_many = || Error::other(format!("the server redirected more than {MAX_REDIRECTS} times"));
    if earlier.len() > MAX_REDIRECTS { Err(too_many()) } else { Ok(()) }
}
