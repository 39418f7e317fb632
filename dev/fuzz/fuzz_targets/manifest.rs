//! A manifest that parses is strict JSON, and is written and read back as itself.
#![no_main]

use sealcask_manifests::{Manifest, json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(manifest) = Manifest::parse(bytes) {
        json::check(bytes, "it").unwrap();
        assert_eq!(Manifest::parse(&manifest.to_bytes().unwrap()).unwrap(), manifest);
    }
});
