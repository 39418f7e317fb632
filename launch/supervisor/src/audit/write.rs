//! Appending under a lock, with rotation and recovery. Nothing is synced: this is on the path of every call.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use sealcask_manifests::{ErrorKind, IoContext, Result};
use sealcask_places::{ensure_private_folder, read_bounded};

use super::files::Head;
use super::record::Link;
use super::{Audit, AuditEvent, AuditRecord};

/// The name under which the log records its own upkeep.
const ITSELF: &str = "";

/// The file that is being written, and where.
struct Tail {
    file: File,
    head: Head,
}

impl Audit {
    pub(super) fn append(&self, server: &str, event: &AuditEvent) -> Result<()> {
        let path = self.head_path();
        let head_file = match open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                ensure_private_folder(&self.folder).map(|()| open(&path))?
            }
            opened => opened,
        };
        let head_file = head_file.and_then(|file| file.lock().map(|()| file)).cannot("lock", &path)?;
        let mut tail = self.find_tail(Head::read(&head_file))?;
        if tail.head.length >= self.rotate_bytes {
            tail = self.rotate(&tail.head)?;
        }
        self.write(&mut tail, server, event)?;
        tail.head.write(&head_file)
    }

    fn find_tail(&self, head: Option<Head>) -> Result<Tail> {
        // At the size for rotation, a writer that died may have begun the next file.
        if let Some(head) = head.clone().filter(|head| head.length < self.rotate_bytes)
            && let Ok(file) = File::options().write(true).open(self.file_path(head.file))
            && file.metadata().is_ok_and(|found| found.len() == head.length)
        {
            return Ok(Tail { file, head: Head::new(head.last, head.file, head.length) });
        }
        self.recover(head)
    }

    /// Finds the end of the log by reading it, because it is not where the head says.
    fn recover(&self, head: Option<Head>) -> Result<Tail> {
        let (mut number, mut length, mut torn_bytes, mut last) = (1, 0, 0, Link::START);
        for found in self.file_numbers()?.into_iter().rev() {
            let path = self.file_path(found);
            let bytes = read_lines(&path)?;
            let Some(end) = memchr::memrchr(b'\n', &bytes) else {
                torn_bytes += bytes.len() as u64;
                fs::remove_file(&path).cannot("remove", &path)?;
                continue;
            };
            (number, length) = (found, end as u64 + 1);
            torn_bytes += bytes.len() as u64 - length;
            // Edited lines stay, for `verify` to find. A line of a later format must not be built on.
            let mut records = bytes[..end].rsplit(|byte| *byte == b'\n').map(AuditRecord::parse);
            let newest =
                records.find(|record| !record.as_ref().is_err_and(|error| error.kind() == ErrorKind::Mismatch));
            last = newest.transpose()?.map_or(last, |(_, link)| link);
            break;
        }
        let path = self.file_path(number);
        let file = open(&path).and_then(|file| file.set_len(length).map(|()| file)).cannot("write", &path)?;
        // Going on from the head leaves the gap in the chain for good.
        let last = head.as_ref().filter(|head| head.shows_removal(last, torn_bytes)).map_or(last, |head| head.last);
        let lost_records = head.map_or(0, |head| head.last.seq.saturating_sub(last.seq));
        let mut tail = Tail { file, head: Head::new(last, number, length) };
        if torn_bytes > 0 || lost_records > 0 {
            self.write(&mut tail, ITSELF, &AuditEvent::Recovery { dropped_bytes: torn_bytes, lost_records })?;
        }
        Ok(tail)
    }

    fn rotate(&self, head: &Head) -> Result<Tail> {
        let number = head.file + 1;
        let path = self.file_path(number);
        let mut tail = Tail { file: open(&path).cannot("write", &path)?, head: Head::new(head.last, number, 0) };
        let oldest_file = number.saturating_sub(self.kept_files) + 1;
        self.write(&mut tail, ITSELF, &AuditEvent::Rotation { oldest_file })?;
        for old in self.file_numbers()?.into_iter().filter(|old| *old < oldest_file) {
            fs::remove_file(self.file_path(old)).cannot("remove", self.file_path(old))?;
        }
        Ok(tail)
    }

    fn write(&self, Tail { file, head }: &mut Tail, server: &str, event: &AuditEvent) -> Result<()> {
        let (line, link) = AuditRecord::line(head.last, server, event)?;
        file.write_all_at(&line, head.length).cannot("write", self.file_path(head.file))?;
        (head.last, head.length) = (link, head.length + line.len() as u64);
        Ok(())
    }
}

/// A last record that lacks only its line feed gets it, so that an edit to it is not dropped as a crash's remains.
fn read_lines(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = read_bounded(path, u64::MAX)?;
    if bytes.rsplit(|byte| *byte == b'\n').next().is_some_and(AuditRecord::is_whole) {
        open(path).and_then(|file| file.write_all_at(b"\n", bytes.len() as u64)).cannot("write", path)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}
