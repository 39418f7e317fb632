//! Any command line is understood or reported, and hiding its secrets keeps its shape.
#![no_main]

use sealcask_clients::{CommandLine, PackageLaunch, RunWords, mask_args};

// One word a line.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut words = text.lines().map(str::to_owned);
    let line = CommandLine { command: words.next().unwrap_or_default(), args: words.collect() };
    match PackageLaunch::parse(&line) {
        Ok(launch) => assert!(!launch.launcher.is_empty()),
        Err(reason) => assert!(!reason.is_empty()),
    }
    assert_eq!(mask_args(&line.args).len(), line.args.len());
    let run = RunWords::from_words(&line.args);
    assert_eq!(RunWords::from_words(&run.to_words()).server_args(), run.server_args());
});
