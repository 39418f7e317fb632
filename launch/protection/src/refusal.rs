//! What was refused, and why.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// It may be neither read nor changed. The others may be read.
    HoldsSecrets,
    /// The user's own tools run what it says.
    RunsCode,
    GrantedToRead,
    /// It holds this launch's grants.
    StatesLaunch,
    /// A git hook that could have stopped git.
    HookCannotRun,
    /// It was looked for in the server's own home, which has none of the user's files. The call went ahead.
    SoughtInHome,
    /// A git hook that runs when git is done.
    HookLeftOut,
    /// A repository's config names it as its excludes or attributes, and git would stage files without them.
    ListOutOfReach,
    /// A protected name in it is granted by its path, and another file must not come to lie there.
    HoldsGrant,
    /// A folder of which only one file is granted.
    BesideGrant,
    /// It was to be started, and is not there.
    NoSuchProgram,
    /// It was to be started, and lies where nothing can be.
    NotOfBundle,
    /// It is no path, but what the server asked the desktop to open.
    Opening,
    /// A Unix socket that is granted only by way of its folder.
    SocketInGrant,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The protected path, which may be a folder above or below the one that was asked for.
    pub path: String,
    pub reason: Reason,
    pub is_change: bool,
}
