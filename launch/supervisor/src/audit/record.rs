//! One line of the log. Its last member is the hash of all the bytes before that member.

use jiff::Timestamp;
use sealcask_manifests::{Error, Result, Sha256, json};
use serde::{Deserialize, Serialize};

use super::AuditEvent;

pub(super) const FORMAT: u32 = 1;
const HASH_KEY: &[u8] = b",\"hash\":\"";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditRecord {
    format: u32,
    /// Counts from one, across files.
    pub(crate) seq: u64,
    pub time: Timestamp,
    /// The process that wrote it, which ties calls to their launch.
    pid: u32,
    pub server: String,
    #[serde(flatten)]
    pub event: AuditEvent,
    pub(super) prev: Sha256,
}

/// The last record so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) seq: u64,
    pub(super) hash: Sha256,
}

impl Link {
    pub(super) const START: Self = Self { seq: 0, hash: Sha256([0; 32]) };
}

impl AuditRecord {
    /// The line that follows `last`, with its line feed.
    pub(super) fn line(last: Link, server: &str, event: &AuditEvent) -> Result<(Vec<u8>, Link)> {
        let record = Self {
            format: FORMAT,
            seq: last.seq.saturating_add(1),
            time: Timestamp::now(),
            pid: std::process::id(),
            server: server.to_owned(),
            event: event.clone(),
            prev: last.hash,
        };
        let mut line = json::to_compact(&record)?;
        line.pop();
        let hash = Sha256::of(&line);
        line.extend([HASH_KEY, format!("{hash}\"}}\n").as_bytes()].concat());
        Ok((line, Link { seq: record.seq, hash }))
    }

    /// Whether `tail`, which has no line feed, goes on to the end of its hash. Then no crash has cut it short.
    pub(super) fn is_whole(tail: &[u8]) -> bool {
        memchr::memmem::find(tail, HASH_KEY).is_some() && tail.ends_with(b"\"}")
    }

    /// Checks the bytes of `line`, which has no line feed, and then parses them.
    pub(super) fn parse(line: &[u8]) -> Result<(Self, Link)> {
        let (hashed, stated) = line.split_at(memchr::memmem::rfind(line, HASH_KEY).unwrap_or(0));
        let hash = Sha256::of(hashed);
        if stated.strip_prefix(HASH_KEY) != Some(format!("{hash}\"}}").as_bytes()) {
            return Err(Error::mismatch("the line does not match its hash, so it was edited"));
        }
        let record = json::parse_format(line, "the record", FORMAT, |record: &Self| record.format)?;
        let link = Link { seq: record.seq, hash };
        Ok((record, link))
    }
}
