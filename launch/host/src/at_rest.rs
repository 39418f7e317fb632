//! Reading a file only when its writer is done. The start of a policy or a fleet file can be a valid one that says less.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use sealcask_manifests::{Error, Result};

/// How long a file must stay as it is, where only that shows that its writer is done.
pub(crate) const SETTLING: Duration = Duration::from_millis(900);
const PATIENCE: Duration = Duration::from_millis(1500);

/// It differs after any change to a file. `None` if there is none, or it is a pipe.
pub(crate) type Stamp = Option<(u64, u64, Duration)>;

pub(crate) fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok().filter(|found| found.is_file())?;
    Some((file.ino(), file.size(), Duration::new(file.ctime().try_into().unwrap_or(0), file.ctime_nsec() as u32)))
}

/// Whether what was read after `before` was taken is all that its writer had to say.
pub(crate) fn was_at_rest(path: &Path, before: Stamp) -> bool {
    let is_in_hand = |(_, _, changed_at): (u64, u64, Duration)| {
        let is_new = || UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(changed_at) < SETTLING);
        File::open(path).is_ok_and(|file| sealcask_jail::is_open_for_writing(&file).unwrap_or_else(is_new))
    };
    !before.is_some_and(is_in_hand) && stamp(path) == before
}

/// What `read` gives once the file at `path` is at rest.
pub fn read_at_rest<T>(path: &Path, read: impl Fn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let (before, content) = (stamp(path), read());
        if was_at_rest(path, before) {
            return content;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Err(Error::other(format!("{} is being written", path.display()))
        .help("try again when the program that has it open is done"))
}
