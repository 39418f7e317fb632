//! Finding what is attached to an image: by the referrers API, and by the tag that stands in for it.

use std::collections::BTreeSet;

use reqwest::StatusCode;
use sealcask_manifests::{Error, ErrorKind, Result, Sha256};
use serde_json::Value;

use crate::Repository;

/// Referrers of every kind, on one image.
pub(crate) const MAX_LISTED: usize = 256;
/// The specification says 404. Registries from before it also answer an unknown path with the others, and GHCR has
/// answered with a 303 to a web page.
const NO_SUCH_API: [u16; 6] = [404, 303, 400, 405, 406, 501];
/// Artifactory and Harbor answer so for a path that they do not know, and any registry for one that it keeps closed.
const CLOSED: [u16; 2] = [401, 403];

pub(crate) enum ApiAnswer {
    Listed(Vec<Value>),
    NoSuchApi,
    /// There may be referrers that it does not show.
    Closed(StatusCode),
}

impl ApiAnswer {
    pub(crate) fn digests(&self) -> BTreeSet<Sha256> {
        if let Self::Listed(entries) = self { entries.iter().filter_map(digest_of).collect() } else { BTreeSet::new() }
    }
}

/// The tag whose index lists an image's referrers where the registry does not.
pub(crate) fn fallback_tag(image: &Sha256) -> String {
    format!("sha256-{}", image.hex())
}

pub(crate) fn digest_of(entry: &Value) -> Option<Sha256> {
    entry["digest"].as_str()?.parse().ok()
}

impl Repository {
    /// Gives none only where the registry has said that there are none.
    pub(crate) fn list_referrers(&self, image: &Sha256) -> Result<Vec<Sha256>> {
        let answer = self.ask_api(image)?;
        match (self.referrers_beside(&answer, image)?, answer) {
            (found, ApiAnswer::Closed(status)) if found.is_empty() => {
                Err(Error::other(format!("the registry answered {status} for its referrers API, and no tag lists any"))
                    .help("if the bundle has not been signed yet, sign it; otherwise ask for the right to that API"))
            }
            (found, _) => Ok(found),
        }
    }

    /// Those that the registry shows, though it may have more.
    pub(crate) fn known_referrers(&self, image: &Sha256) -> Result<Vec<Sha256>> {
        self.referrers_beside(&self.ask_api(image)?, image)
    }

    /// No entry is chosen by its `artifactType`, which cosign gets wrong under the fallback tag.
    fn referrers_beside(&self, answer: &ApiAnswer, image: &Sha256) -> Result<Vec<Sha256>> {
        let mut found = answer.digests();
        // The tag is read beside the API, for what was attached before the registry had one.
        let tagged = match tagged_entries(image, self.under_tag(&fallback_tag(image), image)?) {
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

    pub(crate) fn ask_api(&self, image: &Sha256) -> Result<ApiAnswer> {
        let mut entries = Vec::new();
        let status =
            self.pages(&format!("referrers/{image}"), &[NO_SUCH_API.as_slice(), &CLOSED].concat(), |page| {
                let listed =
                    entries_of(page).ok_or_else(|| Error::other("the registry's list of referrers is not an index"))?;
                entries.extend(listed);
                check_count(&entries)
            })?;
        Ok(match status {
            None => ApiAnswer::Listed(entries),
            Some(status) if CLOSED.contains(&status.as_u16()) => ApiAnswer::Closed(status),
            Some(_) => ApiAnswer::NoSuchApi,
        })
    }

    /// The descriptors under the fallback tag, with every field that other tools wrote.
    pub(crate) fn read_fallback(&self, image: &Sha256) -> Result<Vec<Value>> {
        tagged_entries(image, self.under_tag(&fallback_tag(image), image)?)
    }

    /// The manifest under a tag that is named after `image`.
    ///
    /// For such a tag that is not there, GitLab gives the image and Artifactory a 403. The list of tags tells.
    pub(crate) fn under_tag(&self, tag: &str, image: &Sha256) -> Result<Option<Vec<u8>>> {
        let answer = self.manifest(tag);
        let is_in_doubt = match &answer {
            Ok(found) => found.as_ref().is_some_and(|bytes| Sha256::of(bytes) == *image),
            Err(_) => self.is_forbidden(tag),
        };
        let mut is_listed = false;
        if is_in_doubt && self.each_tag(|listed| is_listed |= listed == tag).is_ok() && !is_listed {
            return Ok(None);
        }
        answer
    }

    pub(crate) fn check_no_cosign_tag(&self, image: &Sha256) -> Result<()> {
        let tag = format!("{}.sig", fallback_tag(image));
        // This only chooses the words of a refusal.
        let Ok(Some(_)) = self.under_tag(&tag, image) else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Untrusted,
            "the bundle is signed only in cosign 2's format, which sealcask does not read",
        )
        .with("tag", tag)
        .help("have its publisher sign it again, with cosign 3 or `sealcask sign`"))
    }
}

pub(crate) fn tagged_entries(image: &Sha256, under_tag: Option<Vec<u8>>) -> Result<Vec<Value>> {
    let Some(bytes) = under_tag else { return Ok(Vec::new()) };
    let entries = serde_json::from_slice(&bytes).ok().and_then(entries_of).filter(|_| Sha256::of(&bytes) != *image);
    let entries = entries.ok_or_else(|| {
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
