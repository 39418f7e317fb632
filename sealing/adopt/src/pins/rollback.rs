//! `rollback`

use std::process::ExitCode;

use clap::Args;
use sealcask_bundle::Names;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_places::Places;

use super::super::carry_on;
use super::super::record::Record;
use super::super::specs::{Locked, open_trusted};
use super::subject::{self, Subject};
use crate::commands::seal::history_folder;
use crate::output;

#[derive(Args)]
pub(crate) struct RollbackArgs {
    /// The bundle
    name: Name,
}

impl RollbackArgs {
    pub(in crate::commands::adopt) fn run(self) -> Result<ExitCode> {
        let places = Places::from_env()?;
        let mut record = Record::lock(&places)?;
        let mut moves = Vec::new();
        for subject in subject::find(&places, &record, Some(&self.name))? {
            moves.extend(previous_of(&record, &subject)?.map(|previous| (subject, previous)));
        }
        if moves.is_empty() {
            return Err(Error::other(format!("`{}` has no earlier bundle to return to", self.name))
                .help("there is one after an `update`, or an `add` or `install` over the same name"));
        }
        Ok(carry_on(moves.iter().map(|(subject, previous)| roll_back(&places, &mut record, subject, *previous))))
    }
}

fn previous_of(record: &Record, subject: &Subject) -> Result<Option<Sha256>> {
    if let Some(binding) = &subject.binding {
        return Ok(binding.previous);
    }
    let pinnings = subject.pinnings(record)?;
    Ok(pinnings.iter().find_map(|pinning| record.about(&pinning.file).previous.get(&subject.pin.name).copied()))
}

/// The name moves last, so that running this again finishes a rollback that was cut short.
fn roll_back(places: &Places, record: &mut Record, subject: &Subject, previous: Sha256) -> Result<()> {
    let pin = subject.pin.with_digest(previous);
    let trusted = open_trusted(places, &pin).map_err(|error| error.context(format!("cannot return to {pin}")))?;
    let earlier = Locked::read(&history_folder(places, &pin.name, pin.digest)).ok();
    let (mut pinnings, has_specs_beside) =
        (subject.pinnings(record)?, subject.folders.len() > usize::from(subject.binding.is_some()));
    if earlier.is_none() && has_specs_beside {
        output::warning("the earlier spec and lock are not on this machine; restore them from version control");
    }
    subject.replace_specs(places, earlier.as_ref())?;
    for pinning in &mut pinnings {
        pinning.entries.retain(|(_, pinned)| *pinned == subject.pin);
        pinning.write(record, previous)?;
    }
    if subject.binding.is_some() {
        Names::new(places).roll_back(&pin.name)?;
    }
    output::report(format_args!("returned to {} as {pin}", one_line(&trusted.manifest().server.label())))
}
