//! Choosing conda packages, with rattler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rattler_conda_types::{Channel, GenericVirtualPackage, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::{Gateway, RepoData};
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use sealcask_http::{causes, redirect_policy};
use sealcask_manifests::{
    Error, Integrity, IoContext, Layer, LockedPackage, Origin, Platform, Purl, Result, Sha256, TreePath, json,
};
use sealcask_places::{Access, ensure_private_folder, read_bounded, write_atomically};
use serde::{Deserialize, Serialize};

use super::{ECOSYSTEM, Settings, subdir};
use crate::address::Login;
use crate::{Sources, base};

/// How long a solution stands before the channel is asked again.
const FRESH_FOR: SignedDuration = SignedDuration::from_hours(24);
const MAX_SOLUTION_BYTES: u64 = 16 << 20;

/// The packages that `specs` need at `prefix`, less what the base gives.
pub(crate) fn solve(sources: &Sources, specs: &[&str], platform: Platform, prefix: &str) -> Result<Vec<LockedPackage>> {
    let mut packages = solve_whole(sources, specs, platform, prefix)?;
    let by_name: BTreeMap<&str, &LockedPackage> =
        packages.iter().map(|package| (package.purl.name.as_str(), package)).collect();
    let mut pending: Vec<&str> = specs.iter().map(|spec| name_in(spec)).collect();
    let mut needed = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if let Some(package) = by_name.get(name).filter(|_| !base::provides(name) && needed.insert(name.to_owned())) {
            pending.extend(package.dependencies.iter().map(|purl| purl.name.as_str()));
        }
    }
    packages.retain(|package| needed.contains(&package.purl.name));
    Ok(packages)
}

/// Every package that `specs` need at `prefix`.
pub(crate) fn solve_whole(
    sources: &Sources,
    specs: &[&str],
    platform: Platform,
    prefix: &str,
) -> Result<Vec<LockedPackage>> {
    let settings = sources.conda.settings()?;
    let key = Sha256::of(&json::to_compact(&(settings.channel.as_str(), platform, specs, prefix, base::GLIBC))?);
    let file = sources.conda.solutions.join(format!("{}.json", key.hex()));
    let earlier = match Solution::read(&file) {
        Some(solution) if solution.is_fresh() => return Ok(solution.packages),
        stale => stale,
    };
    sources.progress.status("reading conda-forge's index");
    let specs: Vec<MatchSpec> = specs.iter().map(|spec| parse_spec(spec)).collect::<Result<_>>()?;
    let available = match (query(sources, &settings, &specs, platform), earlier) {
        (Ok(available), _) => available,
        (Err(error), Some(Solution { solved, packages, .. })) => {
            sources.progress.warning(&format!("{}; using the packages chosen at {solved:.0}", error.message()));
            return Ok(packages);
        }
        (Err(error), None) => return Err(error),
    };
    let packages = to_locked(&choose(&available, specs, platform)?, &prefix.parse()?)?;
    let solution = Solution { format: Solution::FORMAT, solved: Timestamp::now(), packages };
    // Failing to remember it costs only time.
    let _ = ensure_private_folder(&sources.conda.solutions)
        .and_then(|()| write_atomically(&file, &json::to_compact(&solution)?, Access::Private));
    Ok(solution.packages)
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Solution {
    format: u32,
    solved: Timestamp,
    packages: Vec<LockedPackage>,
}

impl Solution {
    const FORMAT: u32 = 1;

    fn read(file: &Path) -> Option<Self> {
        let bytes = read_bounded(file, MAX_SOLUTION_BYTES).ok()?;
        json::parse_format(&bytes, "a solution", Self::FORMAT, |solution: &Self| solution.format).ok()
    }

    fn is_fresh(&self) -> bool {
        (SignedDuration::ZERO..FRESH_FOR).contains(&Timestamp::now().duration_since(self.solved))
    }
}

/// The channel's index, read at most once by a command and kept for no other.
#[derive(Clone)]
pub(super) struct Index {
    gateway: Gateway,
    runtime: Arc<tokio::runtime::Runtime>,
    _folder: Arc<tempfile::TempDir>,
}

impl Index {
    fn new(settings: &Settings) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("sealcask-index-").tempdir().cannot("write in", std::env::temp_dir())?;
        let cannot_start = |cause: &(dyn std::error::Error + 'static)| {
            Error::other("cannot set up HTTPS").with("cause", causes(cause))
        };
        let runtime = tokio::runtime::Runtime::new().map_err(|cause| cannot_start(&cause))?;
        let has_login = Login::take_from(&mut settings.channel.clone()).is_some();
        let client = settings
            .http
            .builder()?
            .redirect(redirect_policy(has_login))
            .read_timeout(std::time::Duration::from_secs(60))
            .build();
        let client = client.map_err(|cause| cannot_start(&cause))?;
        let gateway = Gateway::builder().with_client(client).with_cache_dir(folder.path()).finish();
        Ok(Self { gateway, runtime: Arc::new(runtime), _folder: Arc::new(folder) })
    }
}

fn query(sources: &Sources, settings: &Settings, specs: &[MatchSpec], platform: Platform) -> Result<Vec<RepoData>> {
    sources.downloads.check_online("conda-forge's index")?;
    let index = sources.conda.index.get((), || Index::new(settings))?;
    let subdirs = [subdir(platform).parse().map_err(Error::other)?, Subdir::NoArch];
    let query = index.gateway.query([Channel::from_url(settings.channel.clone())], subdirs, specs.to_vec());
    let found = index.runtime.block_on(query.recursive(true).execute()).map_err(|cause| {
        // The address may hold a credential.
        let cause = causes(&cause);
        let words: Vec<&str> = cause.split(' ').map(|word| if word.contains("://") { "…" } else { word }).collect();
        Error::other(format!("cannot read conda-forge's index at {}", settings.channel.origin().ascii_serialization()))
            .with("cause", words.join(" "))
            .help("check the network, and `channel_alias`, `proxy_servers` and `ssl_verify` in your .condarc")
    })?;
    Ok(found.repodata)
}

fn choose(available: &[RepoData], specs: Vec<MatchSpec>, platform: Platform) -> Result<Vec<RepoDataRecord>> {
    let wanted = specs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    // These describe the bundle's base, never this machine.
    let virtual_packages = [("__unix", "0"), ("__linux", "6.12"), ("__glibc", base::GLIBC)].map(|(name, version)| {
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

pub(crate) fn name_in(spec: &str) -> &str {
    spec.trim().split([' ', '=', '<', '>', '!', '~', '[']).next().unwrap_or_default()
}
