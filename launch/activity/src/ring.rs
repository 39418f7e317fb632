//! A text that keeps only its end, in two files that any number of processes append to.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sealcask_manifests::{IoContext, Result};
use sealcask_places::{ensure_private_folder, read_if_present};

const MAX_FILE_BYTES: usize = 128 << 10;

pub(crate) fn append(path: &Path, text: &str) -> Result<()> {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_FILE_BYTES))..];
    match path.metadata() {
        // It fails only if another writer has just done the same.
        Ok(file) if file.len() as usize + end.len() > MAX_FILE_BYTES => {
            drop(fs::rename(path, path.with_extension("1")))
        }
        Ok(_) => {}
        Err(_) => path.parent().map_or(Ok(()), ensure_private_folder)?,
    }
    let file = File::options().append(true).create(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(end.as_bytes())).cannot("write", path)
}

pub(crate) fn read(path: &Path) -> Result<String> {
    // Writers that race can each add their share.
    let read = |path: &Path| read_if_present(path, 64 * MAX_FILE_BYTES as u64).map(Option::unwrap_or_default);
    Ok(String::from_utf8_lossy(&[read(&path.with_extension("1"))?, read(path)?].concat()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a/log");
        for text in ["first", &"é".repeat(MAX_FILE_BYTES), &"x".repeat(MAX_FILE_BYTES), "last"] {
            append(&path, text).unwrap();
        }
        assert_eq!(read(&path).unwrap(), "x".repeat(MAX_FILE_BYTES) + "last");
    }
}
