//! The process that started the jail, as init sees it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;

use crate::identity::ProcFolder;

/// The `stat` of its main thread.
pub(super) struct Launcher(File);

impl Launcher {
    pub(super) fn parent(host_proc: &ProcFolder) -> io::Result<Self> {
        let pid = Pid::as_raw(rustix::process::getppid());
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::openat(host_proc, format!("{pid}/task/{pid}/stat"), flags, Mode::empty())?.into()))
    }

    /// By Ctrl-Z or any signal. It could not tell us of STOP itself.
    pub(super) fn is_stopped(&self) -> bool {
        let mut stat = [0; 64];
        let stat = self.0.read_at(&mut stat, 0).map_or(&[][..], |count| &stat[..count]);
        // The state follows the name, which may hold anything.
        stat.rsplit(|byte| *byte == b')').next().is_some_and(|rest| rest.starts_with(b" T"))
    }
}
