//! Finding the server name in the first bytes of a connection (RFC 8446, sections 4.1.2 and 5.1; RFC 6066, section 3).

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const WARNING: u8 = 1;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: &[u8] = &[0, 0];
const MAX_HELLO_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Opening {
    /// More bytes are needed to tell.
    Incomplete,
    NotTls,
    Hello {
        server_name: Option<String>,
    },
    /// It is TLS, but not a hello with one unambiguous name.
    Malformed,
}

pub(super) fn classify(bytes: &[u8]) -> Opening {
    match bytes {
        // A record of any type counts, since some servers skip an alert that comes before the hello.
        [20..=23, 3, 1..=4, ..] => read_records(bytes),
        // Servers ignore the version in the first record. Other protocols can begin with one that is not TLS's, so
        // only what could lead to a hello counts then: not an empty one, which is how MongoDB's header would read.
        [HANDSHAKE, _, _, _, _, CLIENT_HELLO, 0, 0, 0, ..] => Opening::NotTls,
        [HANDSHAKE, _, _, _, _, CLIENT_HELLO, rest @ ..] if rest.len() < 3 => Opening::Incomplete,
        [HANDSHAKE, _, _, _, _, CLIENT_HELLO, ..]
        | [HANDSHAKE, _, _, 0, 0, ALERT | HANDSHAKE, ..]
        | [ALERT, _, _, 0, 2, WARNING, ..] => read_records(bytes),
        [] | [20..=23] | [20..=23, 3] => Opening::Incomplete,
        [ALERT | HANDSHAKE, ..] if bytes.len() < 6 => Opening::Incomplete,
        _ => Opening::NotTls,
    }
}

/// A hello may be split over any number of records.
fn read_records(bytes: &[u8]) -> Opening {
    let mut records = Reader(bytes);
    let mut handshake = Vec::new();
    while let Some(header) = records.take(3) {
        if header[0] != HANDSHAKE {
            return Opening::Malformed;
        }
        let Some(Reader(fragment)) = records.vector(2) else { break };
        handshake.extend(fragment);
        let mut message = Reader(&handshake);
        if message.take(1) != Some(&[CLIENT_HELLO]) {
            return Opening::Malformed;
        }
        if let Some(hello) = message.vector(3) {
            return server_name(hello).map_or(Opening::Malformed, |server_name| Opening::Hello { server_name });
        }
    }
    if bytes.len() > MAX_HELLO_BYTES { Opening::Malformed } else { Opening::Incomplete }
}

/// The outer `None` is a malformed hello.
fn server_name(mut hello: Reader<'_>) -> Option<Option<String>> {
    let _version_and_random = hello.take(2 + 32)?;
    let _session_id = hello.vector(1)?;
    let _cipher_suites = hello.vector(2)?;
    let _compression_methods = hello.vector(1)?;
    if hello.0.is_empty() {
        return Some(None);
    }
    let mut extensions = hello.last_vector(2)?;
    let mut found = None;
    while !extensions.0.is_empty() {
        let (kind, body) = (extensions.take(2)?, extensions.vector(2)?);
        if kind == SERVER_NAME {
            let mut list = body.last_vector(2)?;
            let _name_type = list.take(1)?;
            let name = String::from_utf8(list.last_vector(2)?.0.to_vec()).ok()?;
            // With two names, we and the far end might not read the same one.
            if found.replace(name).is_some() {
                return None;
            }
        }
    }
    Some(found)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Bytes that follow their own length, which is `width` bytes long.
    fn vector(&mut self, width: usize) -> Option<Self> {
        let length = self.take(width)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte));
        self.take(length).map(Self)
    }

    fn last_vector(mut self, width: usize) -> Option<Self> {
        self.vector(width).filter(|_| self.0.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vector(width: usize, body: &[u8]) -> Vec<u8> {
        [&body.len().to_be_bytes()[8 - width..], body].concat()
    }

    fn hello(names: &[&str], record_bytes: usize) -> Vec<u8> {
        let extension = |name: &&str| {
            [SERVER_NAME, &vector(2, &vector(2, &[&[0], &*vector(2, name.as_bytes())].concat()))].concat()
        };
        let extensions: Vec<u8> = [0, 23, 0, 0].into_iter().chain(names.iter().flat_map(extension)).collect();
        let body = [&[3; 34], &[0, 0, 2, 0x13, 1, 1, 0][..], &vector(2, &extensions)].concat();
        let message = [&[CLIENT_HELLO], &*vector(3, &body)].concat();
        message.chunks(record_bytes).flat_map(|chunk| [&[HANDSHAKE, 3, 1], &*vector(2, chunk)].concat()).collect()
    }

    #[test]
    fn the_name_is_found_however_the_hello_is_cut_up() {
        for record_bytes in [1, 7, 16_384] {
            let bytes = hello(&["a.test"], record_bytes);
            assert_eq!(classify(&bytes), Opening::Hello { server_name: Some("a.test".into()) });
            assert!((0..bytes.len()).all(|length| classify(&bytes[..length]) == Opening::Incomplete));
        }
        assert_eq!(classify(&hello(&[], 512)), Opening::Hello { server_name: None });
    }

    #[test]
    fn a_hello_that_could_be_read_two_ways_is_malformed() {
        assert_eq!(classify(&hello(&["a.test", "b.test"], 512)), Opening::Malformed);
        for preamble in [&[21, 3, 1, 0, 2, 1, 90][..], &[HANDSHAKE, 3, 1, 0, 0]] {
            assert_eq!(classify(&[preamble, &hello(&["b.test"], 512)].concat()), Opening::Malformed);
        }
    }

    #[test]
    fn the_version_in_the_record_does_not_hide_a_hello() {
        for version in [[3, 0], [3, 5], [3, 255], [2, 0], [0, 0]] {
            for record_bytes in [1, 512] {
                let mut bytes = hello(&["b.test"], record_bytes);
                bytes[1..3].copy_from_slice(&version);
                assert_eq!(classify(&bytes), Opening::Hello { server_name: Some("b.test".into()) });
                assert!((0..bytes.len()).all(|length| classify(&bytes[..length]) == Opening::Incomplete));
                for (kind, body) in [(ALERT, &[WARNING, 90][..]), (HANDSHAKE, &[])] {
                    let skipped = [&[kind], &version[..], &vector(2, body)].concat();
                    assert_eq!(classify(&[&skipped[..], &bytes].concat()), Opening::Malformed);
                }
            }
        }
    }

    #[test]
    fn other_protocols_are_left_alone() {
        // MongoDB messages that happen to be 0x316 bytes long: a client's first, and its 300th.
        let mongo = |id: u32| [0x316, id, 0].map(u32::to_le_bytes).concat();
        for opening in [&b"GET /"[..], b"*", b"\0\0\0\x08", &mongo(1), &mongo(300)] {
            assert_eq!(classify(opening), Opening::NotTls);
        }
    }
}
