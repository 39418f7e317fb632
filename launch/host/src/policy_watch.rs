//! This host's policies over time. A file counts only once it is whole and has stopped changing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use sealcask_manifests::{Error, PublicKey, Result, Sha256};
use sealcask_supervisor::{Audit, PolicyDigests, PolicySource};
use sealcask_verifier::{Policies, PolicyFile};

use crate::host::Host;
use crate::policies::{Place, Stamp};

/// How long a launch waits for a policy's writer.
const WRITER_PATIENCE: Duration = Duration::from_secs(1);
/// How long a new version must stay as it is before it stops a server.
const SETTLING: Duration = Duration::from_millis(900);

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
        let (places, deadline) = (host.places(), Instant::now() + WRITER_PATIENCE);
        let read = |place: Place| loop {
            let (stamp, file) = (place.stamp(places), place.read(places));
            if place.was_at_rest(places, stamp) {
                return Ok((place, (stamp, file?)));
            }
            if Instant::now() > deadline {
                return Err(Error::other(format!("{} is being written", place.path(places).display()))
                    .help("try again when the program that has it open is done"));
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let files = Place::FIXED.into_iter().chain(Place::drop_ins()?).map(read).collect::<Result<_>>()?;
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
        let (places, mut state) = (self.host.places(), self.state.lock().unwrap_or_else(PoisonError::into_inner));
        let State { whole, changing, settled } = &mut *state;
        let all: BTreeSet<Place> = whole.files.keys().cloned().chain(Place::drop_ins().unwrap_or_default()).collect();
        let mut has_changed = false;
        for place in all {
            let stamp = place.stamp(places);
            if whole.files.get(&place).is_some_and(|(known, _)| *known == stamp) {
                continue;
            }
            match changing.get(&place).filter(|(seen, _)| *seen == stamp) {
                None => drop(changing.insert(place, (stamp, Instant::now()))),
                Some((_, since)) if since.elapsed() < SETTLING => {}
                Some(_) => {
                    if let Some(file) = place.read(places).ok().filter(|_| place.was_at_rest(places, stamp)) {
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
