//! The table that accounts for every entry.

use std::process::ExitCode;

use sealcask_clients::Entry;
use sealcask_manifests::{Error, ErrorKind};
use serde::Serialize;

use super::super::config_file::ConfigFile;
use crate::output;

pub(super) enum Outcome {
    Sealed(String),
    /// It would be sealed or changed, but for `--dry-run`.
    Planned(String),
    Remote,
    Unprotected(String),
    /// It was tried, and is left as it was.
    Failed(String),
    /// It pins a bundle that this machine does not have.
    Unavailable(Error),
}

#[derive(Default, Serialize)]
pub(super) struct Summary {
    entries: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    config: String,
    line: usize,
    entry: String,
    status: &'static str,
    detail: String,
    #[serde(skip)]
    outcome: Outcome,
}

impl Summary {
    pub(super) fn add(&mut self, file: &ConfigFile, entry: &Entry, outcome: Outcome) {
        let (status, detail) = match &outcome {
            Outcome::Sealed(what) => ("sealed", what.clone()),
            Outcome::Planned(what) => ("planned", what.clone()),
            Outcome::Remote => ("remote", "it runs on another machine".to_owned()),
            Outcome::Unprotected(why) | Outcome::Failed(why) => ("unprotected", why.clone()),
            Outcome::Unavailable(error) => ("unavailable", error.message().to_owned()),
        };
        self.entries.push(Row {
            config: file.label(),
            line: entry.line,
            entry: entry.name.clone(),
            status,
            detail,
            outcome,
        });
    }

    pub(super) fn to_text(&self) -> String {
        if self.entries.is_empty() {
            return "no server entries".to_owned();
        }
        let cells = |row: &Row| {
            [format!("{}:{}", row.config, row.line), row.entry.clone(), row.status.to_owned(), row.detail.clone()]
        };
        output::table(["CONFIG", "ENTRY", "STATUS", "DETAIL"], self.entries.iter().map(cells))
    }

    /// An entry that is left as it was still works, so that is a failure only if no entry at all is sealed.
    pub(super) fn exit_code(&self) -> ExitCode {
        let outcomes = || self.entries.iter().map(|row| &row.outcome);
        let none_is_sealed = !outcomes().any(|outcome| matches!(outcome, Outcome::Sealed(_)));
        let failure = outcomes().find_map(|outcome| match outcome {
            Outcome::Unavailable(error) => Some(error.kind()),
            Outcome::Failed(_) if none_is_sealed => Some(ErrorKind::Other),
            _ => None,
        });
        failure.map_or(ExitCode::SUCCESS, |kind| ExitCode::from(kind.exit_code()))
    }
}
