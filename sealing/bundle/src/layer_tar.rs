//! Tar streams whose bytes depend on their entries alone: owned by root, dated 1970, in the order given.

use std::io::{self, Cursor, Read};

use tar::{EntryType, Header};

pub(crate) const BLOCK: usize = 512;
/// What a header's own name and link fields hold. Anything longer goes in a header before it.
const FIELD_BYTES: usize = 100;

pub(crate) type Stream<'a> = Box<dyn Read + Send + 'a>;

pub(crate) struct Member<'a> {
    pub path: &'a str,
    pub mode: u32,
    pub body: Body<'a>,
}

pub(crate) enum Body<'a> {
    Folder,
    File { size: u64, content: Stream<'a> },
    Link { target: &'a str },
}

/// The tar of `members`, made as it is read.
pub(crate) fn stream<'a>(members: impl Iterator<Item = Member<'a>> + Send + 'a) -> impl Read + Send + 'a {
    let end: Stream<'a> = Box::new(&[0; 2 * BLOCK][..]);
    Concatenation { current: Box::new(io::empty()), rest: members.map(Member::into_stream).chain([end]) }
}

pub(crate) fn header(name: &str, kind: EntryType, mode: u32, size: u64, target: &str) -> [u8; BLOCK] {
    let mut header = Header::new_ustar();
    let fields = header.as_old_mut();
    for (field, text) in [(&mut fields.name, name), (&mut fields.linkname, target)] {
        let fitting = &text.as_bytes()[..text.floor_char_boundary(FIELD_BYTES)];
        field[..fitting.len()].copy_from_slice(fitting);
    }
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(size);
    header.set_cksum();
    *header.as_bytes()
}

/// The zeros that fill up the last block of `size` bytes.
pub(crate) fn padding(size: u64) -> &'static [u8] {
    &[0; BLOCK][..(size.wrapping_neg() % BLOCK as u64) as usize]
}

impl<'a> Member<'a> {
    fn into_stream(self) -> Stream<'a> {
        let Self { path, mode, body } = self;
        match body {
            Body::Folder => Box::new(headers(&format!("{path}/"), EntryType::Directory, mode, 0, "")),
            Body::Link { target } => Box::new(headers(path, EntryType::Symlink, mode, 0, target)),
            Body::File { size, content } => {
                Box::new(headers(path, EntryType::Regular, mode, size, "").chain(content).chain(padding(size)))
            }
        }
    }
}

fn headers(name: &str, kind: EntryType, mode: u32, size: u64, target: &str) -> Cursor<Vec<u8>> {
    let texts = [("path", EntryType::GNULongName, name), ("linkpath", EntryType::GNULongLink, target)];
    let too_long = texts.into_iter().filter(|(.., text)| text.len() > FIELD_BYTES);
    // Readers differ on a line feed in a PAX record.
    let mut bytes = if too_long.clone().any(|(.., text)| text.contains('\n')) {
        too_long.flat_map(|(_, kind, text)| extension("././@LongLink", kind, &format!("{text}\0"))).collect()
    } else {
        let records: String = too_long.map(|(key, _, text)| pax_record(key, text)).collect();
        if records.is_empty() { Vec::new() } else { extension("PaxHeader", EntryType::XHeader, &records) }
    };
    bytes.extend(header(name, kind, mode, size, target));
    Cursor::new(bytes)
}

fn extension(name: &str, kind: EntryType, content: &str) -> Vec<u8> {
    let length = content.len() as u64;
    [&header(name, kind, 0o644, length, ""), content.as_bytes(), padding(length)].concat()
}

/// A record starts with its length, which counts its own digits.
fn pax_record(key: &str, value: &str) -> String {
    let rest = format!(" {key}={value}\n");
    let digits = |number: usize| number.to_string().len();
    format!("{}{rest}", rest.len() + digits(rest.len() + digits(rest.len())))
}

struct Concatenation<'a, I> {
    current: Stream<'a>,
    rest: I,
}

impl<'a, I: Iterator<Item = Stream<'a>>> Read for Concatenation<'a, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(next) = self.rest.next() else { return Ok(0) };
            self.current = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_reader_finds_the_same_long_names_with_or_without_a_line_feed() {
        let (plain, broken) = ("a".repeat(120), format!("{}\n10 path=b\n", "a".repeat(120)));
        for (path, target) in [(&plain, &plain), (&broken, &plain), (&plain, &broken)] {
            let member = Member { path, mode: 0o777, body: Body::Link { target } };
            let mut archive = tar::Archive::new(stream([member].into_iter()));
            let entry = archive.entries().unwrap().next().unwrap().unwrap();
            assert_eq!(
                (&*entry.path_bytes(), &*entry.link_name_bytes().unwrap()),
                (path.as_bytes(), target.as_bytes())
            );
        }
    }

    #[test]
    fn a_pax_record_counts_itself_where_its_length_gains_a_digit() {
        for length in 980..1010 {
            let record = pax_record("path", &"a".repeat(length));
            assert_eq!(record.split(' ').next().unwrap(), record.len().to_string());
        }
    }
}
