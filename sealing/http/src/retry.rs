//! Trying again, with back-off, when a server is busy or a connection breaks, and at no other time.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use sealcask_manifests::{Error, Result};

/// The random part keeps a thousand hosts from coming back in step.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(5).with_jitter();
/// A server that asks for a longer pause is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub type Attempt<T> = Result<T, AttemptError>;

#[derive(derive_more::From)]
pub enum AttemptError {
    /// It may work later, after at least the pause that the server asked for.
    Transient(Error, Duration),
    #[from]
    Permanent(Error),
}

impl AttemptError {
    pub fn transient(error: Error) -> Self {
        Self::Transient(error, Duration::ZERO)
    }

    /// `error` tells of an answer with this status.
    pub fn of_answer(error: Error, status: StatusCode, headers: &HeaderMap) -> Self {
        let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        // 520 to 524 are Cloudflare's words for 502 and 504.
        let is_busy = matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=524);
        if is_busy { Self::Transient(error, Duration::from_secs(seconds.unwrap_or(0))) } else { error.into() }
    }

    /// `error` tells of a request that got no answer. A wrong name, port or certificate does not mend itself.
    pub fn of_request(error: Error, cause: &reqwest::Error) -> Self {
        let mut kinds = chain(cause).filter_map(|it| it.downcast_ref().map(io::Error::kind));
        let was_cut = kinds.any(|kind| matches!(kind, ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof));
        let is_lasting = cause.is_builder() || (cause.is_connect() && !cause.is_timeout() && !was_cut);
        if is_lasting { error.into() } else { Self::transient(error) }
    }
}

impl From<io::Error> for AttemptError {
    fn from(cause: io::Error) -> Self {
        Self::transient(Error::other("the server's answer broke off").with("cause", causes(&cause)))
    }
}

pub struct BackOff(ExponentialBackoff);

impl Default for BackOff {
    fn default() -> Self {
        Self(PAUSES.build())
    }
}

impl BackOff {
    /// Waits until it is time for the next attempt, or gives up.
    pub fn after(&mut self, failure: AttemptError) -> Result<()> {
        match (failure, self.0.next()) {
            (AttemptError::Transient(_, asked), Some(pause)) if asked <= LONGEST_PAUSE => {
                std::thread::sleep(pause.max(asked));
                Ok(())
            }
            (AttemptError::Transient(error, _), _) => Err(error.help("try again later")),
            (AttemptError::Permanent(error), _) => Err(error),
        }
    }
}

pub fn retrying<T>(mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
    let mut back_off = BackOff::default();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(failure) => back_off.after(failure)?,
        }
    }
}

pub fn is_bad_certificate(cause: &reqwest::Error) -> bool {
    chain(cause).any(|it| matches!(it.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
}

/// An error and all that led to it, on one line, without the request's address, which may hold a credential.
pub fn causes(error: &(dyn StdError + 'static)) -> String {
    let mut texts: Vec<String> = chain(error).map(ToString::to_string).collect();
    texts.dedup();
    let addresses = chain(error).filter_map(|it| it.downcast_ref::<reqwest::Error>()?.url());
    addresses.fold(texts.join(": "), |text, url| text.replace(&format!(" for url ({url})"), ""))
}

/// `source` alone would skip the error inside an I/O error.
fn chain<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
