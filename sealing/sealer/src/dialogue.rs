//! Who is told and asked: a person at a terminal, or a script that has said yes beforehand.

use sealcask_manifests::{Error, Result};
use sealcask_sources::Progress;

/// Any text may come from packages or configs.
pub trait Dialogue: Progress {
    /// A result, or something to judge before a question.
    fn show(&self, text: &str) -> Result<()>;
    /// One of several jobs has failed, and the others go on.
    fn failure(&self, error: &Error);
    /// With nobody to answer, it is an error. No lock may be held meanwhile.
    fn confirm(&self, question: &str) -> Result<bool>;
    /// A line of text, which is not echoed if it `is_secret`. `None` if there is nobody to answer.
    fn ask(&self, question: &str, is_secret: bool) -> Result<Option<String>>;
    /// Whether every question gets a yes that no person has weighed.
    fn always_agrees(&self) -> bool;
    /// Whether a person can answer, as against a pipe.
    fn has_terminal(&self) -> bool;
    /// Long work begins, or ends. Nothing is asked in between.
    fn set_working(&self, is_working: bool);
    /// So many bytes are about to be packed. They are counted off by [`Progress::received_bytes`].
    fn expect_packing(&self, bytes: u64);
}
