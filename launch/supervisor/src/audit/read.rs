//! Reading the log, and checking its chain on the way.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::time::Duration;

use sealcask_manifests::{Error, ErrorKind, IoContext, Result, Sha256};
use serde::Serialize;

use super::files::{Head, lock_within};
use super::record::{Link, MAX_LINE_BYTES};
use super::{Audit, AuditEvent, AuditRecord};

/// Whoever has held the lock this long is stopped, and so is not writing.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// A log whose chain holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AuditSummary {
    pub records: u64,
    /// The hash of the last record, which vouches for all before it.
    pub head: Option<Sha256>,
    /// The length of an unfinished last line, as a crash leaves. The next writer drops it.
    pub torn_bytes: u64,
    /// Records that the log says it has left out or lost.
    pub missing: u64,
    /// Records that the next writer will put in the chain.
    pub waiting: u64,
}

struct Snapshot {
    head: Option<Head>,
    parts: Vec<Part>,
    waiting: Vec<AuditRecord>,
}

/// A file, and its length at a moment when nobody was writing.
struct Part {
    number: u64,
    path: PathBuf,
    file: File,
    length: u64,
}

/// The state of a walk along the chain.
#[derive(Default)]
struct Chain {
    summary: AuditSummary,
    last: Option<Link>,
    /// The first file that must still be there.
    oldest_file: u64,
    has_passed_kept_head: bool,
    first_fault: Option<Error>,
}

impl Audit {
    /// Hands `each` the intact records in order, and those that wait. Then it reports the first fault in the chain.
    ///
    /// `kept_head` is the head of an earlier run, which must still be in the chain.
    pub fn read(
        &self,
        kept_head: Option<Sha256>,
        mut each: impl FnMut(AuditRecord) -> Result<()>,
    ) -> Result<AuditSummary> {
        let Snapshot { head, parts, waiting } = self.snapshot()?;
        let mut missing = 0_u64;
        let mut each = |record: AuditRecord| {
            if let AuditEvent::Gap { records, .. } | AuditEvent::Recovery { lost_records: records, .. } = record.event {
                missing = missing.saturating_add(records);
            }
            each(record)
        };
        let mut chain = Chain { oldest_file: 1, ..Chain::default() };
        for part in &parts {
            let mut reader = BufReader::new((&part.file).take(part.length));
            let mut line = Vec::new();
            for number in 1.. {
                line.clear();
                if (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).cannot("read", &part.path)? == 0 {
                    break;
                }
                let place = |error: Error| error.with("line", number).in_file(&part.path);
                chain.follow(&line, kept_head, place).map_or(Ok(()), &mut each)?;
            }
        }
        chain.summary.waiting = waiting.len() as u64;
        waiting.into_iter().try_for_each(each)?;
        chain.summary.missing = missing;
        let fault = chain.first_fault.take().or_else(|| chain.fault_at_ends(head.as_ref(), &parts, kept_head));
        match fault {
            Some(fault) if fault.kind() == ErrorKind::Mismatch => Err(fault
                .context("the audit log has been altered")
                .help(format!("keep {} as evidence; moving it away starts a new log", self.folder.display()))),
            Some(fault) => Err(fault),
            None => Ok(chain.summary),
        }
    }

    fn snapshot(&self) -> Result<Snapshot> {
        // A copy of the log may come without its head.
        let lock = File::open(self.head_path()).ok();
        if let Some(lock) = &lock {
            lock_within(LOCK_PATIENCE, || lock.try_lock_shared()).cannot("lock", self.head_path())?;
        }
        let part = |number| {
            let path = self.file_path(number);
            let file = File::open(&path).cannot("read", &path)?;
            let length = file.metadata().cannot("read", &path)?.len();
            Ok(Part { number, path, file, length })
        };
        Ok(Snapshot {
            head: lock.as_ref().and_then(Head::read),
            parts: self.file_numbers()?.into_iter().map(part).collect::<Result<_>>()?,
            waiting: self.waiting()?.map(|(_, record)| record).chain(self.unwritten()).collect(),
        })
    }
}

impl Chain {
    fn follow(
        &mut self,
        line: &[u8],
        kept_head: Option<Sha256>,
        place: impl Fn(Error) -> Error,
    ) -> Option<AuditRecord> {
        if std::mem::take(&mut self.summary.torn_bytes) > 0 {
            self.first_fault.get_or_insert(place(Error::mismatch("the line before is unfinished")));
        }
        let Some(line) = line.strip_suffix(b"\n").or_else(|| AuditRecord::is_whole(line).then_some(line)) else {
            self.summary.torn_bytes = line.len() as u64;
            return None;
        };
        let (record, link) = match AuditRecord::parse(line) {
            Ok(parsed) => parsed,
            Err(error) => {
                self.first_fault.get_or_insert(place(error));
                return None;
            }
        };
        let before = Link { seq: record.seq.wrapping_sub(1), hash: record.prev };
        let follows = match (self.last, &record.event) {
            (None, AuditEvent::Rotation { .. }) => true,
            (last, _) => before == last.unwrap_or(Link::START),
        };
        if !follows {
            let error =
                Error::mismatch("the line does not follow the one before, so lines were removed, added or reordered");
            let expected = self.last.map_or(1, |last| last.seq.saturating_add(1));
            self.first_fault.get_or_insert(place(
                error.with("expected", format!("record {expected}")).with("found", format!("record {}", record.seq)),
            ));
        }
        if let AuditEvent::Rotation { oldest_file } = record.event {
            self.oldest_file = oldest_file;
        }
        self.has_passed_kept_head |= kept_head.is_some_and(|kept| kept == link.hash || kept == record.prev);
        self.last = Some(link);
        (self.summary.records, self.summary.head) = (self.summary.records + 1, Some(link.hash));
        Some(record)
    }

    /// A chain holds together without its first or its last lines, so those need other evidence.
    fn fault_at_ends(&self, head: Option<&Head>, parts: &[Part], kept_head: Option<Sha256>) -> Option<Error> {
        let last = self.last.unwrap_or(Link::START);
        if parts.first().is_some_and(|first| first.number > self.oldest_file) {
            return Some(Error::mismatch(format!("its file number {} was removed", self.oldest_file)));
        }
        if let Some(head) = head.filter(|head| head.shows_removal(last, self.summary.torn_bytes)) {
            return Some(
                Error::mismatch("its last lines were removed or replaced")
                    .with("expected", format!("record {} at the end", head.last.seq))
                    .with("found", format!("record {}", last.seq)),
            );
        }
        kept_head.filter(|_| !self.has_passed_kept_head).map(|kept| {
            Error::mismatch(
                "the given head is not in it, so it was cut short or rewritten, or has rotated past that record",
            )
            .with("head", kept)
        })
    }
}
