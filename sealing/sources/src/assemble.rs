//! From a lock to the whole tree of a bundle, whatever the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sealcask_manifests::{
    ByteSize, Error, Integrity, Layer, Lock, LockedPackage, LockedPlatform, Origin, Platform, Purl, Result, Sha256,
    Spec,
};
use sealcask_tree::Tree;

use crate::checkout::{self, Checkout};
use crate::conda::usual_glibc;
use crate::dispatch::{ecosystem_as_in, ecosystem_of};
use crate::ecosystem::{FURNISHED_SINCE, Layout, Purpose, stale};
use crate::locking::{check_fresh, sort};
use crate::{Sources, base, browser, debian, elf, forbidden, furniture, parallel, programs, shell, writable};

impl Sources {
    /// Lays out a lock that was just resolved, and adds to it what only the packages' files can tell.
    pub fn complete(&self, spec: &Spec, folder: &Path, lock: &mut Lock, platform: Platform) -> Result<Tree> {
        if spec.browser.is_some() {
            self.take_newest_glibc(lock, platform, "the browser")?;
        }
        let (tree, found) = self.assemble(spec, folder, lock, platform, Purpose::Lock)?;
        if let Some((_, file)) = elf::needed_glibc(&tree, platform)?.filter(|(glibc, _)| *glibc > usual_glibc(platform))
            && self.take_newest_glibc(lock, platform, file.as_str())?
        {
            return self.complete(spec, folder, lock, platform);
        }
        self.downloads.check_size(download_size(&found.packages))?;
        for missing in elf::check_libraries(&tree, platform, &found.entry_point, &spec.optional_libraries)? {
            self.progress.warning(&missing);
        }
        lock.platforms.insert(platform, found);
        Ok(tree)
    }

    /// Pins the newest glibc for the sake of `what`. Tells whether the lock had another, and so is to be completed anew.
    pub fn take_newest_glibc(&self, lock: &mut Lock, platform: Platform, what: &str) -> Result<bool> {
        let Some(locked) = lock.platforms.get_mut(&platform) else { return Ok(false) };
        let has_changed = base::take_newest_glibc(self, &mut locked.packages, platform)?;
        if has_changed {
            self.progress.warning(&format!("{what} needs a newer glibc, so this bundle needs a processor with AVX2"));
        }
        Ok(has_changed)
    }

    /// The tree that `lock` pins. Every archive is checked against its hash, and the lock against what they hold.
    pub fn lay_out(&self, spec: &Spec, folder: &Path, lock: &Lock, platform: Platform) -> Result<Tree> {
        check_fresh(spec, folder, lock)?;
        let has_steps = !spec.build_scripts.is_empty() || !locked_for(lock, platform)?.toolchain.is_empty();
        if platform == Platform::HOST && (ecosystem_as_in(lock, spec, folder).needs_jail || has_steps) {
            sealcask_jail::probe()?;
        }
        let (tree, found) = self.assemble(spec, folder, lock, platform, Purpose::Build)?;
        check_as_locked(locked_for(lock, platform)?, &found)?;
        Ok(tree)
    }

    fn assemble(
        &self,
        spec: &Spec,
        folder: &Path,
        lock: &Lock,
        platform: Platform,
        purpose: Purpose,
    ) -> Result<(Tree, LockedPlatform)> {
        let mut found = locked_for(lock, platform)?.clone();
        self.announce(spec, platform, &found.packages)?;
        let checkout = Checkout::as_locked(self, spec, folder, checkout::pinned_in(&found))?;
        found.packages.retain(|package| package.origin != Origin::Checkout);
        let mut browser: Vec<_> = found.packages.extract_if(.., |package| debian::is_package(package)).collect();
        browser.retain(|_| spec.browser.is_some());
        let spec = &checkout.spec;
        let mut base_packages = base::pinned_in(&found.packages);
        found.packages.retain(|package| package.layer != Layer::Base);
        let mut programs = found.packages.extract_if(.., |package| programs::is_program(package)).collect();
        found.entry_point.truncate(found.entry_point.len().saturating_sub(spec.args.len()));

        let ecosystem = ecosystem_of(spec, folder);
        let (base, ()) =
            parallel::both(|| base::lay_out(self, &base_packages, platform), || (ecosystem.prepare)(self, &found))?;
        let is_furnished = lock.packing_rules >= FURNISHED_SINCE;
        let host = lock.platforms.get(&Platform::HOST);
        let layout = Layout { spec, folder, platform, server: &lock.server, base: &base, host, purpose, is_furnished };
        let (browser_files, upper) = parallel::both(
            || browser::unpack(self, folder, &browser),
            || (ecosystem.lay_out)(self, &layout, &mut found),
        )?;
        let mut tree = Tree::merged([base, upper])?;
        programs::add_to(&mut tree, self, &programs::entries_of(spec), platform, &mut programs)?;
        if spec.browser.is_some() {
            browser::add_to(&mut tree, platform, &mut browser, browser_files)?;
            browser::suit_node(&mut tree, &mut found.entry_point, &self.spool)?;
        }
        writable::add_links(&mut tree, spec)?;
        if is_furnished && purpose == Purpose::Lock {
            furniture::pin_what_is_needed(self, &mut tree, platform, &found.entry_point, &mut base_packages)?;
        }
        if is_furnished {
            furniture::add_tables(&mut tree, &self.spool)?;
        }

        if spec.shell {
            shell::add_to(&mut tree, &self.spool)?;
        }
        found.entry_point.extend(spec.args.iter().cloned());
        found.packages.extend(base_packages.into_iter().chain(programs).chain(browser).chain(checkout.pin.clone()));
        link_edges(&mut found.packages);
        sort(&mut found);
        forbidden::check(&tree, &found.packages, spec.shell)?;
        Ok((tree, found))
    }

    fn announce(&self, spec: &Spec, platform: Platform, packages: &[LockedPackage]) -> Result<()> {
        let total = download_size(packages);
        let missing = download_size(packages.iter().filter(|package| !self.downloads.has(package)));
        self.progress.note(&format!(
            "{} for {platform}: {} packages, {}, of which {} to download",
            spec.name,
            packages.len(),
            ByteSize(total).rounded(),
            ByteSize(missing).rounded()
        ));
        self.progress.status("unpacking");
        self.downloads.limit_to(spec);
        self.downloads.check_size(total)
    }
}

fn locked_for(lock: &Lock, platform: Platform) -> Result<&LockedPlatform> {
    lock.platforms.get(&platform).ok_or_else(|| {
        let locked: Vec<String> = lock.platforms.keys().map(Platform::to_string).collect();
        Error::other(format!("the lock has nothing for {platform}"))
            .with("locked", locked.join(", "))
            .help(format!("add \"{platform}\" to `platforms` in the spec and run `sealcask lock`"))
    })
}

/// An archive that is unpacked at several places counts once.
fn download_size<'a>(packages: impl IntoIterator<Item = &'a LockedPackage>) -> u64 {
    let sizes: BTreeMap<Integrity, u64> =
        packages.into_iter().filter_map(|package| package.hash.zip(package.size)).collect();
    sizes.into_values().fold(0, u64::saturating_add)
}

/// Leaves only the edges that lead to a package in the bundle.
fn link_edges(packages: &mut [LockedPackage]) {
    let present: BTreeSet<Purl> = packages.iter().map(|package| package.purl.clone()).collect();
    packages.iter_mut().for_each(|package| package.dependencies.retain(|purl| present.contains(purl)));
}

fn check_as_locked(locked: &LockedPlatform, found: &LockedPlatform) -> Result<()> {
    if let Some((locked, found)) = locked.packages.iter().zip(&found.packages).find(|(locked, found)| locked != found) {
        let label = locked.purl.label();
        return Err(match (&locked.built, &found.built) {
            (Some(expected), Some(made)) if expected != made && locked.purl == found.purl => {
                built_otherwise(&label, expected, made)
            }
            (None, Some(_)) => stale(format!("it does not record what building {label} gives on this platform")),
            _ => stale(format!("what it says of {label} is not what that package's files say")),
        });
    }
    if locked != found {
        return Err(stale("its entry point or its list of packages is not what the packages' files give"));
    }
    Ok(())
}

fn built_otherwise(label: &str, expected: &BTreeMap<String, Sha256>, made: &BTreeMap<String, Sha256>) -> Error {
    let shown = |hash: Option<&Sha256>| hash.map_or("no such file".to_owned(), Sha256::to_string);
    let error = Error::mismatch(format!("building {label} did not give the files that the lock records"));
    let first = expected.keys().chain(made.keys()).find(|file| expected.get(*file) != made.get(*file));
    first
        .into_iter()
        .fold(error, |error, file| {
            error.with("file", file).with("expected", shown(expected.get(file))).with("found", shown(made.get(file)))
        })
        .help("its build may depend on the time or on chance; if so, only `sealcask add` can seal it")
}
