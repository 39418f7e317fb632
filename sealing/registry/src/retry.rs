//! Trying again, with back-off, when a registry is busy or a connection breaks.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::Duration;

use sealcask_manifests::{Error, Result};

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A registry that asks for a longer pause is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) type Attempt<T> = Result<T, Failure>;

pub(crate) enum Failure {
    /// It may work later. `pause` is what the registry asked for.
    Passing {
        error: Error,
        pause: Option<Duration>,
    },
    Final(Error),
}

impl Failure {
    pub(crate) fn passing(error: Error) -> Self {
        Self::Passing { error, pause: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

#[derive(Default)]
pub(crate) struct BackOff {
    failures: u32,
}

impl BackOff {
    /// Waits until it is time for the next attempt, or gives up.
    pub(crate) fn after(&mut self, failure: Failure) -> Result<()> {
        let (error, asked) = match failure {
            Failure::Passing { error, pause } => (error, pause.unwrap_or_default()),
            Failure::Final(error) => return Err(error),
        };
        // The random part keeps a thousand hosts from coming back in step.
        let spread = 1.0 + (RandomState::new().hash_one(self.failures) % 500) as f64 / 1000.0;
        let pause = (FIRST_PAUSE * (1 << self.failures)).mul_f64(spread).max(asked);
        self.failures += 1;
        if self.failures == ATTEMPTS || pause > LONGEST_PAUSE {
            return Err(error.with("attempts", self.failures).help("try again later"));
        }
        thread::sleep(pause);
        Ok(())
    }
}

pub(crate) fn retrying<T>(mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
    let mut back_off = BackOff::default();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(failure) => back_off.after(failure)?,
        }
    }
}
