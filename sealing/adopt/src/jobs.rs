//! Several jobs, of which each is done although another has failed.

use sealcask_manifests::{Error, Result};
use sealcask_sealer::Dialogue;

pub struct Outcomes<T> {
    pub done: Vec<T>,
    /// The first of them. Each has been reported.
    pub failure: Option<Error>,
}

pub(crate) fn carry_on<T>(dialogue: &dyn Dialogue, jobs: impl Iterator<Item = Result<T>>) -> Outcomes<T> {
    let mut outcomes = Outcomes { done: Vec::new(), failure: None };
    for job in jobs {
        match job.inspect_err(|error| dialogue.failure(error)) {
            Ok(done) => outcomes.done.push(done),
            Err(error) => outcomes.failure = outcomes.failure.or(Some(error)),
        }
    }
    outcomes
}
