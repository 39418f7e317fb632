//! Which TCP sockets a jail's processes still hold. To its peer, a closed one looks like one that awaits a reply.

use std::collections::HashSet;
use std::fs;
use std::os::fd::AsRawFd;

use sealcask_jail::Gauges;

/// A socket's own port, and its peer's.
pub(super) type Ports = (u16, u16);

/// `None` if the jail has no process left to ask.
pub(super) fn held_sockets(gauges: &Gauges) -> Option<HashSet<Ports>> {
    let mut entries = fs::read_dir(format!("/proc/self/fd/{}", gauges.proc.as_raw_fd())).ok()?.flatten();
    entries.find_map(|process| {
        let table = |name| fs::read_to_string(process.path().join("net").join(name));
        // A kernel may have no IPv6, and a table that changes while it is read can skip a row.
        let tables = || Some(table("tcp6").unwrap_or_default() + &table("tcp").ok()?);
        Some((tables()? + &tables()?).lines().filter_map(held_in).collect())
    })
}

fn held_in(row: &str) -> Option<Ports> {
    let [_, own, peer, _, _, _, _, _, _, inode, ..] = row.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let port = |address: &str| u16::from_str_radix(address.rsplit_once(':')?.1, 16).ok();
    port(own).zip(port(peer)).filter(|_| inode != "0")
}
