//! The verdict on a connection's first bytes does not depend on how many of them have arrived.
#![no_main]

#[path = "../../../launch/supervisor/src/relay/tls_hello.rs"]
mod tls_hello;

use tls_hello::{Opening, classify};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let verdict = classify(bytes);
    for length in (0..bytes.len().min(16)).chain([bytes.len() / 2]) {
        let early = classify(&bytes[..length]);
        assert!(early == Opening::Incomplete || early == verdict);
    }
});
