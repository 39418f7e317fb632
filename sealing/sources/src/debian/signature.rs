//! Checking Debian's signature on an index, with gpgv in a jail.

use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{Error, Result};

use crate::{Sources, programs};

/// The primary keys that sign Debian 12's archive and its security archive, for as long as that release lives.
const FINGERPRINTS: [&str; 2] =
    ["B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8", "05AB90340C0C5E797F44A8C8254CF3B5AEC0A8F0"];

pub(super) struct Verifier {
    root: Scratch,
    keyring: Vec<u8>,
}

impl Verifier {
    /// `keyring` need not be trusted.
    pub(super) fn new(sources: &Sources, keyring: Vec<u8>) -> Result<Self> {
        Ok(Self { root: programs::root_with(sources, &["gnupg:gpgv"])?, keyring })
    }

    /// The part of `signed` that the signature covers.
    pub(super) fn signed_text(&self, suite: &str, signed: &[u8]) -> Result<String> {
        // The status has a stream to itself, since gpgv's other messages quote what anyone can write.
        let flags = "--keyring /run/keys.gpg --log-file /tmp/log --status-fd 2 --weak-digest SHA1 --output - -";
        let program = format!("{}/gpgv", programs::BIN);
        let step = Step::new(&self.root, [&*program].into_iter().chain(flags.split(' ')));
        let output = step.file("/run/keys.gpg", self.keyring.clone()).stdin(signed).run()?;
        let status = String::from_utf8_lossy(&output.stderr);
        let reports = |word: &'static str| {
            status.lines().filter_map(move |line| line.strip_prefix("[GNUPG:] ")?.strip_prefix(word))
        };
        // gpgv also fails for a further signature by a key that it lacks, so its exit status does not tell.
        let is_signed =
            reports("VALIDSIG ").any(|line| line.split(' ').nth(9).is_some_and(|key| FINGERPRINTS.contains(&key)));
        if is_signed && reports("PLAINTEXT ").count() == 1 && reports("BADSIG ").chain(reports("ERROR ")).count() == 0 {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        Err(Error::mismatch(format!("the mirror's index of {suite} is not signed by Debian"))
            .help("use another mirror, with SEALCASK_DEBIAN_MIRROR"))
    }
}
