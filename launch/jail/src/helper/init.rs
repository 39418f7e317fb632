//! Process 1 of the jail. It builds the root and starts the program.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use rustix::fs::{Gid, Mode, Uid};
use rustix::mount::MountPropagationFlags;
use rustix::process::{DumpableBehavior, Pid, PidfdFlags, PidfdGetfdFlags};
use rustix::thread::{CapabilitySet, CapabilitySets};
use sealcask_manifests::layout::{HOME, USER_ID};

use super::annexes::Annexes;
use super::confine::{self, Confinement};
use super::deputy::{Bridges, Connects, Deputy};
use super::idmap::IdmappedTrees;
use super::mounts::{self, open_host_path};
use super::root::Root;
use super::{Context, tending};
use crate::channel::{Channel, Filled, Report, Watched};
use crate::pulse::Pulse;
use crate::setup::{Network, SHARED_MEMORY};
use crate::setup_error::{During, SetupResult, Stage};
use crate::{Pipes, sys};

pub(super) fn run(context: Context, mut idmapped: IdmappedTrees, borrowed: Vec<Option<OwnedFd>>) -> SetupResult<()> {
    let Context { setup, channel, .. } = &context;
    let user_umask = rustix::process::umask(Mode::empty());

    // The root comes first, so that all up to the wait below happens while the caller fills it.
    let tree = match &setup.scratch_root {
        Some(folder) => mounts::host_tree(folder.path(), &mut idmapped),
        None => mounts::empty_root(),
    };
    let root = Root { tree: tree.during(Stage::MakeRoot)?, is_private: setup.scratch_root.is_none() };
    let annexes = Annexes::make(&context, borrowed).during(Stage::MakeRoot)?;
    if root.is_private {
        let (report, descriptors) = annexes.report(&root);
        channel.send(&report, &descriptors).during(Stage::Helper)?;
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
    let bridges = Bridges::build(&setup.mounts, &mut idmapped);
    let confinement = Confinement::prepare(&context, &root.tree, &detached)?;

    if root.is_private {
        channel.receive::<Filled>().during(Stage::Helper)?;
    }
    // Only now, since the caller may have moved us to a cgroup whose name is not the program's to see.
    sys::enter_cgroup_namespace().during(Stage::Namespaces)?;
    root.assemble(annexes, setup, detached)?;
    root.seal().during(Stage::SealRoot)?;
    root.pivot().during(Stage::Pivot)?;

    rustix::process::umask(setup.process.umask.map_or(user_umask, Mode::from));
    if setup.scratch_root.is_none() {
        vary_next_pid(&context);
    }
    become_user().during(Stage::DropPrivileges)?;
    start_program(context, confinement, bridges)
}

/// A server that finds its own number in a lock file of an earlier launch would take itself for that one.
fn vary_next_pid(context: &Context) {
    let nanoseconds = rustix::time::clock_gettime(rustix::time::ClockId::Realtime).tv_nsec;
    // A kernel without this setting counts from 2, and the jail holds all the same.
    let _ = context.host_proc.write("sys/kernel/ns_last_pid", &(1000 + nanoseconds / 1000 % 30_000).to_string());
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

fn start_program(context: Context, mut confinement: Confinement, bridges: Bridges) -> SetupResult<()> {
    // Made by the server's user, the pipes can be opened again as /dev/stdout and the like.
    let (ours, theirs) = pipes().during(Stage::Helper)?;
    let gauges = [Path::new("/proc"), context.setup.tmp.path(), Path::new(SHARED_MEMORY), Path::new(HOME)];
    let open = |path: &Path| open_host_path(path).during_at(Stage::Helper, path);
    let gauges = gauges.into_iter().map(open).collect::<SetupResult<Vec<_>>>()?;
    let signals = context.process.signal_fd(&[libc::SIGCHLD, libc::SIGTERM]).during(Stage::Helper)?;
    let (link, program_link) = Channel::pair().during(Stage::Helper)?;
    let (relay_sockets, connectable) = (confinement.relay_sockets.take(), confinement.connectable.take());
    confinement.bind_deputy()?;
    let Some(program) = context.process.fork(0).during(Stage::Helper)? else {
        drop(link);
        // It must stay open until the exec, or else until the failure has been reported.
        return confine::run(&context, confinement, theirs, &ManuallyDrop::new(program_link));
    };
    let Context { process, channel, host_proc, launcher, mut setup } = context;
    // If we fail, the program must not notice and report first.
    let (rules, link) = (setup.protection.take(), ManuallyDrop::new(link));
    let search_path = setup.process.env.iter().filter(|(name, _)| name == "PATH");
    let search_path = search_path.flat_map(|(_, folders)| std::env::split_paths(folders)).collect();
    drop((program_link, theirs, confinement, host_proc, setup));

    // The kernel lets no process change the priority of one with a capability that it lacks. That keeps the program
    // from starving us; the capability is never made effective.
    let (none, permitted) = (CapabilitySet::empty(), CapabilitySet::KILL);
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted, inheritable: none })
        .during(Stage::DropPrivileges)?;

    let watch = receive_watch(&link, program, rules.is_some(), connectable.is_some())?;
    let (connects, to_relay) = io::pipe().during(Stage::Helper)?;
    let (allowed, allow) = io::pipe().during(Stage::Helper)?;
    let pass_on_connects = Connects { to_relay, allowed: Some(allowed), connectable };
    let (refusals, report_refusals) = UnixDatagram::pair().during(Stage::Helper)?;
    let deputy = |watch| {
        Deputy::new(&process, watch, rules.unwrap_or_default(), bridges, report_refusals, pass_on_connects, search_path)
    };
    let mut deputy = watch.map(deputy).transpose().during(Stage::Helper)?;
    while tending::serve([link.as_fd()], &mut deputy, None).during(Stage::Helper)? == [false] {}

    let watch = deputy.as_ref().map(|deputy| [deputy.as_fd(), connects.as_fd(), allow.as_fd(), gauges[0].as_fd()]);
    let relay = relay_sockets.map(|sockets| sockets.hand_over(&channel, watch)).transpose().during(Stage::Network)?;
    let pulse = Pulse::start().during(Stage::Helper)?;
    let callers_pulse = pulse.0.try_clone().during(Stage::Helper)?;
    let handed_over: Vec<OwnedFd> =
        [ours.stdin, ours.stdout, ours.stderr, refusals.into(), callers_pulse].into_iter().chain(gauges).collect();
    let borrowed: Vec<_> = handed_over.iter().map(AsFd::as_fd).collect();
    channel.send(&Report::Started, &borrowed).during(Stage::Helper)?;
    drop((handed_over, connects, allow, ManuallyDrop::into_inner(link)));
    tending::tend(program, &channel, &launcher, &pulse, signals.into(), deputy, relay).during(Stage::Helper)
}

/// The caller's ends, and the program's.
fn pipes() -> io::Result<(Pipes, Pipes)> {
    let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
    Ok((
        Pipes { stdin: input.1.into(), stdout: output.0.into(), stderr: errors.0.into() },
        Pipes { stdin: input.0.into(), stdout: output.1.into(), stderr: errors.1.into() },
    ))
}

/// The watch on the program's calls, unless it has none or has failed.
fn receive_watch(link: &Channel, program: Pid, is_needed: bool, makes_connects: bool) -> SetupResult<Option<OwnedFd>> {
    let Ok((Watched, mut watch)) = link.receive() else { return Ok(None) };
    if is_needed {
        // Until its exec, which waits for our answer, the program's memory is laid out as ours is.
        let address = std::ptr::from_ref(link).addr() as u64;
        sys::read_memory(program.as_raw_pid() as u32, address, &mut [0]).during(Stage::Protection)?;
    }
    if makes_connects {
        let program = rustix::process::pidfd_open(program, PidfdFlags::empty()).during(Stage::Protection)?;
        rustix::process::pidfd_getfd(program, 0, PidfdGetfdFlags::empty()).during(Stage::Protection)?;
    }
    link.send(&Watched, &[]).during(Stage::Helper)?;
    Ok(watch.pop())
}
