//! The rules of every fetch: which redirects are followed, where a credential may go, and what is tried again.

mod redirect;
mod retry;

use std::time::Duration;

pub use redirect::{check_no_downgrade, follow_redirects, location, redirect_policy};
pub use retry::{Attempt, AttemptError, BackOff, causes, is_bad_certificate, retrying};

/// How long a server may stay silent.
pub const MAX_SILENCE: Duration = Duration::from_secs(60);

/// A client that follows no redirect by itself, and sends no `Referer`, since an address may hold a token.
pub fn client_builder() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().user_agent(concat!("sealcask/", env!("CARGO_PKG_VERSION")));
    builder.connect_timeout(MAX_SILENCE / 4).redirect(reqwest::redirect::Policy::none()).referer(false)
}
