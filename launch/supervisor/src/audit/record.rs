//! One line of the log. Its last member is the hash of all the bytes before that member.

use jiff::Timestamp;
use sealcask_manifests::{Error, Result, Sha256, json};
use serde::{Deserialize, Serialize};

use super::subject::{HOST, USER};
use super::{AuditEvent, Subject};

pub(super) const FORMAT: u32 = 1;
/// The name under which the log records its own upkeep.
pub(super) const ITSELF: &str = "";
/// No record is nearly this long.
pub(super) const MAX_LINE_BYTES: u64 = 4 << 20;
const HASH_KEY: &[u8] = b",\"hash\":\"";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditRecord {
    format: u32,
    /// Counts from one, across files. It is zero for a record that is not in the chain yet.
    pub(crate) seq: u64,
    pub time: Timestamp,
    /// The process that wrote it, which ties calls to their launch.
    pub(super) pid: u32,
    /// This and the next four are absent from the records of release 0.1.0, but for some digests.
    host: Option<String>,
    user: Option<String>,
    pub client: Option<String>,
    /// Whose token opened the session, over HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    pub digest: Option<Sha256>,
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
    /// What is happening now, not yet in the chain.
    pub(super) fn new<'a>(subject: impl Into<Subject<'a>>, event: AuditEvent) -> Self {
        let subject: Subject<'_> = subject.into();
        let ((client, caller), host, user) = (subject.names(), Some(HOST.clone()), Some(USER.clone()));
        let (time, pid, Link { seq, hash }) = (Timestamp::now(), std::process::id(), Link::START);
        Self {
            format: FORMAT,
            seq,
            time,
            pid,
            host,
            user,
            client,
            caller,
            digest: subject.digest,
            server: subject.server.to_owned(),
            event,
            prev: hash,
        }
    }

    /// The line that follows `last`, with its line feed.
    pub(super) fn line(self, last: Link) -> Result<(Vec<u8>, Link)> {
        let record = Self { seq: last.seq.saturating_add(1), prev: last.hash, ..self };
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
