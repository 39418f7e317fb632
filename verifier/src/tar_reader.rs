//! Reads only those tar headers that every tar reader takes the same way.
//!
//! A general reader settles ambiguity by its own rules, and container runtimes have others. Here it is refused.

use std::io::{self, Read};
use std::ops::Range;

use derive_more::Display;
use sealcask_manifests::{Error, IoContext, Result};

pub(crate) const BLOCK: u64 = 512;
/// Room for a path, a link's target and some times.
const MAX_EXTENSION_BYTES: u64 = 16 << 10;
/// Writers pad an archive to a whole record, which is usually 10 KiB.
const MAX_END_PADDING: u64 = 1 << 20;

const NAME: Range<usize> = 0..100;
const MODE: Range<usize> = 100..108;
const UID: Range<usize> = 108..116;
const GID: Range<usize> = 116..124;
const SIZE: Range<usize> = 124..136;
const CHECKSUM: Range<usize> = 148..156;
const TYPE: usize = 156;
const LINK: Range<usize> = 157..257;
const MAGIC: Range<usize> = 257..265;
const PREFIX: Range<usize> = 345..500;

#[derive(Display, Debug, PartialEq, Eq)]
pub(crate) enum MemberKind {
    #[display("a folder")]
    Folder,
    #[display("a file of {size} bytes")]
    File { size: u64 },
    #[display("a link to `{target}`")]
    Link { target: String },
}

#[derive(Debug)]
pub(crate) struct Member {
    /// Without a leading `./`, or a folder's final `/`.
    pub path: String,
    pub kind: MemberKind,
    pub mode: u64,
    pub owned_by_root: bool,
    /// A PAX key that sets more than a name or a time, such as an extended attribute.
    pub attribute: Option<String>,
}

/// What the headers before a member's own say about it.
#[derive(Default)]
struct Overrides {
    path: Option<String>,
    target: Option<String>,
    attribute: Option<String>,
    /// The types of those headers.
    seen: Vec<u8>,
}

/// Reads up to the next member's content. At the archive's end it checks that nothing follows, and gives `None`.
pub(crate) fn next_member(tar: &mut impl Read) -> Result<Option<Member>> {
    let mut overrides = Overrides::default();
    loop {
        let mut block = [0; BLOCK as usize];
        read_exactly(tar, &mut block)?;
        if block == [0; BLOCK as usize] && overrides.seen.is_empty() {
            return check_end(tar).map(|()| None);
        }
        let header = Header::check(&block)?;
        match block[TYPE] {
            kind @ (b'x' | b'L' | b'K') => overrides.add(kind, &read_extension(tar, header.number(SIZE)?)?)?,
            _ => return header.member(overrides).map(Some),
        }
    }
}

/// Reads the zeros that follow `size` bytes of content.
pub(crate) fn skip_padding(tar: &mut impl Read, size: u64) -> Result<()> {
    read_exactly(tar, &mut [0; BLOCK as usize][..(size.wrapping_neg() % BLOCK) as usize])
}

pub(crate) fn read_exactly(tar: &mut impl Read, buffer: &mut [u8]) -> Result<()> {
    match tar.read_exact(buffer) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(cut_short()),
        outcome => outcome.cannot("read", "the bundle"),
    }
}

pub(crate) fn cut_short() -> Error {
    Error::malformed("the archive is cut short")
}

fn check_end(tar: &mut impl Read) -> Result<()> {
    let mut rest = Vec::new();
    tar.take(MAX_END_PADDING + 1).read_to_end(&mut rest).cannot("read", "the bundle")?;
    if rest.len() as u64 > MAX_END_PADDING || rest.iter().any(|byte| *byte != 0) {
        return Err(Error::malformed("there is data after the archive's end"));
    }
    Ok(())
}

fn read_extension(tar: &mut impl Read, size: u64) -> Result<Vec<u8>> {
    if size > MAX_EXTENSION_BYTES {
        return Err(bad_header("is past the limit of 16KiB"));
    }
    let mut bytes = vec![0; size as usize];
    read_exactly(tar, &mut bytes)?;
    skip_padding(tar, size).map(|()| bytes)
}

fn bad_header(flaw: &str) -> Error {
    Error::malformed(format!("a tar header {flaw}"))
}

fn until_nul(field: &[u8]) -> Result<String> {
    let bytes = field.split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8(bytes.to_vec()).map_err(|_| bad_header("has a name that is not UTF-8"))
}

/// Some readers stop at the first NUL and others drop only the last, and some ignore an empty name.
fn long_name(bytes: &[u8]) -> Result<String> {
    let name = bytes.strip_suffix(&[0]).unwrap_or(bytes);
    if name.is_empty() || name.contains(&0) {
        return Err(bad_header("has an ambiguous long name"));
    }
    until_nul(name)
}

impl Overrides {
    fn add(&mut self, kind: u8, bytes: &[u8]) -> Result<()> {
        // Readers differ on which of two such headers wins. GNU's long name and long link may go together.
        if self.seen.iter().any(|earlier| [kind, b'x'].contains(earlier) || kind == b'x') {
            return Err(bad_header("is overridden twice"));
        }
        self.seen.push(kind);
        match kind {
            b'L' => self.path = Some(long_name(bytes)?),
            b'K' => self.target = Some(long_name(bytes)?),
            _ => self.add_pax_records(bytes)?,
        }
        Ok(())
    }

    fn add_pax_records(&mut self, mut records: &[u8]) -> Result<()> {
        while !records.is_empty() {
            let (key, value, rest) = split_pax_record(records).ok_or_else(|| bad_header("has a broken PAX record"))?;
            records = rest;
            let name = match key {
                "path" => &mut self.path,
                "linkpath" => &mut self.target,
                "mtime" | "atime" | "ctime" => continue,
                _ if key == "size" || key.starts_with("GNU.sparse") => return Err(bad_header("overrides its size")),
                _ => {
                    self.attribute = Some(key.to_owned());
                    continue;
                }
            };
            if value.is_empty() || value.contains(&0) || name.replace(until_nul(value)?).is_some() {
                return Err(bad_header("has an ambiguous PAX name"));
            }
        }
        Ok(())
    }
}

/// A record is `LENGTH KEY=VALUE\n`, where the length counts all of it.
fn split_pax_record(records: &[u8]) -> Option<(&str, &[u8], &[u8])> {
    let digits = records.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (record, rest) = records.split_at_checked(str::from_utf8(&records[..digits]).ok()?.parse().ok()?)?;
    let pair = record.get(digits..)?.strip_prefix(b" ")?.strip_suffix(b"\n");
    // Some readers split records at line feeds, and would take what follows one for a record of its own.
    let pair = pair.filter(|pair| !pair.contains(&b'\n'))?;
    let (key, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=')?);
    Some((str::from_utf8(key).ok()?, &value[1..], rest))
}

struct Header<'a>(&'a [u8; BLOCK as usize]);

impl<'a> Header<'a> {
    fn check(block: &'a [u8; BLOCK as usize]) -> Result<Self> {
        // Past these offsets, the dialects of tar disagree on what the bytes mean.
        let unused_from = match &block[MAGIC] {
            b"ustar\x0000" => PREFIX.end,
            b"ustar  \0" => PREFIX.start,
            _ => return Err(Error::malformed("this is not a tar archive, or a header in it is damaged")),
        };
        let sum = |bytes: &[u8]| bytes.iter().map(|byte| u64::from(*byte)).sum::<u64>();
        let header = Self(block);
        if header.number(CHECKSUM)? != sum(block) - sum(&block[CHECKSUM]) + sum(b"        ") {
            return Err(bad_header("has the wrong checksum"));
        }
        if block[unused_from..].iter().any(|byte| *byte != 0) {
            return Err(bad_header("uses fields that readers disagree on"));
        }
        Ok(header)
    }

    fn number(&self, field: Range<usize>) -> Result<u64> {
        let accumulate = |base: u64, digits: &[u8], zero: u8| {
            digits.iter().try_fold(0_u64, |sum, digit| {
                let digit = digit.checked_sub(zero).map(u64::from).filter(|digit| *digit < base)?;
                sum.checked_mul(base)?.checked_add(digit)
            })
        };
        let number = match &self.0[field] {
            [0x80, binary @ ..] => accumulate(256, binary, 0),
            octal => {
                let padding = octal.iter().rev().take_while(|byte| matches!(byte, 0 | b' ')).count();
                accumulate(8, octal[..octal.len() - padding].trim_ascii_start(), b'0')
            }
        };
        number.ok_or_else(|| bad_header("has a broken number"))
    }

    fn path(&self) -> Result<String> {
        let (prefix, name) = (until_nul(&self.0[PREFIX])?, until_nul(&self.0[NAME])?);
        Ok(if prefix.is_empty() { name } else { format!("{prefix}/{name}") })
    }

    fn member(&self, overrides: Overrides) -> Result<Member> {
        let full_path = overrides.path.map_or_else(|| self.path(), Ok)?;
        let mut path = full_path.as_str();
        let forbidden =
            |what: &str| Err(Error::malformed(format!("`{full_path}` is {what}, which a bundle may not hold")));
        let kind = match (self.0[TYPE], self.number(SIZE)?) {
            (b'0' | 0, size) => MemberKind::File { size },
            (b'5', 0) => {
                path = path.strip_suffix('/').unwrap_or(path);
                MemberKind::Folder
            }
            (b'2', 0) => MemberKind::Link { target: overrides.target.map_or_else(|| until_nul(&self.0[LINK]), Ok)? },
            (b'5' | b'2', _) => return forbidden("a folder or link with content"),
            (b'1', _) => return forbidden("a hard link"),
            (b'3' | b'4' | b'6', _) => return forbidden("a device or pipe"),
            _ => return forbidden("a special tar entry"),
        };
        Ok(Member {
            path: path.strip_prefix("./").unwrap_or(path).to_owned(),
            kind,
            mode: self.number(MODE)?,
            owned_by_root: self.number(UID)? == 0 && self.number(GID)? == 0,
            attribute: overrides.attribute,
        })
    }
}
