//! Copies of the records for syslog and the journal, which are out of their user's hands.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use sealcask_manifests::{IoContext, Result, SystemLog};

use super::AuditEvent;

/// `authpriv`, which only administrators can read (RFC 5424 section 6.2.1).
const FACILITY: u8 = 10;
const WARNING: u8 = 4;
const INFORMATION: u8 = 6;
const PATIENCE: Duration = Duration::from_millis(100);

/// `json` is one line, with no line feed.
pub(super) fn send(log: SystemLog, event: &AuditEvent, json: &[u8]) -> Result<()> {
    let is_alarming =
        matches!(event, AuditEvent::Refusal { .. } | AuditEvent::Denial { .. } | AuditEvent::Limit { .. });
    let severity = if is_alarming { WARNING } else { INFORMATION };
    let (socket, before, after) = match log {
        SystemLog::Syslog => {
            ("/dev/log", format!("<{}>sealcask[{}]: ", FACILITY * 8 + severity, std::process::id()), "")
        }
        SystemLog::Journal => (
            "/run/systemd/journal/socket",
            format!("SYSLOG_IDENTIFIER=sealcask\nSYSLOG_FACILITY={FACILITY}\nPRIORITY={severity}\nMESSAGE="),
            "\n",
        ),
    };
    send_to(socket, &[before.as_bytes(), json, after.as_bytes()].concat()).cannot("write to", socket)
}

/// A daemon that has stopped reading is not waited for again.
fn send_to(path: &str, message: &[u8]) -> io::Result<()> {
    static IS_STUCK: AtomicBool = AtomicBool::new(false);
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.set_nonblocking(IS_STUCK.load(Relaxed))?;
    let sent = socket.send_to(message, path);
    IS_STUCK.store(sent.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock), Relaxed);
    sent.map(drop)
}
