//! The table that accounts for every entry.

use sealcask_clients::Entry;
use sealcask_manifests::Error;
use serde::Serialize;

use crate::config_file::ConfigFile;

pub(super) enum Outcome {
    Sealed(String),
    /// It would be sealed or changed, but for `--dry-run`.
    Planned(String),
    Remote,
    Skipped,
    Unprotected(String),
    /// It was tried, and is left as it was.
    Failed(String),
    /// It is left as it was too, and so would go on running a malicious package.
    Malicious(Error),
    /// It pins a bundle that this machine does not have.
    Unavailable(Error),
}

#[derive(Serialize)]
pub struct SummaryRow {
    pub config: String,
    pub line: usize,
    pub entry: String,
    pub status: &'static str,
    pub detail: String,
    #[serde(skip)]
    outcome: Outcome,
}

impl SummaryRow {
    pub(super) fn new(file: &ConfigFile, entry: &Entry, outcome: Outcome) -> Self {
        let (status, detail) = match &outcome {
            Outcome::Sealed(what) => ("sealed", what.clone()),
            Outcome::Planned(what) => ("planned", what.clone()),
            Outcome::Skipped => ("skipped", "`--only` or `--skip` leaves it as it is".to_owned()),
            Outcome::Remote => ("remote", "it runs on another machine".to_owned()),
            Outcome::Unprotected(why) | Outcome::Failed(why) => ("unprotected", why.clone()),
            Outcome::Malicious(error) => ("unprotected", format!("{}; take this entry out", error.message())),
            Outcome::Unavailable(error) => ("unavailable", error.message().to_owned()),
        };
        Self { config: file.label(), line: entry.line, entry: entry.name.clone(), status, detail, outcome }
    }
}

/// An entry that is left as it was still works, so that is a failure only if no entry at all is sealed.
pub(super) fn failure_among(rows: &[SummaryRow]) -> Option<Error> {
    let none_is_sealed = !rows.iter().any(|row| matches!(row.outcome, Outcome::Sealed(_)));
    rows.iter().find_map(|row| match &row.outcome {
        Outcome::Unavailable(error) | Outcome::Malicious(error) => Some(error.clone()),
        Outcome::Failed(why) if none_is_sealed => Some(Error::other(why)),
        _ => None,
    })
}
