//! The timer at which init looks whether its caller has been stopped. A caller that runs keeps putting it off, so that
//! an idle jail is never woken.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

const INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Pulse(pub(crate) OwnedFd);

impl Pulse {
    pub(crate) fn start() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let pulse = Self(rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?);
        pulse.put_off(Duration::ZERO).map(|()| pulse)
    }

    pub(crate) fn put_off(&self, by: Duration) -> io::Result<()> {
        let spec = |duration| Timespec::try_from(duration).map_err(io::Error::other);
        let times = Itimerspec { it_value: spec(by + INTERVAL)?, it_interval: spec(INTERVAL)? };
        Ok(rustix::time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &times).map(drop)?)
    }

    pub(crate) fn silence(&self) {
        // It fails only if it was put off meanwhile.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Pulse {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
