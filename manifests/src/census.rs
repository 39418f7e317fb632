//! Counting what a large manifest holds before any of it is built.
//!
//! A manifest is parsed before anyone is known to vouch for it, and a few bytes of JSON can take hundreds in memory.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{Error, Result, bounds};

/// An entry and its six fields.
const VALUES_PER_FILE: usize = 7;

pub(crate) fn check(manifest: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        files: &'a RawValue,
    }
    // Every launch comes through here, and this quick overestimate clears all but the largest manifests.
    if manifest.iter().filter(|byte| starts_value(**byte)).count() <= bounds::MAX_MANIFEST_VALUES.min(bounds::MAX_FILES)
    {
        return Ok(());
    }
    let files = serde_json::from_slice(manifest).map_or("[]", |outline: Outline<'_>| outline.files.get());
    let file_count = serde_json::from_str(files).map_or(0, |entries: Vec<IgnoredAny>| entries.len());
    bounds::check_file_count(file_count)?;
    let for_files = count_values(files.as_bytes()).min(file_count * VALUES_PER_FILE);
    if count_values(manifest) - for_files > bounds::MAX_MANIFEST_VALUES {
        let limit = bounds::MAX_MANIFEST_VALUES;
        return Err(Error::malformed(format!(
            "the manifest is past the limit of {limit} JSON values besides its files"
        )));
    }
    Ok(())
}

fn starts_value(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b'{')
}

fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut count, mut in_string) = (json.iter(), 0, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ => count += usize::from(!in_string && starts_value(*byte)),
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_and_text_does_not() {
        let many = "0,".repeat(bounds::MAX_MANIFEST_VALUES);
        check(format!(r#"{{"note":"\"{many}","files":[]}}"#).as_bytes()).unwrap();
        for manifest in [format!(r#"{{"note":[{many}0],"files":[]}}"#), format!(r#"{{"files":[[{many}{many}0]]}}"#)] {
            assert!(check(manifest.as_bytes()).unwrap_err().message().contains("JSON values"));
        }
    }
}
