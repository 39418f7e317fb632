//! Telling the user what is going on.

/// Hears from many threads. The text may come from packages.
pub trait Progress: Send + Sync {
    /// What is being done now. It need not be kept.
    fn status(&self, text: &str);
    fn note(&self, text: &str);
    fn warning(&self, text: &str);
    /// So many more bytes are about to be downloaded.
    fn expect_bytes(&self, bytes: u64);
    fn received_bytes(&self, bytes: u64);
}
