//! Only an allowed name is ever answered with an address.
#![no_main]
#![allow(dead_code)]

#[path = "../../../launch/supervisor/src/relay/allowlist.rs"]
mod allowlist;
#[path = "../../../launch/supervisor/src/relay/denial.rs"]
mod denial;
#[path = "../../../launch/supervisor/src/relay/names.rs"]
mod names;

use denial::Denial;

libfuzzer_sys::fuzz_target!(|query: &[u8]| {
    let allowlist = allowlist::Allowlist::new(["*.a:443".parse().unwrap()]);
    let Some((reply, denial)) = names::Names::default().answer(query, &allowlist) else { return };
    assert!(!denial.is_some_and(|denial| denial.to_string().contains(char::is_control)));
    for answer in simple_dns::Packet::parse(&reply).map(|reply| reply.answers).unwrap_or_default() {
        let name = answer.name.to_string().to_lowercase();
        let name = name.trim_end_matches('.');
        assert!(name.ends_with(".a") || name == "localhost", "{name}");
    }
});
