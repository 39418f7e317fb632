//! Choosing conda packages, with rattler.

use std::collections::BTreeMap;

use rattler_conda_types::{GenericVirtualPackage, MatchSpec, ParseStrictness, RepoDataRecord};
use rattler_repodata_gateway::RepoData;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use sealcask_manifests::{Error, Integrity, Layer, LockedPackage, Origin, Platform, Purl, Result, Sha256, TreePath};

use super::channel::Channel;
use super::index::Index;
use super::names::{ECOSYSTEM, NEWEST_GLIBC, is_in_base, name_in};

impl Channel {
    /// The packages that `specs` need at `prefix`, less what the base gives.
    pub(crate) fn solve(&self, specs: &[&str], platform: Platform, prefix: &str) -> Result<Vec<LockedPackage>> {
        let names = specs.iter().map(|spec| name_in(spec)).filter(|name| !is_in_base(name));
        Ok(needed_by(names, self.solve_whole(specs, platform, prefix)?, |name| !is_in_base(name)))
    }

    /// Every package that `specs` need at `prefix`.
    pub(crate) fn solve_whole(&self, specs: &[&str], platform: Platform, prefix: &str) -> Result<Vec<LockedPackage>> {
        let (settings, progress) = (self.settings()?, &self.downloads.progress);
        let question = (settings.channel.as_str(), platform, specs, prefix, NEWEST_GLIBC);
        let specs: Vec<MatchSpec> = specs.iter().map(|spec| parse_spec(spec)).collect::<Result<_>>()?;
        let read_index = || {
            progress.status("reading conda-forge's index");
            self.downloads.check_online("conda-forge's index")?;
            self.index.get((), || Index::new(&settings))?.query(&settings, &specs, platform)
        };
        self.solutions.get(&question, &**progress, read_index, |available| {
            to_locked(&choose(&available, specs.clone(), platform)?, &prefix.parse()?)
        })
    }
}

/// Those of `packages` that `names` lead to, through the dependencies that `is_followed` accepts.
pub(crate) fn needed_by<'a>(
    names: impl Iterator<Item = &'a str>,
    mut packages: Vec<LockedPackage>,
    is_followed: fn(&str) -> bool,
) -> Vec<LockedPackage> {
    let (mut pending, mut needed) = (Vec::from_iter(names.map(str::to_owned)), Vec::new());
    while let Some(name) = pending.pop() {
        for package in packages.extract_if(.., |package| package.purl.name == name) {
            pending.extend(package.dependencies.iter().map(|purl| purl.name.clone()).filter(|name| is_followed(name)));
            needed.push(package);
        }
    }
    needed.sort_by(|a, b| a.purl.cmp(&b.purl));
    needed
}

fn choose(available: &[RepoData], specs: Vec<MatchSpec>, platform: Platform) -> Result<Vec<RepoDataRecord>> {
    let wanted = specs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    // These describe the bundle's base, never this machine.
    let glibc = format!("2.{NEWEST_GLIBC}");
    let virtual_packages = [("__unix", "0"), ("__linux", "6.12"), ("__glibc", &glibc)].map(|(name, version)| {
        let (name, version) = (name.parse().map_err(Error::other)?, version.parse().map_err(Error::other)?);
        Ok(GenericVirtualPackage { name, version, build_string: "0".parse().map_err(Error::other)? })
    });
    let virtual_packages = virtual_packages.into_iter().collect::<Result<_>>()?;
    let task = SolverTask { specs, virtual_packages, ..SolverTask::from_iter(available.iter().map(RepoData::iter)) };
    resolvo::Solver.solve(task).map(|solution| solution.records).map_err(|cause| {
        Error::other(format!("conda-forge cannot give {wanted} for {platform}"))
            .with("cause", cause)
            .help("check `runtime`, `programs` and `platforms` in the spec, and that your mirror has these packages")
    })
}

fn to_locked(records: &[RepoDataRecord], prefix: &TreePath) -> Result<Vec<LockedPackage>> {
    let purl_of = |record: &RepoDataRecord| {
        Purl::new(ECOSYSTEM, record.package_record.name.as_normalized(), &record.package_record.version.as_str())
    };
    let purls: BTreeMap<String, Purl> = records.iter().map(purl_of).map(|purl| (purl.name.clone(), purl)).collect();
    let lock = |record: &RepoDataRecord| {
        let (about, purl) = (&record.package_record, purl_of(record));
        let hash = about.sha256.ok_or_else(|| {
            Error::other(format!("conda-forge's index has no SHA-256 for {}", purl.label())).help("use another mirror")
        })?;
        Ok(LockedPackage {
            layer: Layer::of(prefix),
            path: prefix.clone(),
            origin: Origin::Registry,
            file: Some(format!("{}/{}", about.subdir, record.identifier)),
            hash: Some(Integrity::Sha256(Sha256(hash.into()))),
            size: about.size,
            license: about.license.clone(),
            dependencies: about.depends.iter().filter_map(|spec| purls.get(name_in(spec)).cloned()).collect(),
            install_scripts: false,
            native_code: about.subdir != "noarch" || purl.name.starts_with("sysroot_"),
            built: None,
            purl,
        })
    };
    let mut packages: Vec<LockedPackage> = records.iter().map(lock).collect::<Result<_>>()?;
    packages.sort_by(|a, b| a.purl.cmp(&b.purl));
    Ok(packages)
}

fn parse_spec(spec: &str) -> Result<MatchSpec> {
    let parsed = MatchSpec::from_str(spec, ParseStrictness::Lenient).ok();
    parsed.filter(|parsed| parsed.channel.is_none() && parsed.url.is_none() && !name_in(spec).is_empty()).ok_or_else(
        || {
            Error::malformed(format!("`{spec}` does not name a conda-forge package"))
                .help("write a name and, if you like, a version, as in `git` or `git=2.47`")
        },
    )
}
