//! Returning a name, and the configs that pin it, to the bundle before.

use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_sealer::{KeptSpecs, Locked, Sealer};

use super::moved::{Move, Status};
use super::subject::{self, Subject};
use crate::jobs::{Outcomes, carry_on};
use crate::record::Record;

/// A shared config may have gone its own way, so there can be several moves.
pub fn roll_back(sealer: &Sealer, name: &Name) -> Result<Outcomes<Move>> {
    Record::edit(sealer.host(), |record| {
        let mut moves = Vec::new();
        for subject in subject::find(sealer, Some(name))? {
            moves.extend(previous_of(record, &subject)?.map(|previous| (subject, previous)));
        }
        if moves.is_empty() {
            return Err(Error::other(format!("`{name}` has no earlier bundle to return to"))
                .help("there is one after an `update`, or an `add` or `install` over the same name"));
        }
        Ok(carry_on(&**sealer.dialogue(), moves.iter().map(|(subject, to)| return_to(sealer, record, subject, *to))))
    })
}

fn previous_of(record: &Record, subject: &Subject) -> Result<Option<Sha256>> {
    if let Some(binding) = &subject.binding {
        return Ok(binding.previous);
    }
    let pinnings = subject.pinnings(record, |pin| *pin == subject.pin)?;
    Ok(pinnings.iter().find_map(|pinning| record.about(&pinning.file).previous.get(&subject.pin.name).copied()))
}

/// The name moves last, so that running this again finishes a rollback that was cut short.
fn return_to(sealer: &Sealer, record: &mut Record, subject: &Subject, previous: Sha256) -> Result<Move> {
    let (host, dialogue, pin) = (sealer.host(), &**sealer.dialogue(), subject.pin.with_digest(previous));
    let trusted = host.trusted(&pin).map_err(|error| error.context(format!("cannot return to {pin}")))?;
    let earlier = Locked::read(&KeptSpecs::of(host, &pin.name).of_bundle(previous)).ok();
    if earlier.is_none() && !subject.beside.is_empty() {
        dialogue.warning("the earlier spec and lock are not on this machine; restore them from version control");
    }
    let pinnings = subject.pinnings(record, |pinned| *pinned == subject.pin)?;
    subject.replace_specs_beside(host, earlier.as_ref())?;
    pinnings.iter().try_for_each(|pinning| pinning.write(record, previous, dialogue))?;
    if let Some(binding) = &subject.binding {
        let origin = binding.previous_origin.clone();
        sealer.commit(trusted.image(), earlier.as_ref(), origin, || subject.check_name_unmoved(host).map(|()| true))?;
    }
    dialogue.show(&format!("returned to {} as {pin}", one_line(&trusted.manifest().server.label())))?;
    Ok(Move::new(Status::Moved, subject.pin.digest, trusted.image(), &pinnings))
}
