//! What is found in a text lies in it, and a binding reads back as it is written.
#![no_main]

use sealcask_manifests::{SecretGrant, SecretHost, secret_host, token_formats};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(token_formats::find(text).all(|(span, _)| text[span].is_ascii()));
    for span in secret_host::hidden_parts(text).unwrap_or_default() {
        assert!(span.len() >= secret_host::MIN_HIDDEN && text[span].is_ascii());
    }
    text.parse::<SecretHost>().into_iter().for_each(|it| assert_eq!(it.to_string().parse().ok(), Some(it)));
    text.parse::<SecretGrant>().into_iter().for_each(|it| assert_eq!(it.to_string().parse().ok(), Some(it)));
});
