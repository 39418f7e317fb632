//! From a spec to a lock, whatever the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use sealcask_manifests::layout::{HOME, RUNTIME};
use sealcask_manifests::{
    Definitions, Error, Layer, Lock, LockedPackage, LockedPlatform, Origin, Platform, Purl, Result, Sha256, Source,
    Spec, VariableName,
};

use crate::as_of::{self, AsOf};
use crate::checkout::{self, Checkout};
use crate::dispatch::{ecosystem_as_in, ecosystem_of};
use crate::ecosystem::{Ecosystem, FURNISHED_SINCE, PACKING_RULES, Request, Resolved, stale};
use crate::fetch::check_hash;
use crate::{Sources, base, browser, npm, parallel, programs, python};

impl Sources {
    /// Chooses every package, keeping the pins of `previous` where the spec allows. No package's code is run.
    ///
    /// The lock still needs [`Self::complete`] for each platform, and its definitions.
    pub fn resolve(&self, spec: &Spec, folder: &Path, previous: Option<&Lock>) -> Result<Lock> {
        self.downloads.limit_to(spec);
        let platforms = platforms_of(spec);
        let still_holds =
            |lock: &&Lock| check_fresh(spec, folder, lock).is_ok() && lock.platforms.keys().eq(&platforms);
        if let Some(lock) = previous.filter(|lock| !has_local_files(spec, lock)).filter(still_holds) {
            return Ok(lock.clone());
        }
        let pinned = previous.and_then(|previous| previous.platforms.values().find_map(checkout::pinned_in));
        let (spec_digest, checkout) = (spec.digest()?, Checkout::of(self, spec, folder, pinned)?);
        let (spec, now) = (&checkout.spec, as_of::now());
        let cut_off = AsOf::new(spec, now, (ecosystem_of(spec, folder).users_cut_off)(spec, folder, now)?)?;
        let as_of = cut_off.time();
        let is_same_spec = previous.map(|previous| previous.spec_digest) == Some(spec_digest);
        let mut lock: Option<Lock> = None;
        for platform in platforms {
            let pins = previous.and_then(|previous| pins_to_keep(spec, as_of, previous, platform));
            let request = Request { spec, folder, platform, as_of: cut_off, previous: pins.as_ref(), is_same_spec };
            let resolved = self.resolve_platform(&request, checkout.pin.clone())?;
            let lock = match &mut lock {
                Some(lock) => lock,
                empty => empty.insert(new_lock(spec, spec_digest, folder, as_of, &resolved)?),
            };
            lock.platforms.insert(platform, resolved.locked);
        }
        let mut lock = lock.ok_or_else(|| Error::malformed("the spec names no platform"))?;
        // A lock that pins nothing new does not change with the clock.
        if let Some(previous) = previous.filter(|previous| app_of(&lock).is_subset(&app_of(previous)))
            && spec.before.is_none_or(|before| before.0 > as_of)
        {
            lock.resolved_as_of = previous.resolved_as_of.min(as_of);
        }
        Ok(lock)
    }

    /// Refuses to move from `old` to `new` unless the registry that is set now has the server that `old` pins.
    ///
    /// A lock names no registry, so under other settings a private package's name could lead to a stranger's.
    pub fn check_same_publisher(&self, spec: &Spec, folder: &Path, old: &Lock, new: &Lock) -> Result<()> {
        let Some((locked, server)) = server_of(old).filter(|_| old.server.name == new.server.name) else {
            return Ok(());
        };
        let Some(hash) = server.hash.filter(|hash| server_of(new).and_then(|(_, new)| new.hash) != Some(*hash)) else {
            return Ok(());
        };
        let label = server.purl.label();
        let archive = match spec.source {
            Source::Npm(_) => npm::fetch_afresh(self, folder, locked, server),
            Source::Pypi(_) => python::fetch_afresh(self, spec, folder, server),
            _ => return Ok(()),
        };
        archive.and_then(|archive| check_hash(&label, &archive, hash)).map_err(|cause| {
            Error::refused(format!("the registry that is set here does not give the {label} that was sealed"))
                .with("cause", cause.message())
                .help("run this in the folder, and with the registry variables, that the server was sealed with")
                .help("if that release was withdrawn, seal it anew with `sealcask add` or `sealcask lock --update`")
        })
    }

    pub fn is_usual_npm_registry(&self, folder: &Path, address: &str) -> Result<bool> {
        npm::is_usual_registry(self, folder, address)
    }

    fn resolve_platform(&self, request: &Request<'_>, checkout: Option<LockedPackage>) -> Result<Resolved> {
        let choose_base = || match request.previous.map(|previous| base::pinned_in(&previous.packages)) {
            Some(pinned) if !pinned.is_empty() => Ok(pinned),
            _ => base::resolve(self, request.platform),
        };
        let resolve = ecosystem_of(request.spec, request.folder).resolve;
        let (mut resolved, base) = parallel::both(|| resolve(self, request), choose_base)?;
        resolved.locked.packages.extend(base);
        resolved.locked.packages.extend(programs::resolve(self, request)?);
        resolved.locked.packages.extend(browser::resolve(self, request)?.into_iter().chain(checkout));
        resolved.locked.entry_point.extend(request.spec.args.iter().cloned());
        sort(&mut resolved.locked);
        Ok(resolved)
    }
}

/// Refuses a lock that was not made from this spec. It is offline, and writes nothing.
pub fn check_fresh(spec: &Spec, folder: &Path, lock: &Lock) -> Result<()> {
    let ecosystem = ecosystem_as_in(lock, spec, folder);
    let differences = [
        (lock.spec_digest != spec.digest()?, "the spec has changed since it was locked"),
        (lock.name != spec.name, "its name is not the spec's"),
        (lock.permissions != spec.permissions, "its permissions are not the spec's"),
        (lock.about.needs != spec.needs, "its needs are not the spec's"),
        (lock.limits != spec.limits, "its limits are not the spec's"),
        (lock.env != env_of(spec, ecosystem, lock.packing_rules)?, "its `env` is not the spec's"),
        (lock.has_shell() != spec.shell, "it differs from the spec on `shell`"),
        (!spec.platforms.iter().all(|wanted| lock.platforms.contains_key(wanted)), "it lacks one of the platforms"),
        (!(1..=PACKING_RULES).contains(&lock.packing_rules), "it was made by a sealcask that packs by other rules"),
    ];
    match differences.into_iter().find(|(differs, _)| *differs) {
        Some((_, cause)) => Err(stale(cause)),
        None if checkout::is_needed(spec, folder) => Ok(()),
        None => (ecosystem.check_project)(spec, folder, lock),
    }
}

pub(crate) fn sort(locked: &mut LockedPlatform) {
    for packages in [&mut locked.packages, &mut locked.toolchain] {
        packages.sort_by(|a, b| (a.layer, &a.path, &a.purl).cmp(&(b.layer, &b.path, &b.purl)));
    }
}

fn server_of(lock: &Lock) -> Option<(&LockedPlatform, &LockedPackage)> {
    let locked = lock.platforms.get(&Platform::HOST)?;
    Some((locked, locked.packages.iter().find(|package| package.purl == lock.server)?))
}

fn platforms_of(spec: &Spec) -> BTreeSet<Platform> {
    if spec.platforms.is_empty() { BTreeSet::from([Platform::HOST]) } else { spec.platforms.clone() }
}

/// Such files can change while the spec does not.
fn has_local_files(spec: &Spec, lock: &Lock) -> bool {
    let mut packages = lock.platforms.values().flat_map(|locked| &locked.packages);
    matches!(spec.source, Source::Path(_)) || packages.any(|package| package.origin == Origin::File)
}

/// A cut-off that has moved back, or a `before` that has moved at all, asks for another app.
fn pins_to_keep(spec: &Spec, as_of: Timestamp, previous: &Lock, platform: Platform) -> Option<LockedPlatform> {
    let mut pins = previous.platforms.get(&platform)?.clone();
    let is_exact = spec.before.is_some_and(|before| before.0 == as_of);
    if previous.resolved_as_of > as_of || (is_exact && previous.resolved_as_of != as_of) {
        pins.packages.retain(|package| package.layer != Layer::App);
    }
    Some(pins)
}

fn app_of(lock: &Lock) -> BTreeSet<&Purl> {
    let packages = lock.platforms.values().flat_map(|locked| &locked.packages);
    packages.filter(|package| package.layer == Layer::App).map(|package| &package.purl).collect()
}

fn env_of(spec: &Spec, ecosystem: &Ecosystem, rules: u32) -> Result<BTreeMap<VariableName, String>> {
    let usual = [("HOME", HOME), ("LANG", "C.UTF-8"), ("PATH", &format!("{RUNTIME}/bin"))];
    let path = ecosystem.path.filter(|_| rules >= FURNISHED_SINCE).map(|path| ("PATH", path));
    let variables = usual
        .iter()
        .chain(ecosystem.variables)
        .chain(&path)
        .chain(spec.browser.iter().flat_map(|_| &browser::VARIABLES));
    let env = variables.map(|(name, value)| Ok((name.parse()?, (*value).to_owned())));
    env.chain(spec.env.clone().into_iter().map(Ok)).collect()
}

fn new_lock(spec: &Spec, spec_digest: Sha256, folder: &Path, as_of: Timestamp, resolved: &Resolved) -> Result<Lock> {
    Ok(Lock {
        format: Lock::FORMAT,
        name: spec.name.clone(),
        server: resolved.server.clone(),
        spec_digest,
        resolved_as_of: as_of,
        resolver: resolved.resolver.clone(),
        packing_rules: PACKING_RULES,
        env: env_of(spec, ecosystem_of(spec, folder), PACKING_RULES)?,
        permissions: spec.permissions.clone(),
        limits: spec.limits,
        platforms: BTreeMap::new(),
        definitions: Definitions::default(),
        about: spec.about(),
        provenance: BTreeMap::new(),
    })
}
