//! Process 1 of the jail. It builds the root, starts the program, and then reaps.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Gid, Mode, Uid};
use rustix::io::retry_on_intr;
use rustix::mount::MountPropagationFlags;
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};
use sealcask_manifests::layout::{HOME, USER_ID};

use super::Context;
use super::confine::{self, Confinement};
use super::idmap::IdmappedTrees;
use super::mounts::{self, open_host_path};
use super::root::Root;
use crate::channel::{Channel, Filled, Report};
use crate::setup::{Network, SHARED_MEMORY};
use crate::setup_error::{During, SetupResult, Stage};
use crate::{Pipes, sys};

pub(super) fn run(context: Context, mut idmapped: IdmappedTrees) -> SetupResult<()> {
    let Context { setup, channel, .. } = &context;
    let user_umask = rustix::process::umask(Mode::empty());

    // The root comes first, so that all up to the wait below happens while the caller fills it.
    let tree = match &setup.scratch_root {
        Some(folder) => mounts::host_tree(folder.path(), &mut idmapped),
        None => mounts::empty_root(),
    };
    let root = Root { tree: tree.during(Stage::MakeRoot)?, is_private: setup.scratch_root.is_none() };
    if root.is_private {
        channel.send(&Report::RootMade, &[root.tree.as_fd()]).during(Stage::Helper)?;
    }

    // Programs expect their host's name to resolve, and this one does.
    rustix::system::sethostname(b"localhost").during(Stage::Network)?;
    if setup.network != Network::Host {
        sys::raise_loopback().during(Stage::Network)?;
    }

    // No mount may cross to or from the host, and pivot_root refuses shared ones.
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", private).during(Stage::Mounts)?;
    let detached = mounts::detach_all(&setup.mounts, &mut idmapped)?;
    let confinement = Confinement::prepare(setup, &root.tree, &detached)?;

    if root.is_private {
        channel.receive::<Filled>().during(Stage::Helper)?;
    }
    root.assemble(detached)?;
    root.seal().during(Stage::SealRoot)?;
    root.pivot().during(Stage::Pivot)?;

    rustix::process::umask(setup.process.umask.map_or(user_umask, Mode::from));
    become_user().during(Stage::DropPrivileges)?;
    start_program(context, confinement)
}

/// Takes the server's ids, and keeps the capabilities that the rest of the set-up needs.
fn become_user() -> io::Result<()> {
    let (user, group) = (Uid::from_raw(USER_ID), Gid::from_raw(USER_ID));
    let capabilities = rustix::thread::capabilities(None)?;
    rustix::thread::set_keep_capabilities(true)?;
    rustix::thread::set_thread_res_gid(group, group, group)?;
    rustix::thread::set_thread_res_uid(user, user, user)?;
    rustix::thread::set_capabilities(None, capabilities)?;
    // Our memory and our executable are not the program's to see.
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn start_program(context: Context, confinement: Confinement) -> SetupResult<()> {
    // Made by the server's user, the pipes can be opened again as /dev/stdout and the like.
    let (ours, theirs) = pipes().during(Stage::Helper)?;
    let gauges = [Path::new("/proc"), context.setup.tmp.path(), Path::new(SHARED_MEMORY), Path::new(HOME)];
    let open = |path: &Path| open_host_path(path).during_at(Stage::Helper, path);
    let gauges = gauges.into_iter().map(open).collect::<SetupResult<Vec<_>>>()?;
    let signals = context.process.signal_fd(&[libc::SIGCHLD, libc::SIGTERM]).during(Stage::Helper)?;
    let (mut executed, until_executed) = io::pipe().during(Stage::Helper)?;
    let Some(program) = context.process.fork(0).during(Stage::Helper)? else {
        // It must stay open until the exec, or else until the failure has been reported.
        std::mem::forget(until_executed);
        return confine::run(&context, confinement, theirs);
    };
    let Context { channel, host_proc, setup, .. } = context;
    drop((until_executed, theirs, confinement, host_proc, setup));

    // The kernel lets no process change the priority of one with a capability that it lacks. That keeps the program
    // from starving us; the capability is never made effective.
    let (none, permitted) = (CapabilitySet::empty(), CapabilitySet::KILL);
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted, inheritable: none })
        .during(Stage::DropPrivileges)?;

    executed.read_to_end(&mut Vec::new()).during(Stage::Helper)?;
    let handed_over: Vec<OwnedFd> = [ours.stdin, ours.stdout, ours.stderr].into_iter().chain(gauges).collect();
    let borrowed: Vec<_> = handed_over.iter().map(AsFd::as_fd).collect();
    channel.send(&Report::Started, &borrowed).during(Stage::Helper)?;
    drop(handed_over);
    tend(program, &channel, signals.into()).during(Stage::Helper)
}

/// The caller's ends, and the program's.
fn pipes() -> io::Result<(Pipes, Pipes)> {
    let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
    Ok((
        Pipes { stdin: input.1.into(), stdout: output.0.into(), stderr: errors.0.into() },
        Pipes { stdin: input.0.into(), stdout: output.1.into(), stderr: errors.1.into() },
    ))
}

/// Returns when the program or the caller has ended. The kernel then kills whatever is left in the jail.
fn tend(program: Pid, channel: &Channel, mut signals: File) -> io::Result<()> {
    loop {
        let mut watched = [PollFd::new(channel, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)];
        retry_on_intr(|| rustix::event::poll(&mut watched, None))?;
        // The caller has nothing more to say, so this is the end of its process, however that came about.
        if !watched[0].revents().is_empty() {
            return Ok(());
        }
        let mut signal = [0; size_of::<libc::signalfd_siginfo>()];
        signals.read_exact(&mut signal)?;
        if signal.starts_with(&libc::SIGTERM.to_ne_bytes()) {
            // "Group 1" is kill(-1): every process in the namespace but this one. There may be none.
            let _ = rustix::process::kill_process_group(Pid::INIT, Signal::TERM);
        }
        while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            if pid == program {
                let status = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                return channel.send(&Report::Exited { status: status.unwrap_or(1) as u8 }, &[]);
            }
        }
    }
}
