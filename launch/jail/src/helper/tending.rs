//! What init does while the program runs.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions};

use super::deputy::Deputy;
use super::launcher::Launcher;
use super::relay_sockets::supply_socket;
use crate::channel::{Channel, Report};
use crate::pulse::Pulse;

/// A launcher that goes on puts the pulse off again, so init then keeps time itself.
const WHILE_STOPPED: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Returns when the program or the caller has ended. The kernel then kills whatever is left in the jail.
pub(super) fn tend(
    program: Pid,
    channel: &Channel,
    launcher: &Launcher,
    pulse: &Pulse,
    mut signals: File,
    mut deputy: Option<Deputy<'_>>,
    mut relay: Option<Channel>,
) -> io::Result<()> {
    let mut is_stopped = false;
    loop {
        let own_look = is_stopped.then_some(WHILE_STOPPED);
        let watched = [channel.as_fd(), signals.as_fd(), pulse.as_fd(), relay.as_ref().unwrap_or(channel).as_fd()];
        let [has_ended, is_signalled, is_due, wants_socket] = serve(watched, &mut deputy, own_look)?;
        // The caller has nothing more to say, so this is the end of its process, however that came about.
        if has_ended {
            return Ok(());
        }
        relay.take_if(|relay| wants_socket && supply_socket(relay).is_err());
        // A stopped launcher enforces no limit. The signal is repeated, since a timer of the program's can undo it.
        if is_due || is_stopped {
            pulse.silence();
            let was_stopped = std::mem::replace(&mut is_stopped, launcher.is_stopped());
            if is_stopped || was_stopped {
                signal_all(if is_stopped { Signal::STOP } else { Signal::CONT });
            }
        }
        if !is_signalled {
            continue;
        }
        let mut signal = [0; size_of::<libc::signalfd_siginfo>()];
        signals.read_exact(&mut signal)?;
        if signal.starts_with(&libc::SIGTERM.to_ne_bytes()) {
            signal_all(Signal::TERM);
        }
        while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            deputy.iter_mut().for_each(|deputy| deputy.has_reaped(pid));
            if pid == program {
                let status = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                return channel.send(&Report::Exited { status: status.unwrap_or(1) as u8 }, &[]);
            }
        }
    }
}

/// Waits until there is something to do, takes one call if one waits, and tells which of `others` are readable.
pub(super) fn serve<const N: usize>(
    others: [BorrowedFd<'_>; N],
    deputy: &mut Option<Deputy<'_>>,
    patience: Option<Timespec>,
) -> io::Result<[bool; N]> {
    let deputys = deputy.iter().flat_map(|deputy| [Some(deputy.as_fd()), deputy.allowed_connects()]).flatten();
    let all = others.into_iter().chain(deputys);
    let mut watched: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    retry_on_intr(|| rustix::event::poll(&mut watched, patience.as_ref()))?;
    let readable = std::array::from_fn(|index| !watched[index].revents().is_empty());
    let [calls, connects] = [N, N + 1].map(|index| watched.get(index).map(PollFd::revents));
    if connects.is_some_and(|events| !events.is_empty()) {
        deputy.iter_mut().for_each(Deputy::make_allowed_connect);
    }
    match calls {
        Some(events) if events.contains(PollFlags::IN) => deputy.iter_mut().for_each(Deputy::serve_one),
        // No process is left to make a call.
        Some(events) if !events.is_empty() => *deputy = None,
        _ => {}
    }
    Ok(readable)
}

fn signal_all(signal: Signal) {
    // "Group 1" is kill(-1): every process in the namespace but this one. There may be none.
    let _ = rustix::process::kill_process_group(Pid::INIT, signal);
}
