//! This host's policies over time. A file counts only once it is whole and has stopped changing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use sealcask_manifests::{Error, PublicKey, Result, Sha256};
use sealcask_places::Places;
use sealcask_supervisor::{Audit, PolicyDigests, PolicySource};
use sealcask_verifier::{Policies, PolicyFile};

use crate::at_rest::{SETTLING, Stamp, read_at_rest, stamp, was_at_rest};
use crate::host::Host;
use crate::policies::Place;

const MAX_DROP_INS: usize = 256;

#[derive(Clone)]
pub(crate) struct Snapshot {
    files: BTreeMap<Place, (Stamp, Option<PolicyFile>)>,
    own_seals: BTreeMap<Sha256, PublicKey>,
}

pub(crate) struct PolicyWatch {
    host: Host,
    state: Mutex<State>,
}

struct State {
    whole: Snapshot,
    /// The files that differ from it, each with since when it has been as it is.
    changing: BTreeMap<Place, (Stamp, Instant)>,
    settled: Option<Arc<Policies>>,
}

impl Snapshot {
    pub(crate) fn take(host: &Host) -> Result<Self> {
        let (places, drop_ins) = (host.places(), Place::drop_ins()?);
        if drop_ins.len() > MAX_DROP_INS {
            return Err(Error::malformed(format!(
                "{} is past the limit of {MAX_DROP_INS} files",
                Places::SYSTEM_POLICIES
            )));
        }
        let read = |place: Place| {
            let path = place.path(places);
            read_at_rest(&path, || Ok((stamp(&path), place.read(places)?))).map(|version| (place, version))
        };
        let files = Place::FIXED.into_iter().chain(drop_ins).map(read).collect::<Result<_>>()?;
        Ok(Self { files, own_seals: host.own_seals().all()? })
    }

    pub(crate) fn policies(&self) -> Policies {
        let mut policies = Policies { own_seals: self.own_seals.clone(), ..Policies::default() };
        for (place, (_, file)) in &self.files {
            file.iter().for_each(|file| place.add_to(&mut policies, file.clone()));
        }
        policies
    }
}

impl PolicyWatch {
    pub(crate) fn from(host: &Host, whole: Snapshot) -> Self {
        Self { host: host.clone(), state: Mutex::new(State { whole, changing: BTreeMap::new(), settled: None }) }
    }
}

impl PolicySource for PolicyWatch {
    fn now(&self) -> Result<Policies> {
        self.host.policies()
    }

    /// Each file is judged alone, so that a broken one does not hold up a revocation in another.
    fn settled(&self) -> Option<Arc<Policies>> {
        let (places, mut state) = (self.host.places(), self.state.lock());
        let State { whole, changing, settled } = &mut *state;
        let all: BTreeSet<Place> = whole.files.keys().cloned().chain(Place::drop_ins().unwrap_or_default()).collect();
        let mut has_changed = false;
        for place in all {
            let path = place.path(places);
            let stamp = stamp(&path);
            if whole.files.get(&place).is_some_and(|(known, _)| *known == stamp) {
                continue;
            }
            match changing.get(&place).filter(|(seen, _)| *seen == stamp) {
                None => drop(changing.insert(place, (stamp, Instant::now()))),
                Some((_, since)) if since.elapsed() < SETTLING => {}
                Some(_) => {
                    if let Some(file) = place.read(places).ok().filter(|_| was_at_rest(&path, stamp)) {
                        changing.remove(&place);
                        whole.files.insert(place, (stamp, file));
                        has_changed = true;
                    }
                }
            }
        }
        if has_changed {
            self.host.audit_under(settled.insert(Arc::new(whole.policies())));
        }
        settled.clone()
    }
}

impl Host {
    /// The log, with each change to `policies` that it did not have yet.
    pub(crate) fn audit_under(&self, policies: &Policies) -> Audit {
        let digest_of = |file: &PolicyFile| Some((file.path.as_ref()?.display().to_string(), file.policy.digest?));
        let audit = Audit::new(self.places(), policies.audit_rules());
        audit.policies_are(&PolicyDigests::from_iter(policies.files().filter_map(digest_of)));
        audit
    }
}
