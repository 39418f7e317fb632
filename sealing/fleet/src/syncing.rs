//! Comparing this machine with a fleet file, and making it match.

use sealcask_host::{BundleRef, Fleet, Host, Opened, Pin};
use sealcask_manifests::{Error, ErrorKind, Name, Result, Sha256};
use sealcask_places::FileLock;
use sealcask_sealer::{Sealer, anywhere};
use sealcask_supervisor::AuditEvent;
use sealcask_verifier::{Policies, TrustedManifest};

use crate::fetching::fetch;
use crate::report::{Action, Change, Report};

struct Comparison {
    fleet: Fleet,
    listed: Vec<Listed>,
    report: Report,
}

struct Listed {
    bundle: Opened,
    pin: Pin,
    origin: Option<String>,
    /// `None` if the store's copy stays as it is.
    to_store: Option<TrustedManifest>,
}

/// What [`sync`] would change. It writes nothing.
pub fn check(sealer: &Sealer, origin: &str) -> Result<Report> {
    compare(sealer, origin).map(|comparison| comparison.report)
}

pub fn sync(sealer: &Sealer, origin: &str) -> Result<Report> {
    let host = sealer.host();
    let _one_at_a_time = FileLock::exclusive(&host.places().config.join(".sync.lock"))?;
    let outcome = compare(sealer, origin).and_then(|comparison| apply(sealer, comparison));
    outcome.inspect_err(|error| {
        if !matches!(error.kind(), ErrorKind::Usage | ErrorKind::Other) {
            host.audit().record("", &AuditEvent::refused_launch(&error.clone().context("a sync is refused")));
        }
    })
}

fn compare(sealer: &Sealer, origin: &str) -> Result<Comparison> {
    let (host, in_force) = (sealer.host(), sealer.host().policies()?);
    // A file must be able to revoke what it still lists, and to take a revocation back.
    let (policies, last) = (host.without_fleet(in_force.clone()), host.fleet()?);
    // Whoever has stolen a key must not lock its successor out, by a high serial or by revoking it.
    let heeded = last.as_ref().filter(|last| !last.is_disowned_by(&policies));
    let fleet = fetch(origin, if heeded.is_some() { &in_force } else { &policies }, sealer.dialogue())?;
    heeded.map_or(Ok(()), |last| check_follows(&fleet, last))?;
    let (mut listed, mut changes) = (Vec::new(), Vec::new());
    for name in fleet.file.bundles.keys() {
        let server =
            open(sealer, name, &fleet, last.as_ref(), &policies).map_err(|error| error.with("server", name))?;
        let (from, to) = (host.names().get(name)?.map(|binding| binding.digest), server.pin.digest);
        check_is_not_the_users(host, name, to, last.as_ref())?;
        let action = match from {
            None => Some(Action::Install),
            Some(from) if from != to => Some(Action::Replace),
            Some(_) => {
                (server.to_store.is_some() && stored(host, name, to, &policies).is_none()).then_some(Action::Repair)
            }
        };
        changes.extend(action.map(|action| Change { name: name.clone(), action, from, to: Some(to) }));
        listed.push(server);
    }
    let withdrawn = last.iter().flat_map(Fleet::pins).filter(|pin| !fleet.file.bundles.contains_key(&pin.name));
    changes.extend(withdrawn.map(|Pin { name, digest }| Change {
        name,
        action: Action::Withdraw,
        from: Some(digest),
        to: None,
    }));
    let report = Report {
        origin: fleet.origin.clone(),
        serial: fleet.file.serial,
        previous_serial: last.as_ref().map(|last| last.file.serial),
        file_changed: last.is_none_or(|last| (&last.text, &last.signers) != (&fleet.text, &fleet.signers)),
        signers: fleet.signers.iter().map(|signer| policies.labelled(&signer.to_string())).collect(),
        changes,
    };
    Ok(Comparison { fleet, listed, report })
}

fn check_follows(fleet: &Fleet, last: &Fleet) -> Result<()> {
    let (offered, known) = (fleet.file.serial, last.file.serial);
    // A registry could otherwise choose between two signed files, at every run.
    let is_twin = offered == known && fleet.folder.is_none() && last.folder.is_none() && fleet.text != last.text;
    if offered >= known && !is_twin {
        return Ok(());
    }
    let problem = if is_twin {
        "the fleet file has changed, and its serial has not"
    } else {
        "the fleet file has a lower serial than the one in force"
    };
    Err(Error::refused(problem)
        .with("in force", format!("serial {known}, from {}", last.origin))
        .with("offered", format!("serial {offered}"))
        .help("to go back to earlier bundles, list them under a higher serial"))
}

fn check_is_not_the_users(host: &Host, name: &Name, wanted: Sha256, last: Option<&Fleet>) -> Result<()> {
    let Some(current) = host.names().get(name)?.map(|binding| binding.digest).filter(|it| *it != wanted) else {
        return Ok(());
    };
    let is_drift =
        last.is_some_and(|last| last.approved.contains_key(name)) && !host.own_seals().all()?.contains_key(&current);
    if is_drift || host.is_fleets(name) {
        return Ok(());
    }
    Err(Error::refused(format!("the fleet lists `{name}`, and a server of your own has that name"))
        .help(format!("to take the fleet's, run `sealcask remove {name}`, which keeps its home; then sync again")))
}

/// A file that is as it was needs no registry. Any other has each signature fetched again, which is how keys rotate.
fn open(sealer: &Sealer, name: &Name, fleet: &Fleet, last: Option<&Fleet>, policies: &Policies) -> Result<Listed> {
    let reference = &fleet.file.bundles[name];
    let origin = if let BundleRef::Registry(reference) = reference { Some(reference.clone()) } else { None };
    let is_pinned = origin.as_ref().is_some_and(|it| it.contains("@sha256:"));
    let known = last.filter(|last| is_pinned && last.text == fleet.text).and_then(|last| last.approved.get(name));
    let kept = known.and_then(|digest| stored(sealer.host(), name, *digest, policies));
    let is_stored = kept.is_some();
    let bundle = kept.map_or_else(|| anywhere::open(reference, None, sealer.dialogue()), Ok)?;
    let pin = Pin::of(&bundle.image);
    let is_in_place = last.is_some_and(|last| last.pins().any(|it| it == pin));
    let trusted = match bundle.trust(policies) {
        // It cannot run either way, and an incident must not hold up the other servers or the next revocation.
        Err(error) if error.kind() == ErrorKind::Refused && is_in_place => None,
        outcome => Some(outcome?),
    };
    if pin.name != *name {
        return Err(Error::refused(format!("its bundle is `{}`, not `{name}`", pin.name))
            .help("list each server under its bundle's own name"));
    }
    fleet.file.check_grants(name, &policies.ceiling(Some(name)))?;
    Ok(Listed { bundle, pin, origin, to_store: trusted.filter(|_| !is_stored) })
}

/// The store's copy, if it is trusted and whole.
fn stored(host: &Host, name: &Name, digest: Sha256, policies: &Policies) -> Option<Opened> {
    let bundle = host.open(&Pin { name: name.clone(), digest }.bundle()).ok()?;
    bundle.trust(policies).and_then(|trusted| trusted.check_contents(&*bundle.source)).ok().map(|()| bundle)
}

fn apply(sealer: &Sealer, Comparison { fleet, listed, report }: Comparison) -> Result<Report> {
    let host = sealer.host();
    if report.has_drift() {
        let store = |it: &Listed| it.to_store.as_ref().map(|trusted| host.store().install(trusted, &*it.bundle.source));
        let _spared_by_gc = listed.iter().filter_map(store).collect::<Result<Vec<_>>>()?;
        let (names, sha256) = (host.names(), Sha256::of(fleet.text.as_bytes()));
        let (turn, last) = (names.turn()?, host.fleet()?);
        // The user may have installed something while the bundles were on their way.
        listed.iter().try_for_each(|it| check_is_not_the_users(host, &it.pin.name, it.pin.digest, last.as_ref()))?;
        turn.adopt_fleet(fleet, &Vec::from_iter(listed.iter().map(|it| (it.bundle.image.clone(), it.origin.clone()))))?;
        let Report { origin, serial, signers, .. } = &report;
        host.audit().record(
            "",
            &AuditEvent::Sync { origin: origin.clone(), serial: *serial, sha256, signers: signers.clone() },
        );
    }
    if let Err(error) = host.collect_withdrawn() {
        sealer.dialogue().warning(&format!("withdrawn bundles are still in the store: {}", error.summary()));
    }
    let is_new = |name: &Name| report.changes.iter().any(|change| change.name == *name);
    for Listed { pin, .. } in &listed {
        match host.trusted(pin).and_then(|trusted| Ok((trusted, host.store().open(&pin.digest)?))) {
            Ok((trusted, stored)) if is_new(&pin.name) => sealer.warm_up(&trusted, &stored),
            Ok(_) => {}
            Err(error) => {
                sealer.dialogue().warning(&format!("`{}` is listed, and cannot run: {}", pin.name, error.summary()))
            }
        }
    }
    Ok(report)
}
