//! What a server's jail is to hold. None of these types is `Debug`: they carry secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use sealcask_manifests::{Limits, NetRule};
use sealcask_protection::Rules;
use serde::{Deserialize, Serialize};

/// A server and its limits. It names nothing of the host's.
#[derive(Clone)]
pub struct Program {
    /// The program, by its absolute path, and its arguments.
    pub command: Vec<OsString>,
    /// The whole environment.
    pub env: BTreeMap<OsString, OsString>,
    pub limits: Limits,
    /// Folders to make in the home if they are missing, relative to it.
    pub home_folders: Vec<PathBuf>,
}

/// Everything that a verified server gets.
#[derive(Clone)]
pub struct JailPlan {
    pub program: Program,
    pub home: Home,
    pub grants: Vec<PathGrant>,
    /// Folders in memory, in which the server can write the draft of a file that is granted alone.
    pub porches: Vec<PathBuf>,
    /// What is kept from the server in its granted folders. Without any, no call of its is watched for that.
    pub protection: Option<Rules>,
    /// The jail only makes room for these. Nothing gets out unless the caller relays it.
    pub network: BTreeSet<NetRule>,
    /// Whether the caller may add rules while the server runs.
    pub network_may_grow: bool,
    /// The ports inside to which the caller is to relay connections from the host.
    pub listen: BTreeSet<u16>,
    /// Where to put a program that reports the address that it is asked to open. One may cover a file of the bundle.
    pub openers: Vec<PathBuf>,
    /// Read-only files that exist only in memory, by their path inside. One may cover a file of the bundle.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Links to make in the home, relative to it, and where they lead.
    pub home_links: BTreeMap<PathBuf, PathBuf>,
    /// Where the private temporary folder goes.
    pub tmp: PathBuf,
    /// It is an empty folder if nothing else puts one there.
    pub working_folder: PathBuf,
    pub sharing: Vec<Sharing>,
    /// Where an empty folder goes that the caller may fill, and that is then frozen like the root.
    pub cache: Option<PathBuf>,
    /// Root's servers that differ in this have different ids on the host.
    pub known_as: Option<String>,
}

/// Folders of the root that lie in a file system of their own, which other jails can have too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sharing {
    /// No other mount may lie in one.
    pub folders: Vec<String>,
    /// The first that can be had is taken. With none, the file system is new and empty.
    pub loans: Vec<Loan>,
}

/// Where a running launcher holds its shared tree: its process, and two of its descriptors.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Loan {
    pub pid: u32,
    /// A mount namespace in which the tree is attached.
    pub namespace: u32,
    pub tree: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// Empty, in memory, and gone with the jail.
    Ephemeral,
    /// A folder of the host's that belongs to this server, by a path with no link in it.
    Kept(PathBuf),
}

/// A file or folder of the host's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathGrant {
    /// No link is followed on the way to it.
    pub host: PathBuf,
    pub inside: PathBuf,
    pub writable: bool,
    /// Whether it may be connected to, if it is a Unix socket. It says nothing of the sockets in a folder.
    pub connectable: bool,
}
