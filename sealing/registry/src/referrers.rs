//! Finding what is attached to an image: by the referrers API, and by the tag that stands in for it.

use std::collections::BTreeSet;

use sealcask_manifests::{Error, Result, Sha256};
use serde_json::Value;

use crate::Repository;

/// Referrers of every kind, on one image.
pub(crate) const MAX_LISTED: usize = 256;
/// The specification says 404. Registries from before it also answer an unknown path with these.
const NO_SUCH_API: [u16; 4] = [404, 400, 405, 406];

/// The tag whose index lists an image's referrers where the registry does not.
pub(crate) fn fallback_tag(image: &Sha256) -> String {
    format!("sha256-{}", image.hex())
}

pub(crate) fn digest_of(entry: &Value) -> Option<Sha256> {
    entry["digest"].as_str()?.parse().ok()
}

impl Repository {
    /// No entry is chosen by its `artifactType`, which cosign gets wrong under the fallback tag.
    pub(crate) fn list_referrers(&self, image: &Sha256) -> Result<Vec<Sha256>> {
        let mut found: BTreeSet<Sha256> = self.ask_api(image)?.iter().flatten().filter_map(digest_of).collect();
        // The tag is read beside the API, for what was attached before the registry had one.
        let tagged = match tagged_entries(image, self.manifest(&fallback_tag(image))?) {
            // Some registries that have the API take the tag for a digest.
            Err(_) if !found.is_empty() => Vec::new(),
            tagged => tagged?,
        };
        let mut lost = None;
        for digest in tagged.iter().filter_map(digest_of) {
            if found.contains(&digest) || self.has_manifest(&digest)? {
                found.insert(digest);
            } else {
                lost =
                    Some(Error::other("the registry lists a signature that it no longer has").with("referrer", digest));
            }
        }
        match lost {
            Some(lost) if found.is_empty() => return Err(lost.help("push the signed bundle again")),
            Some(lost) => (self.warn)(&lost.summary()),
            None => {}
        }
        Ok(Vec::from_iter(found))
    }

    /// The referrers' descriptors, or `None` if the registry has no referrers API.
    pub(crate) fn ask_api(&self, image: &Sha256) -> Result<Option<Vec<Value>>> {
        let mut entries = Vec::new();
        let has_api = self.pages(&format!("referrers/{image}"), &NO_SUCH_API, |page| {
            let listed =
                entries_of(page).ok_or_else(|| Error::other("the registry's list of referrers is not an index"))?;
            entries.extend(listed);
            check_count(&entries)
        })?;
        Ok(has_api.then_some(entries))
    }

    /// The descriptors under the fallback tag, with every field that other tools wrote.
    pub(crate) fn read_fallback(&self, image: &Sha256) -> Result<Vec<Value>> {
        tagged_entries(image, self.manifest(&fallback_tag(image))?)
    }
}

fn tagged_entries(image: &Sha256, under_tag: Option<Vec<u8>>) -> Result<Vec<Value>> {
    let Some(bytes) = under_tag else { return Ok(Vec::new()) };
    let entries = serde_json::from_slice(&bytes).ok().and_then(entries_of).ok_or_else(|| {
        let found = if Sha256::of(&bytes) == *image { "the image itself" } else { "something that is not an index" };
        Error::other(format!("the registry answers the signatures' tag with {found}"))
            .with("tag", fallback_tag(image))
            .help("remove that tag; if the registry takes it for a digest, use one that has the referrers API")
    })?;
    check_count(&entries).map(|()| entries)
}

fn entries_of(mut index: Value) -> Option<Vec<Value>> {
    match index.get_mut("manifests")?.take() {
        Value::Array(entries) => Some(entries),
        // Go writes an empty list so.
        Value::Null => Some(Vec::new()),
        _ => None,
    }
}

fn check_count(entries: &[Value]) -> Result<()> {
    if entries.len() > MAX_LISTED {
        return Err(Error::malformed(format!("the image is past the limit of {MAX_LISTED} referrers")));
    }
    Ok(())
}
