//! Looking at a launch's processes from the host.

use std::fs;
use std::time::{Duration, Instant};

/// The first value of a line of `/proc/PID/status`.
pub(crate) fn field<'a>(status: &'a str, name: &str) -> &'a str {
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.and_then(|values| values.split_whitespace().next()).unwrap_or_else(|| panic!("no {name} in {status}"))
}

/// `pid` and all below it, parents first.
pub(crate) fn descendants(pid: u32) -> Vec<u32> {
    let parent_of = |entry: fs::DirEntry| {
        let child: u32 = entry.file_name().to_str()?.parse().ok()?;
        Some((child, field(&fs::read_to_string(entry.path().join("status")).ok()?, "PPid").parse::<u32>().ok()?))
    };
    let parents: Vec<_> = fs::read_dir("/proc").unwrap().flatten().filter_map(parent_of).collect();
    let (mut family, mut next) = (vec![pid], 0);
    while let Some(&member) = family.get(next) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == member).map(|(child, _)| *child));
        next += 1;
    }
    family
}

#[track_caller]
pub(crate) fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain for: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
