//! A client's config reads back byte for byte, and an edit keeps its entries.
#![no_main]

use std::path::Path;

use sealcask_clients::{CommandLine, Config};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for config in ["mcp.json", "config.toml"].into_iter().filter_map(|name| Config::parse(Path::new(name), bytes).ok())
    {
        assert_eq!(config.to_bytes(), bytes);
        config.masked_text(&[0]);
        let line = CommandLine { command: "/a \"b\"".into(), args: vec!["run".into(), "é\\".into()] };
        if let Ok(edited) = config.rewrite(&[(0, line)]) {
            assert_eq!(edited.entries().len(), config.entries().len());
        }
    }
});
