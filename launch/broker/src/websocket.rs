//! Taking real values out of the frames that a host sends on a WebSocket (RFC 6455, section 5.2).
//!
//! A value may be split over the frames of a message, and the end of a message must never be held back.

use std::collections::VecDeque;

use crate::swap::{Scrubber, Swaps};

const FINAL: u8 = 0x80;
const RESERVED: u8 = 0x70;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;
const MAX_CONTROL_BYTES: u64 = 125;
/// Empty frames could otherwise pile up behind a byte that is held back.
const MAX_WAITING: usize = 4096;

pub(crate) struct Frames {
    scrubber: Scrubber,
    /// The start of a header, or of a control frame.
    begun: Vec<u8>,
    /// How much of a data frame's payload is still to come, and whether the message ends with it.
    unread: (u64, bool),
    /// Headers and whole control frames, each with how much of the payload that follows it is not yet passed on.
    waiting: VecDeque<(Vec<u8>, u64)>,
    clean: VecDeque<u8>,
}

impl Frames {
    pub(crate) fn new(hiding: Swaps) -> Self {
        let (waiting, clean) = Default::default();
        Self { scrubber: Scrubber::new(hiding), begun: Vec::new(), unread: (0, false), waiting, clean }
    }

    /// What can be passed on now. `None` if the host breaks the protocol.
    pub(crate) fn push(&mut self, mut bytes: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::new();
        while !bytes.is_empty() {
            if self.unread.0 == 0 {
                self.begun.push(*bytes.split_off_first()?);
                self.take_header()?;
            } else {
                self.take_payload(bytes.split_off(..self.unread.0.min(bytes.len() as u64) as usize)?);
            }
            while let Some((header, owed)) = self.waiting.front_mut() {
                let count = (*owed).min(self.clean.len() as u64);
                passed.append(header);
                passed.extend(self.clean.drain(..count as usize));
                *owed -= count;
                if self.waiting.pop_front_if(|(_, owed)| *owed == 0).is_none() {
                    break;
                }
            }
        }
        Some(passed)
    }

    fn take_header(&mut self) -> Option<()> {
        let (first, length, rest) = match self.begun[..] {
            [first, second, ..] if first & RESERVED != 0 || second & MASKED != 0 => return None,
            [first, length @ ..126, ref rest @ ..] => (first, length.into(), rest),
            [first, 126, high, low, ref rest @ ..] => (first, u16::from_be_bytes([high, low]).into(), rest),
            [first, 127, a, b, c, d, e, f, g, h, ref rest @ ..] => {
                (first, u64::from_be_bytes([a, b, c, d, e, f, g, h]), rest)
            }
            _ => return Some(()),
        };
        if first & CONTROL == 0 {
            self.waiting.push_back((std::mem::take(&mut self.begun), length));
            self.unread = (length, first & FINAL != 0);
            self.take_payload(&[]);
        } else if length > MAX_CONTROL_BYTES {
            return None;
        } else if rest.len() as u64 == length {
            let hidden = self.scrubber.swaps.applied_to(rest).unwrap_or_else(|| rest.to_vec());
            self.begun.splice(self.begun.len() - hidden.len().., hidden);
            self.waiting.push_back((std::mem::take(&mut self.begun), 0));
        }
        (self.waiting.len() <= MAX_WAITING).then_some(())
    }

    fn take_payload(&mut self, bytes: &[u8]) {
        self.unread.0 -= bytes.len() as u64;
        self.clean.extend(self.scrubber.push(bytes, self.unread == (0, true)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_replaced_across_frames_and_no_message_is_held_back() {
        let stream = |word: &[u8; 6]| {
            let long = [&[0x82, 126, 0, 130][..], &[b'.'; 124], word].concat();
            [&[0x01, 2][..], &word[..2], &[0x89, 6], word, &[0, 0, 0x80, 4], &word[2..], &long, b"\x81\x03sec"].concat()
        };
        for size in 1..160 {
            let mut frames = Frames::new(Swaps::default().with(b"secret", b"PUBLIC"));
            let passed = Vec::from_iter(stream(b"secret").chunks(size).flat_map(|chunk| frames.push(chunk).unwrap()));
            assert_eq!(passed, stream(b"PUBLIC"));
        }
        assert!(Frames::new(Swaps::default()).push(&[0xc1, 1, 0]).is_none());
    }
}
