//! Several jobs, of which each is done although another has failed.

use sealcask_manifests::{ErrorKind, Result};
use sealcask_sealer::Dialogue;

pub struct Outcomes<T> {
    pub done: Vec<T>,
    /// The kind of the first failure. Each has been reported.
    pub failure: Option<ErrorKind>,
}

pub(crate) fn carry_on<T>(dialogue: &dyn Dialogue, jobs: impl Iterator<Item = Result<T>>) -> Outcomes<T> {
    let mut outcomes = Outcomes { done: Vec::new(), failure: None };
    for job in jobs {
        match job.inspect_err(|error| dialogue.failure(error)) {
            Ok(done) => outcomes.done.push(done),
            Err(error) => outcomes.failure = outcomes.failure.or(Some(error.kind())),
        }
    }
    outcomes
}
