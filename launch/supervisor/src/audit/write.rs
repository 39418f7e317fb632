//! Appending under a lock, with rotation and recovery. Nothing is synced: this is on the path of every call.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sealcask_manifests::{Error, ErrorKind, IoContext, Result, json};
use sealcask_places::{ensure_private_folder, read_bounded};

use super::files::{Head, lock_within, open};
use super::record::{ITSELF, Link};
use super::{Audit, AuditEvent, AuditRecord, Subject, system_log};

/// A writer needs the lock for microseconds.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);
/// What one launch sets aside while the lock stays taken.
const MAX_WAITING: u64 = 20_000;

/// The file that is being written, and where.
struct Tail {
    file: File,
    head: Head,
}

impl Audit {
    /// The record goes into the chain, or waits beside it. If this fails, it is counted as missing.
    pub(super) fn append<'a>(&self, subject: impl Into<Subject<'a>>, event: &AuditEvent) -> Result<()> {
        let record = AuditRecord::new(subject, event.clone());
        let unchained = (!self.rules.copy_to.is_empty()).then(|| json::to_compact(&record)).transpose()?;
        let line = self.append_here(record, event);
        let Some(unchained) = unchained else { return line.map(drop) };
        let copy = line.as_ref().ok().and_then(Option::as_deref).map_or(&*unchained, <[u8]>::trim_ascii_end);
        let copied = self.rules.copy_to.iter().map(|log| system_log::send(*log, event, copy)).fold(Ok(()), Result::and);
        line.and(copied)
    }

    /// Gives its line, unless it waits.
    fn append_here(&self, record: AuditRecord, event: &AuditEvent) -> Result<Option<Vec<u8>>> {
        let turn = self.take_turn();
        let outcome = match &turn {
            Ok(Some(head_file)) => self.append_in_turn(head_file, record).map(Some),
            Ok(None) if self.waiting.fetch_add(1, Relaxed) < MAX_WAITING => self.set_aside(&record).map(|()| None),
            Ok(None) => Err(Error::other(format!("a stopped process has held its lock for {MAX_WAITING} records"))),
            Err(error) => Err(error.clone()),
        };
        if outcome.is_err() {
            self.uncounted.fetch_add(1, Relaxed);
        }
        match turn {
            Ok(Some(_held)) => self.save_count(|count| self.count_unwritten(count)),
            // Nobody may be left to count them later.
            _ if matches!(event, AuditEvent::Exit { .. }) => {
                self.save_count(|count| self.set_aside(&AuditRecord::new(ITSELF, AuditEvent::unwritten(count))));
            }
            _ => {}
        }
        outcome
    }

    fn save_count<E>(&self, save: impl FnOnce(u64) -> Result<(), E>) {
        let count = self.uncounted.swap(0, Relaxed);
        if count > 0 && save(count).is_err() {
            self.uncounted.fetch_add(count, Relaxed);
        }
    }

    /// The locked head. A lock that was not to be had is not waited for again.
    fn take_turn(&self) -> Result<Option<File>> {
        let path = self.head_path();
        let opened = match open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                ensure_private_folder(&self.folder).map(|()| open(&path))?
            }
            opened => opened,
        };
        let head_file = opened.cannot("write", &path)?;
        let patience = if self.waiting.load(Relaxed) == 0 { LOCK_PATIENCE } else { Duration::ZERO };
        Ok(lock_within(patience, || head_file.try_lock()).cannot("lock", &path)?.then_some(head_file))
    }

    fn append_in_turn(&self, head_file: &File, record: AuditRecord) -> Result<Vec<u8>> {
        self.waiting.store(0, Relaxed);
        self.save_count(|count| self.count_unwritten(count));
        let mut tail = self.find_tail(Head::read(head_file))?;
        let mut write = |record| {
            if tail.head.length >= self.rotate_bytes {
                tail = self.rotate(&tail.head)?;
            }
            let line = self.write(&mut tail, record)?;
            // The next writer finds the end of the log without it.
            let _ = tail.head.write(head_file);
            Ok(line)
        };
        self.catch_up(|record| write(record).map(drop))?;
        write(record)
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
            let recovery = AuditEvent::Recovery { dropped_bytes: torn_bytes, lost_records };
            self.write(&mut tail, AuditRecord::new(ITSELF, recovery))?;
        }
        Ok(tail)
    }

    fn rotate(&self, head: &Head) -> Result<Tail> {
        let number = head.file + 1;
        let path = self.file_path(number);
        let mut tail = Tail { file: open(&path).cannot("write", &path)?, head: Head::new(head.last, number, 0) };
        let oldest_file = number.saturating_sub(self.kept_files) + 1;
        self.write(&mut tail, AuditRecord::new(ITSELF, AuditEvent::Rotation { oldest_file }))?;
        for old in self.file_numbers()?.into_iter().filter(|old| *old < oldest_file) {
            fs::remove_file(self.file_path(old)).cannot("remove", self.file_path(old))?;
        }
        Ok(tail)
    }

    fn write(&self, Tail { file, head }: &mut Tail, record: AuditRecord) -> Result<Vec<u8>> {
        let (line, link) = record.line(head.last)?;
        // A full disk may take half of it.
        file.write_all_at(&line, head.length)
            .inspect_err(|_| drop(file.set_len(head.length)))
            .cannot("write", self.file_path(head.file))?;
        (head.last, head.length) = (link, head.length + line.len() as u64);
        Ok(line)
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
