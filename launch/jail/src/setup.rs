//! The helper's orders. Every kind of plan comes down to these.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sealcask_manifests::{NetRule, layout};
use sealcask_protection::Rules;
use serde::{Deserialize, Serialize};

use crate::{Home, JailPlan, Program, Sharing, opener};

/// Where the jail has its own tmpfs for POSIX shared memory.
pub const SHARED_MEMORY: &str = "/dev/shm";

/// The distinct ports that network rules may name. Their sockets and those for `public` must fit in one message.
pub const MAX_PORTS: usize = 180;

#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The scratch folder to use as the root. Without one, the root is a new tmpfs that the caller fills.
    pub(crate) scratch_root: Option<RawPath>,
    pub(crate) sharing: Vec<Sharing>,
    pub(crate) cache: Option<RawPath>,
    pub(crate) known_as: Option<String>,
    /// A folder comes before what is inside it.
    pub(crate) mounts: Vec<Mount>,
    pub(crate) protection: Option<Rules>,
    pub(crate) network: Network,
    pub(crate) tmp: RawPath,
    pub(crate) process: Process,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Network {
    Host,
    /// Loopback and nothing else.
    Closed,
    /// Closed, with sockets through which the caller can serve names and this many ports.
    Relayed {
        ports: usize,
    },
}

impl Network {
    fn relaying(rules: &BTreeSet<NetRule>, may_grow: bool) -> Self {
        // `public` names no port, so its listeners are bound as the server comes to need them.
        const FOR_PUBLIC: usize = 64;
        let named = rules.iter().filter_map(|rule| if let NetRule::To { port, .. } = rule { Some(port) } else { None });
        let ports = named.collect::<BTreeSet<_>>().len()
            + if may_grow || rules.contains(&NetRule::Public) { FOR_PUBLIC } else { 0 };
        Self::Relayed { ports }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Process {
    /// Empty for a probe, which stops just short of running anything.
    pub(crate) command: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) working_folder: RawPath,
    pub(crate) home_folders: Vec<RawPath>,
    pub(crate) home_links: Vec<(RawPath, RawPath)>,
    pub(crate) processes: u64,
    pub(crate) open_files: u64,
    /// `None` keeps the user's.
    pub(crate) umask: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) target: RawPath,
    pub(crate) source: Source,
    pub(crate) access: Access,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Source {
    /// A path of the user's.
    Granted(RawPath),
    /// A folder of sealcask's, whose owner may be changed.
    Own(RawPath),
    /// The host's device at the target's path.
    Device,
    /// An empty tmpfs of this many bytes, or of the kernel's default size.
    Memory(Option<u64>),
    File(Vec<u8>),
    Proc,
    Link(RawPath),
    /// The working folder: empty, unless something is there already.
    WorkingFolder,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) write: bool,
    pub(crate) execute: bool,
    pub(crate) connect: bool,
}

impl Access {
    pub(crate) const READ: Self = Self { write: false, execute: false, connect: false };
    pub(crate) const WRITE: Self = Self { write: true, ..Self::READ };
    pub(crate) const EXECUTE: Self = Self { execute: true, ..Self::READ };
    pub(crate) const ALL: Self = Self { execute: true, ..Self::WRITE };
}

/// A path that can be sent even if it is not UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RawPath(OsString);

impl<P: Into<PathBuf>> From<P> for RawPath {
    fn from(path: P) -> Self {
        Self(path.into().into_os_string())
    }
}

impl RawPath {
    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl Mount {
    pub(crate) fn new(target: impl Into<RawPath>, source: Source, access: Access) -> Self {
        Self { target: target.into(), source, access }
    }
}

impl JailPlan {
    /// A plan with nothing of the host's and an empty home.
    pub fn without_grants(program: Program) -> Self {
        Self {
            program,
            home: Home::Ephemeral,
            grants: Vec::new(),
            porches: Vec::new(),
            protection: None,
            network: BTreeSet::new(),
            network_may_grow: false,
            listen: BTreeSet::new(),
            openers: Vec::new(),
            files: Default::default(),
            home_links: Default::default(),
            tmp: "/tmp".into(),
            working_folder: layout::HOME.into(),
            sharing: Vec::new(),
            cache: None,
            known_as: None,
        }
    }
}

impl From<JailPlan> for Setup {
    fn from(plan: JailPlan) -> Self {
        let Program { command, env, limits, home_folders } = plan.program;
        let home = match plan.home {
            Home::Ephemeral => Source::Memory(Some(limits.home.0)),
            Home::Kept(folder) => Source::Own(folder.into()),
        };
        let mut mounts = vec![
            Mount::new(layout::HOME, home, Access::WRITE),
            Mount::new(&plan.tmp, Source::Memory(Some(limits.tmp.0)), Access::WRITE),
            Mount::new(SHARED_MEMORY, Source::Memory(Some(limits.memory.0)), Access::WRITE),
        ];
        mounts.extend(
            plan.porches.iter().map(|porch| Mount::new(porch, Source::Memory(Some(limits.tmp.0)), Access::WRITE)),
        );
        mounts.extend(plan.grants.into_iter().map(|grant| {
            let access = Access { write: grant.writable, execute: false, connect: grant.connectable };
            Mount::new(grant.inside, Source::Granted(grant.host.into()), access)
        }));
        mounts.extend(plan.files.into_iter().map(|(path, bytes)| Mount::new(path, Source::File(bytes), Access::READ)));
        let opener = |path| Mount::new(path, Source::File(opener::program()), Access::EXECUTE);
        mounts.extend(plan.openers.into_iter().map(opener));
        // What lies in a grant is the host's to make, and may be reached through its links.
        let is_granted = |mount: &Mount| {
            matches!(mount.source, Source::Granted(_)) && plan.working_folder.starts_with(mount.target.path())
        };
        if !mounts.iter().any(is_granted) {
            mounts.push(Mount::new(&plan.working_folder, Source::WorkingFolder, Access::READ));
        }
        let process = Process {
            command,
            env: env.into_iter().collect(),
            working_folder: plan.working_folder.into(),
            home_folders: home_folders.into_iter().map(RawPath::from).collect(),
            home_links: plan.home_links.into_iter().map(|(link, target)| (link.into(), target.into())).collect(),
            processes: limits.processes.get().into(),
            open_files: limits.open_files.get().into(),
            umask: None,
        };
        let (mounts, network) = (with_system_mounts(mounts), Network::relaying(&plan.network, plan.network_may_grow));
        Self {
            scratch_root: None,
            sharing: plan.sharing,
            cache: plan.cache.map(RawPath::from),
            known_as: plan.known_as,
            mounts,
            protection: plan.protection,
            network,
            tmp: plan.tmp.into(),
            process,
        }
    }
}

/// Adds `/proc` and `/dev`, and puts all in the order in which they can be mounted.
pub(crate) fn with_system_mounts(mut mounts: Vec<Mount>) -> Vec<Mount> {
    mounts.push(Mount::new("/proc", Source::Proc, Access::READ));
    for device in ["null", "zero", "full", "random", "urandom"] {
        mounts.push(Mount::new(format!("/dev/{device}"), Source::Device, Access::READ));
    }
    for (name, target) in [("fd", "fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")] {
        let link = Source::Link(format!("/proc/self/{target}").into());
        mounts.push(Mount::new(format!("/dev/{name}"), link, Access::READ));
    }
    mounts.sort_by(|left, right| left.target.path().cmp(right.target.path()));
    mounts
}
