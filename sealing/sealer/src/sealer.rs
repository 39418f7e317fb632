//! The two steps that every way of sealing shares: spec to lock, and lock to bundle.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use sealcask_host::Host;
use sealcask_jail::Scratch;
use sealcask_manifests::{
    CutOff, Definitions, Error, ErrorKind, Lock, LockedPackage, LockedPlatform, Manifest, Platform, Result, Sha256,
    Spec,
};
use sealcask_scan::Screen;
use sealcask_sources::{Network, SourceState, Sources, Vet};
use sealcask_supervisor::{Server, Unsigned, check_startup};
use sealcask_tree::Tree;

use crate::dialogue::Dialogue;
use crate::locked::Locked;
use crate::{no_secrets, remedies, spare_files};

pub struct Sealer {
    host: Host,
    dialogue: Arc<dyn Dialogue>,
    network: Network,
    /// Made on first use, since that writes to the cache.
    sources: OnceCell<Sources>,
    pub(crate) screen: Arc<Screen>,
    last_tree: RefCell<Option<LockedTree>>,
    /// What each bundle that was built from a `path:` was built from.
    pub(crate) source_states: RefCell<BTreeMap<Sha256, SourceState>>,
}

#[derive(derive_more::From)]
pub enum LockError {
    /// Everything was resolved and fetched, and then the server did not start or did not answer.
    StartUp(Error),
    #[from]
    Other(Error),
}

impl From<LockError> for Error {
    fn from((LockError::StartUp(error) | LockError::Other(error)): LockError) -> Self {
        error
    }
}

/// Long work, which ends when this is dropped.
pub(crate) struct Working<'a>(&'a dyn Dialogue);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.set_working(false);
    }
}

/// The tree that a lock was just made from. Building that lock would only make it again.
struct LockedTree {
    spec_digest: Sha256,
    locked: LockedPlatform,
    tree: Tree,
}

impl Sealer {
    pub fn new(host: Host, network: Network, dialogue: Arc<dyn Dialogue>) -> Self {
        Self {
            host,
            dialogue,
            network,
            sources: OnceCell::new(),
            screen: Arc::default(),
            last_tree: RefCell::new(None),
            source_states: RefCell::default(),
        }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn dialogue(&self) -> &Arc<dyn Dialogue> {
        &self.dialogue
    }

    pub fn sources(&self) -> Result<&Sources> {
        if let Some(sources) = self.sources.get() {
            return Ok(sources);
        }
        let host = self.host.clone();
        let spare_files = Box::new(move |folder: &Path, wanted: &_| spare_files::find(&host, folder, wanted));
        let (screen, places, dialogue) = (self.screen.clone(), self.host.places().clone(), self.dialogue.clone());
        let vet: Vet = Box::new(move |sources, packages| screen.check(packages, &places, sources, &*dialogue));
        let sources = Sources::new(self.host.places(), self.network, self.dialogue.clone(), spare_files, vet)?;
        Ok(self.sources.get_or_init(|| sources))
    }

    /// Resolves the spec in `folder`, keeping the pins of `previous`, and runs the start-up check. Writes nothing.
    pub fn lock(&self, spec: &Spec, folder: &Path, previous: Option<&Lock>) -> Result<Lock, LockError> {
        no_secrets::check(spec)?;
        sealcask_jail::probe()?;
        let _working = self.work();
        let mut lock = self.sources()?.resolve(spec, folder, previous)?;
        self.screen_lock(spec, &lock)?;
        if !is_kept_as_it_was(&lock, previous) {
            lock.provenance = self.provenance_of(spec, folder, &lock, previous)?;
        }
        match self.complete(spec, folder, lock.clone(), previous) {
            // Builds run before the files can be looked at.
            Err(LockError::Other(error))
                if error.evidence().any(|(_, text)| text.contains("version `GLIBC_"))
                    && self.sources()?.take_newest_glibc(&mut lock, Platform::HOST, "a build")? =>
            {
                self.complete(spec, folder, lock, previous)
            }
            outcome => outcome,
        }
    }

    /// Like [`Self::lock`], for a project of which only code has changed: no resolver is asked.
    pub fn lock_alike(&self, spec: &Spec, folder: &Path, previous: &Lock) -> Result<Lock, LockError> {
        if sealcask_sources::check_fresh(spec, folder, previous).is_err() {
            return self.lock(spec, folder, Some(previous));
        }
        let _working = self.work();
        self.screen_lock(spec, previous)?;
        self.complete(spec, folder, previous.clone(), Some(previous))
    }

    fn complete(&self, spec: &Spec, folder: &Path, mut lock: Lock, previous: Option<&Lock>) -> Result<Lock, LockError> {
        let (mut host_tree, is_kept) = (None, is_kept_as_it_was(&lock, previous));
        for platform in Vec::from_iter(lock.platforms.keys().copied()) {
            let tree = self.sources()?.complete(spec, folder, &mut lock, platform)?;
            if !is_kept {
                lock.about = sealcask_sources::describe(spec, &lock.server, &lock.platforms[&platform], &tree);
            }
            host_tree = host_tree.or((platform == Platform::HOST).then_some(tree));
        }
        let packed = BTreeSet::from_iter(lock.all_packages().map(|package| package.purl.clone()));
        lock.provenance.retain(|purl, _| packed.contains(purl));
        previous.into_iter().for_each(|previous| keep_foreign_builds(&mut lock, previous));
        lock.definitions = match (&spec.check.skip, &host_tree) {
            (Some(reason), _) => Definitions { skipped: Some(reason.clone()), ..Definitions::default() },
            (None, Some(tree)) => self.check(spec, &lock, tree)?,
            (None, None) => self.check_on_this_platform(spec, folder, &lock)?,
        };
        remedies::warnings(&lock).iter().for_each(|warning| self.dialogue.warning(warning));
        let remember =
            |tree| LockedTree { spec_digest: lock.spec_digest, locked: lock.platforms[&Platform::HOST].clone(), tree };
        self.last_tree.replace(host_tree.map(remember));
        Ok(lock)
    }

    /// Writes the bundle to `output`, and returns its digest.
    pub(crate) fn build(&self, locked: &Locked, platform: Platform, output: &Path) -> Result<Sha256> {
        let _working = self.work();
        let (manifest, tree) = self.lay_out(locked, platform)?;
        let dialogue = &*self.dialogue;
        dialogue.status("packing");
        dialogue.expect_packing(manifest.unpacked_bytes());
        self.pack(&manifest, &tree, output)
    }

    /// What the bundle would hold.
    pub(crate) fn lay_out(
        &self,
        Locked { spec, lock, folder }: &Locked,
        platform: Platform,
    ) -> Result<(Manifest, Tree)> {
        let tree = match self.last_tree.take() {
            Some(last)
                if last.spec_digest == lock.spec_digest && lock.platforms.get(&platform) == Some(&last.locked) =>
            {
                last.tree
            }
            _ => self.sources()?.lay_out(spec, folder, lock, platform)?,
        };
        let locked = &lock.platforms[&platform];
        let manifest = Manifest {
            format: Manifest::FORMAT,
            name: lock.name.clone(),
            version: lock.server.version.clone(),
            resolved_as_of: lock.resolved_as_of,
            platform,
            lock_digest: lock.digest()?,
            entry_point: locked.entry_point.clone(),
            env: lock.env.clone(),
            permissions: lock.permissions.clone(),
            limits: lock.limits,
            server: lock.server.clone(),
            packages: locked.packages.iter().map(LockedPackage::to_package).collect(),
            definitions: Definitions::default(),
            extensions: BTreeMap::new(),
            critical: BTreeSet::new(),
            files: tree.entries(),
        };
        Ok((manifest.described_by(lock), tree))
    }

    /// What the server shows with a project's files as they are now. The next build packs those very files.
    pub(crate) fn definitions_now(&self, Locked { spec, lock, folder }: &Locked) -> Result<Definitions> {
        let _working = self.work();
        let tree = self.sources()?.lay_out(spec, folder, lock, Platform::HOST)?;
        let definitions = self.check(spec, lock, &tree)?;
        let locked = lock.platforms[&Platform::HOST].clone();
        self.last_tree.replace(Some(LockedTree { spec_digest: lock.spec_digest, locked, tree }));
        Ok(definitions)
    }

    pub(crate) fn work(&self) -> Working<'_> {
        self.dialogue.set_working(true);
        Working(&*self.dialogue)
    }

    fn check(&self, spec: &Spec, lock: &Lock, tree: &Tree) -> Result<Definitions, LockError> {
        self.dialogue.status("checking that the server starts");
        let root = Scratch::new()?;
        tree.write_to(root.path())?;
        let locked = &lock.platforms[&Platform::HOST];
        let entry_point = [locked.entry_point.as_slice(), &spec.check.args].concat();
        let env = lock.env.clone().into_iter().chain(spec.check.env.clone()).collect();
        let start = || {
            let server =
                Unsigned { entry_point: &entry_point, env: &env, permissions: &lock.permissions, limits: lock.limits };
            Server::start_unsigned(&root, server)
        };
        check_startup(&start, &spec.check).map_err(|error| match error.kind() {
            ErrorKind::NoJail => LockError::Other(error),
            _ => LockError::StartUp(remedies::for_failed_check(error, spec, locked)),
        })
    }

    /// A spec for other platforms only still needs definitions, and they do not depend on the CPU.
    fn check_on_this_platform(&self, spec: &Spec, folder: &Path, pinned: &Lock) -> Result<Definitions, LockError> {
        let mut here = spec.clone();
        here.platforms = BTreeSet::from([Platform::HOST]);
        let explain = |error: Error| {
            error.help(format!(
                "the start-up check needs the server for {}; `skip` under [check] does without it",
                Platform::HOST
            ))
        };
        let mut lock = self.sources()?.resolve(&here, folder, None).map_err(explain)?;
        if lock.server != pinned.server {
            here.before = Some(CutOff(pinned.resolved_as_of));
            lock = self.sources()?.resolve(&here, folder, None).map_err(explain)?;
        }
        if lock.server != pinned.server {
            let (found, pinned) = (lock.server.label(), pinned.server.label());
            return Err(
                explain(Error::other(format!("the check would run {found}, and the lock pins {pinned}"))).into()
            );
        }
        self.screen_lock(&here, &lock)?;
        let tree = self.sources()?.complete(&here, folder, &mut lock, Platform::HOST).map_err(explain)?;
        self.check(&here, &lock, &tree)
    }
}

/// A lock that records neither provenance nor a description gains none until something else in it changes.
fn is_kept_as_it_was(lock: &Lock, previous: Option<&Lock>) -> bool {
    previous.is_some_and(|previous| {
        let release = |lock: &Lock| (lock.spec_digest, lock.server.clone(), lock.resolved_as_of);
        // `adopt` hands in one that it has only just resolved.
        previous.definitions != Definitions::default()
            && previous.provenance.is_empty()
            && previous.about.is_empty()
            && release(previous) == release(lock)
    })
}

/// What building gives on another platform can be learnt only there. It stands while the same inputs are pinned.
fn keep_foreign_builds(lock: &mut Lock, previous: &Lock) {
    let inputs = |locked: &LockedPlatform| {
        let packages = locked.packages.iter().chain(&locked.toolchain);
        Vec::from_iter(packages.map(|package| (package.purl.clone(), package.path.clone(), package.hash)))
    };
    let is_same_spec = lock.spec_digest == previous.spec_digest;
    for (platform, locked) in lock.platforms.iter_mut().filter(|(platform, _)| **platform != Platform::HOST) {
        if let Some(old) = previous.platforms.get(platform).filter(|old| is_same_spec && inputs(old) == inputs(locked))
        {
            let built = locked.packages.iter_mut().zip(&old.packages).filter(|(_, old)| old.built.is_some());
            built.for_each(|(package, old)| package.clone_from(old));
        }
    }
}
