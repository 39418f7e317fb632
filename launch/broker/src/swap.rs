//! Putting one text in another's place. The two are equally long, so no length in a message changes.
//!
//! A secret and its stand-in also share their punctuation, which stays as the message has escaped it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};

#[derive(Clone, Default)]
pub(crate) struct Swaps(Arc<Table>);

#[derive(Clone, Default)]
struct Table {
    /// Longest first, since one may hold another.
    all: Vec<Swap>,
    /// A bit for each byte that one starts with.
    starts: [u64; 4],
}

#[derive(Clone)]
struct Swap {
    from: Vec<u8>,
    to: Vec<u8>,
}

/// Swaps in a stream, of which it holds back what may be the start of a text to be replaced.
pub(crate) struct Scrubber {
    pub(crate) swaps: Swaps,
    held: Vec<u8>,
}

enum Mismatch {
    Differs,
    EndsEarly,
}

impl Swaps {
    pub(crate) fn with(mut self, from: &[u8], to: &[u8]) -> Self {
        if let Some(first) = from.first().filter(|_| from.len() == to.len()) {
            let table = Arc::make_mut(&mut self.0);
            table.starts[usize::from(first / 64)] |= 1 << (first % 64);
            table.all.push(Swap { from: from.to_vec(), to: to.to_vec() });
            table.all.sort_by_key(|swap| std::cmp::Reverse(swap.from.len()));
        }
        self
    }

    /// Also as part of a login in base64, at each of the three offsets that it can have there.
    pub(crate) fn with_base64(self, from: &[u8], to: &[u8]) -> Self {
        let digits = |text: &[u8], offset: usize| {
            let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], text].concat()).into_bytes();
            encoded.get((offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6).unwrap_or_default().to_vec()
        };
        (0..3).fold(self.with(from, to), |all, offset| all.with(&digits(from, offset), &digits(to, offset)))
    }

    /// `None` if nothing changes.
    pub(crate) fn applied_to(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.occurs_in(text).then(|| Scrubber::new(self.clone()).push(text, true))
    }

    pub(crate) fn occurs_in(&self, text: &[u8]) -> bool {
        self.next(text, 0, true).is_ok()
    }

    pub(crate) fn occurs_in_any_case(&self, text: &[u8]) -> bool {
        self.0.all.iter().any(|swap| text.windows(swap.from.len()).any(|part| part.eq_ignore_ascii_case(&swap.from)))
    }

    /// The next match: where it starts, its swap, and whether it has escapes. Or else up to where there is none.
    fn next(&self, text: &[u8], from: usize, is_whole: bool) -> Result<(usize, &Swap, bool), usize> {
        let may_start = |at: &usize| self.0.starts[usize::from(text[*at] / 64)] >> (text[*at] % 64) & 1 != 0;
        for start in (from..text.len()).filter(may_start) {
            for swap in self.0.all.iter().filter(|swap| swap.from[0] == text[start]) {
                for is_escaped in [false, true] {
                    match swap.walk(&text[start..], is_escaped, |_, _| ()) {
                        Ok(_) => return Ok((start, swap, is_escaped)),
                        Err(Mismatch::EndsEarly) if !is_whole => return Err(start),
                        Err(_) => {}
                    }
                }
            }
        }
        Err(text.len())
    }
}

impl Swap {
    /// The length of the match at the start of `text`. `change` is given each offset whose byte is to be another.
    fn walk(&self, text: &[u8], is_escaped: bool, mut change: impl FnMut(usize, u8)) -> Result<usize, Mismatch> {
        let mut at = 0;
        for (from, to) in self.from.iter().zip(&self.to) {
            let may_be_escaped = is_escaped && from == to && !from.is_ascii_alphanumeric();
            let spells =
                |digits: [u8; 2]| str::from_utf8(&digits).is_ok_and(|it| u8::from_str_radix(it, 16) == Ok(*from));
            let length = match text[at..] {
                [] => return Err(Mismatch::EndsEarly),
                [b'%'] | [b'%', _] | [b'\\'] if may_be_escaped => return Err(Mismatch::EndsEarly),
                [b'%', high, low, ..] if may_be_escaped && spells([high, low]) => 3,
                [b'\\', next, ..] if may_be_escaped && next == *from => 2,
                [b'+', ..] if may_be_escaped && *from == b' ' => 1,
                [next, ..] if next == *from => 1,
                _ => return Err(Mismatch::Differs),
            };
            if from != to {
                change(at, *to);
            }
            at += length;
        }
        Ok(at)
    }
}

impl Scrubber {
    pub(crate) fn new(swaps: Swaps) -> Self {
        Self { swaps, held: Vec::new() }
    }

    /// What can be passed on now. After the last bytes, that is all.
    pub(crate) fn push(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let (mut text, mut from) = (std::mem::take(&mut self.held), 0);
        text.extend(bytes);
        let settled = loop {
            let (start, swap, is_escaped) = match self.swaps.next(&text, from, is_last) {
                Ok(found) => found,
                Err(settled) => break settled,
            };
            let mut changes = Vec::new();
            from = start + swap.walk(&text[start..], is_escaped, |at, byte| changes.push((at, byte))).unwrap_or(1);
            changes.into_iter().for_each(|(at, byte)| text[start + at] = byte);
        };
        self.held = text.split_off(settled);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_is_replaced_in_each_spelling_wherever_it_is_split() {
        let swaps = Swaps::default().with_base64(b"real/v a+lue", b"fake/x y+zzz");
        let (real, fake) =
            (r"real/v a+lue real%2fv+a%2Blue real\/v%20a+lue", r"fake/x y+zzz fake%2fx+y%2Bzzz fake\/x%20y+zzz");
        let in_base64 = |value: &str| BASE64_STANDARD_NO_PAD.encode(format!("me:{value:.12}"));
        let [echo, expected] = [real, fake].map(|text| format!("rea{text} {} real/", in_base64(text)).into_bytes());
        for size in 1..=echo.len() {
            let mut scrubber = Scrubber::new(swaps.clone());
            let mut passed = Vec::from_iter(echo.chunks(size).flat_map(|chunk| scrubber.push(chunk, false)));
            passed.extend(scrubber.push(b"", true));
            assert_eq!(String::from_utf8_lossy(&passed), String::from_utf8_lossy(&expected));
        }
    }

    #[test]
    fn a_secret_that_holds_another_is_replaced_whole() {
        let mut scrubber = Scrubber::new(Swaps::default().with(b"short", b"SHORT").with(b"shorter", b"LONGEST"));
        assert_eq!(
            [scrubber.push(b"a short", false), scrubber.push(b"er short.", false)].concat(),
            b"a LONGEST SHORT."
        );
    }
}
