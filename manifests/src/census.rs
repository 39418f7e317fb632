//! Counting what a large manifest holds before any of it is built.
//!
//! A manifest is parsed before anyone is known to vouch for it, and a few bytes of JSON can take hundreds in memory.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{Error, Result, bounds, json};

const STARTS_VALUE: [u8; 3] = *b",[{";
/// An entry and its six fields.
const VALUES_PER_FILE: usize = 7;
/// A manifest of this size and few values is cheap to build, whatever it is then refused for.
const SMALL_BYTES: usize = 16 << 20;

pub(crate) fn check(manifest: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        files: &'a RawValue,
    }
    // Every launch comes through here, and this quick overestimate clears all but the largest manifests.
    let values_at_most = || STARTS_VALUE.map(|byte| memchr::memchr_iter(byte, manifest).count()).iter().sum::<usize>();
    if manifest.len() <= SMALL_BYTES && values_at_most() <= bounds::MAX_MANIFEST_VALUES.min(bounds::MAX_FILES) {
        return Ok(());
    }
    let files = serde_json::from_slice(manifest).map_or("[]", |outline: Outline<'_>| outline.files.get());
    let file_count = serde_json::from_str(files).map_or(0, |entries: Vec<IgnoredAny>| entries.len());
    bounds::check_file_count(file_count)?;
    bounds::check_unpacked_bytes(total_size(files))?;
    let for_files = count_values(files.as_bytes()).min(file_count * VALUES_PER_FILE);
    if count_values(manifest) - for_files > bounds::MAX_MANIFEST_VALUES {
        let limit = bounds::MAX_MANIFEST_VALUES;
        return Err(Error::malformed(format!(
            "the manifest is past the limit of {limit} JSON values besides its files"
        )));
    }
    // Its parser would check this too, but on a copy.
    json::check(manifest, "the manifest")
}

/// Zero if an entry is malformed, which the parser will say.
fn total_size(files: &str) -> u64 {
    #[derive(Deserialize)]
    struct Sized {
        #[serde(default)]
        size: u64,
    }
    let entries: Vec<Sized> = serde_json::from_str(files).unwrap_or_default();
    entries.iter().fold(0, |sum, entry| entry.size.saturating_add(sum))
}

fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut count, mut in_string) = (json.iter(), 0, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ => count += usize::from(!in_string && STARTS_VALUE.contains(byte)),
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sizes_of_a_large_manifest_are_added_up_before_its_names_are_kept() {
        let manifest = format!(r#"{{"files":[{{"path":"{}"}},{{"size":{}}}]}}"#, "x".repeat(SMALL_BYTES), 9_u64 << 30);
        assert!(check(manifest.as_bytes()).unwrap_err().message().contains("8GiB unpacked"));
    }

    #[test]
    fn values_count_and_text_does_not() {
        let many = "0,".repeat(bounds::MAX_MANIFEST_VALUES);
        check(format!(r#"{{"note":"\"{many}","files":[]}}"#).as_bytes()).unwrap();
        for manifest in [format!(r#"{{"note":[{many}0],"files":[]}}"#), format!(r#"{{"files":[[{many}{many}0]]}}"#)] {
            assert!(check(manifest.as_bytes()).unwrap_err().message().contains("JSON values"));
        }
    }
}
