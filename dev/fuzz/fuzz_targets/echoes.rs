//! However a stream is split, it comes out as it would whole, as long as it was, and without the secret.
#![no_main]
#![allow(dead_code)]

#[path = "../../../launch/broker/src/swap.rs"]
mod swap;
#[path = "../../../launch/broker/src/websocket.rs"]
mod websocket;

const SECRET: &[u8] = b"ab/a b";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((size, bytes)) = bytes.split_first() else { return };
    let (swaps, chunks) =
        (swap::Swaps::default().with_base64(SECRET, b"XY/Z W"), || bytes.chunks(usize::from(*size) + 1));
    let mut scrubber = swap::Scrubber::new(swaps.clone());
    let mut body = Vec::from_iter(chunks().flat_map(|chunk| scrubber.push(chunk, false)));
    body.extend(scrubber.push(b"", true));
    assert_eq!(body, swaps.applied_to(bytes).unwrap_or(bytes.to_vec()));
    assert!(body.len() == bytes.len() && !body.windows(SECRET.len()).any(|part| part == SECRET));

    let mut frames = websocket::Frames::new(swaps.clone());
    let passed = chunks().map(|chunk| frames.push(chunk)).collect::<Option<Vec<_>>>().map(|parts| parts.concat());
    assert_eq!(passed, websocket::Frames::new(swaps).push(bytes));
    assert!(passed.is_none_or(|passed| passed.len() <= bytes.len()));
});
