//! From a plan's jail to a started one, by way of what earlier launches have left.

use std::thread;

use sealcask_jail::{Jail, JailPlan, Pipes, Prepared, Sharing};
use sealcask_manifests::{Error, IoContext, Layer, Manifest, Result, layout};
use sealcask_places::Places;
use sealcask_reuse::{CompileCache, CompileCaches, Offer, Offers};
use sealcask_verifier::{BlobSource, Shareable, SharedTree, TrustedManifest};

/// Less is copied in the time that it takes to share it.
const MIN_SHARED_BYTES: u64 = 4 << 20;
/// Less is compiled in the time that it takes to load a cache.
const MIN_COMPILED_BYTES: u64 = 256 << 10;
pub(crate) const CACHE_VARIABLE: &str = "NODE_COMPILE_CACHE";

pub(crate) struct Start<'a> {
    pub(crate) places: &'a Places,
    pub(crate) trusted: &'a TrustedManifest,
    pub(crate) source: &'a dyn BlobSource,
    /// Called when the root is ready, just ahead of the program.
    pub(crate) when_filled: &'a dyn Fn(),
    /// Called with the jail's init while the root is filled, since moving it to a cgroup takes milliseconds.
    pub(crate) admit: Option<&'a (dyn Fn(u32) -> Result<()> + Sync)>,
}

/// What a jail has in common with others.
#[derive(Default)]
pub(crate) struct Shares {
    _offers: Vec<Offer>,
    /// Of the trees that other launches had made.
    pub(crate) borrowed_bytes: u64,
}

impl Start<'_> {
    pub(crate) fn jail(&self, mut plan: JailPlan) -> Result<((Jail, Pipes), Shares)> {
        let manifest = self.trusted.manifest();
        let cache =
            takes_compile_cache(manifest) && !plan.program.env.contains_key(std::ffi::OsStr::new(CACHE_VARIABLE));
        let cache = cache.then(|| CompileCaches::of(self.places).read(self.trusted.digest())).flatten();
        if cache.is_some() {
            plan.cache = Some(layout::COMPILED.into());
            plan.program.env.insert(CACHE_VARIABLE.into(), layout::COMPILED.into());
        }
        let is_worth_it = |part: &Shareable| {
            part.bytes(manifest) >= MIN_SHARED_BYTES && !mounts_inside(&plan, manifest, part.folders())
        };
        let parts: Vec<Shareable> = Shareable::all_of(manifest).filter(is_worth_it).collect();
        // Whatever is wrong with a borrowed tree, or with overlays here, a copy of our own is the remedy.
        if let Some(Ok(started)) = (!parts.is_empty()).then(|| self.sharing(plan.clone(), &parts, cache.as_ref())) {
            return Ok(started);
        }
        Ok((self.verified(Prepared::new(plan)?, &[], cache.as_ref())?, Shares::default()))
    }

    fn sharing(
        &self,
        mut plan: JailPlan,
        parts: &[Shareable],
        cache: Option<&CompileCache>,
    ) -> Result<((Jail, Pipes), Shares)> {
        let manifest = self.trusted.manifest();
        let mut offers: Vec<Offers> = parts.iter().map(|part| Offers::find(self.places, part.key(manifest))).collect();
        plan.sharing.extend(parts.iter().zip(&offers).map(|(part, offers)| Sharing {
            folders: part.folders().iter().map(|folder| (*folder).to_owned()).collect(),
            loans: offers.loans.clone(),
        }));
        let prepared = Prepared::new(plan)?;
        // Without overlays there will be no offer, and other launches need not wait for one.
        offers.truncate(prepared.shared().count());
        let borrowed = parts.iter().zip(prepared.shared()).filter(|(_, tree)| matches!(tree, SharedTree::Offered(_)));
        let borrowed_bytes = borrowed.map(|(part, _)| part.bytes(manifest)).sum();
        let started = self.verified(prepared, parts, cache)?;
        let offers = offers.into_iter().zip(started.0.loans()).filter_map(|(offers, loan)| offers.make(loan)).collect();
        Ok((started, Shares { _offers: offers, borrowed_bytes }))
    }

    fn verified(&self, prepared: Prepared, parts: &[Shareable], cache: Option<&CompileCache>) -> Result<(Jail, Pipes)> {
        let shared = Vec::from_iter(parts.iter().zip(prepared.shared()));
        let (admit, init) = (self.admit, prepared.pid());
        let verified = thread::scope(|scope| {
            let admitting = admit.map(|admit| thread::Builder::new().spawn_scoped(scope, move || admit(init)));
            let verified = self.trusted.fill_beside(self.source, prepared.root(), &shared)?;
            if let Some(admitting) = admitting.transpose().cannot("start", "the server")? {
                admitting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok::<_, Error>(verified)
        })?;
        cache.zip(prepared.cache()).map_or(Ok(()), |(cache, folder)| cache.write_to(folder))?;
        (self.when_filled)();
        prepared.start(verified)
    }
}

/// A shared folder has no room for a mount point.
fn mounts_inside(plan: &JailPlan, manifest: &Manifest, folders: &[&str]) -> bool {
    let granted = plan.grants.iter().map(|grant| &grant.inside);
    let new_files = plan.files.keys().filter(|path| path.to_str().and_then(|path| manifest.entry(path)).is_none());
    let mut mounts = granted.chain(new_files).chain(&plan.porches).chain([&plan.working_folder]);
    mounts.any(|path| folders.iter().any(|folder| path.starts_with(folder)))
}

pub(crate) fn takes_compile_cache(manifest: &Manifest) -> bool {
    let is_script = |path: &str| [".js", ".cjs", ".mjs"].iter().any(|ending| path.ends_with(ending));
    let scripts = manifest.files.iter().filter(|it| is_script(it.path.as_str()) && Layer::of(&it.path) == Layer::App);
    manifest.entry_point.first().is_some_and(|program| program.ends_with("/bin/node"))
        && manifest.entry(layout::COMPILED).is_none()
        && scripts.map(|entry| entry.kind.size()).sum::<u64>() >= MIN_COMPILED_BYTES
}
