//! Attaching signatures to an image in a registry.
//!
//! Without the referrers API they are listed in an index under one tag, and registries cannot update a tag
//! atomically. So each signer first writes a marker, a tag of their own, and then reads all markers and the index
//! until the index lacks none. Whoever writes the index last reads the markers after that, so nothing is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use sealcask_manifests::{Error, Result, Sha256, bounds, json};
use sealcask_verifier::oci::{self, Descriptor};
use sealcask_verifier::{Image, Signature};
use serde_json::{Value, json};

use crate::Repository;
use crate::referrers::{ApiAnswer, MAX_LISTED, digest_of, fallback_tag, tagged_entries};

const MAX_ROUNDS: usize = 20;
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";

/// Index entries by the referrer's digest.
type Entries = BTreeMap<Sha256, Value>;

impl Repository {
    /// Attaches `signature` in the place of any earlier one by the same key.
    pub fn sign(&self, image: &Sha256, signature: &Signature) -> Result<()> {
        let known = self.known_referrers(image)?;
        let there = known.iter().map(|referrer| Signature::read(self, referrer)).collect::<Result<Vec<_>>>()?;
        let (earlier, others): (Vec<_>, Vec<_>) =
            (there.into_iter().flatten()).filter(|it| it != signature).partition(|it| it.is_replaced_by(signature));
        check_room(others.len() + 1)?;
        let earlier = earlier.iter().map(|it| it.descriptor().digest).collect();
        self.attach(image, std::slice::from_ref(signature), &earlier)?;
        for digest in &earlier {
            if let Err(error) = self.delete_manifest(digest) {
                let error = error.context("the registry refused to delete this key's earlier signature");
                (self.warn)(&error.with("referrer", digest).summary());
            }
        }
        Ok(())
    }

    /// Attaches `signatures` beside those that are there.
    pub(crate) fn add_signatures(&self, image: &Image, signatures: &[Signature]) -> Result<()> {
        if signatures.is_empty() {
            return Ok(());
        }
        let listed = match self.ask_api(&image.digest())? {
            ApiAnswer::Listed(entries) => entries,
            ApiAnswer::NoSuchApi | ApiAnswer::Closed(_) => self.read_fallback(&image.digest())?,
        };
        let there = listed.iter().filter(|entry| entry["artifactType"] == oci::SIGSTORE_BUNDLE).filter_map(digest_of);
        check_room(there.chain(signatures.iter().map(|it| it.descriptor().digest)).collect::<BTreeSet<_>>().len())?;
        self.attach(&image.digest(), signatures, &BTreeSet::new())
    }

    fn attach(&self, image: &Sha256, signatures: &[Signature], dropped: &BTreeSet<Sha256>) -> Result<()> {
        let ours: Entries = signatures.iter().map(|signature| index_entry(signature.referrer())).collect();
        for signature in signatures {
            self.ensure_small_blob(oci::EMPTY_CONFIG)?;
            self.ensure_small_blob(signature.bundle())?;
            self.put_manifest(&signature.descriptor().digest.to_string(), oci::IMAGE_MANIFEST, signature.referrer())?;
        }
        if self.is_listed_by_api(image, &ours)? {
            return Ok(());
        }
        for signature in signatures {
            if let Err(error) = self.put_manifest(&marker(image, signature), oci::IMAGE_MANIFEST, signature.referrer())
            {
                self.warn_of_race(error);
            }
        }
        self.settle_fallback(image, &ours, dropped).map_err(|error| {
            // A registry that takes the tag for a digest refuses the index for that reason.
            let under_tag = self.manifest(&fallback_tag(image)).ok().flatten();
            tagged_entries(image, under_tag).err().unwrap_or(error)
        })
    }

    /// Has the registry list manifests that are there already as referrers of `subject`.
    pub(crate) fn list_as_referrers(&self, subject: &Sha256, referrers: &[Vec<u8>]) -> Result<()> {
        let ours: Entries = referrers.iter().map(|referrer| index_entry(referrer)).collect();
        if ours.is_empty() || self.is_listed_by_api(subject, &ours)? {
            return Ok(());
        }
        self.settle_fallback(subject, &ours, &BTreeSet::new())
    }

    /// A registry's word that it lists them is not taken: its list is.
    fn is_listed_by_api(&self, subject: &Sha256, ours: &Entries) -> Result<bool> {
        let listed = self.ask_api(subject)?.digests();
        Ok(ours.keys().all(|digest| listed.contains(digest)))
    }

    pub(crate) fn ensure_small_blob(&self, bytes: &[u8]) -> Result<()> {
        let open = || Ok(Box::new(bytes) as Box<dyn Read + Send>);
        self.ensure_blob(&Descriptor::of("", bytes), &open).map(drop)
    }

    fn settle_fallback(&self, image: &Sha256, ours: &Entries, dropped: &BTreeSet<Sha256>) -> Result<()> {
        let mut has_warned = false;
        for _ in 0..MAX_ROUNDS {
            let mut wanted = self.read_markers(image).unwrap_or_else(|error| {
                if !std::mem::replace(&mut has_warned, true) {
                    self.warn_of_race(error);
                }
                Entries::new()
            });
            wanted.extend(ours.clone());
            let listed = self.read_fallback(image)?;
            wanted.retain(|digest, _| !listed.iter().any(|entry| digest_of(entry) == Some(*digest)));
            let mut entries: Vec<Value> = listed.iter().cloned().chain(wanted.into_values()).collect();
            entries.retain(|entry| digest_of(entry).is_none_or(|digest| !dropped.contains(&digest)));
            if entries == listed {
                return Ok(());
            }
            let index = json!({"schemaVersion": 2, "mediaType": oci::INDEX, "manifests": self.still_there(entries)?});
            self.put_manifest(&fallback_tag(image), oci::INDEX, &json::to_compact(&index)?)?;
        }
        Err(Error::other("the registry does not keep the list of signatures that it is given")
            .with("tag", fallback_tag(image))
            .help("check that this tag may be overwritten, and that no cache stands before the registry"))
    }

    /// A registry refuses an index that lists a manifest which it has deleted.
    fn still_there(&self, entries: Vec<Value>) -> Result<Vec<Value>> {
        let mut kept = Vec::new();
        for entry in entries {
            if digest_of(&entry).map_or(Ok(true), |digest| self.has_manifest(&digest))? {
                kept.push(entry);
            }
        }
        Ok(kept)
    }

    fn read_markers(&self, image: &Sha256) -> Result<Entries> {
        let (prefix, mut tags) = (marker_prefix(image), Vec::new());
        self.each_tag(|tag| {
            if tag.strip_prefix(&prefix).is_some_and(is_slot) && tags.len() < MAX_LISTED {
                tags.push(tag.to_owned());
            }
        })?;
        let mut entries = Entries::new();
        for tag in tags {
            entries.extend(self.manifest(&tag)?.map(|referrer| index_entry(&referrer)));
        }
        Ok(entries)
    }

    fn warn_of_race(&self, error: Error) {
        (self.warn)(&error.context("a signature that someone else attaches at this moment could be lost").summary());
    }
}

fn check_room(signatures: usize) -> Result<()> {
    if signatures > bounds::MAX_SIGNATURES {
        let limit = bounds::MAX_SIGNATURES;
        return Err(Error::malformed(format!("the image would be past the limit of {limit} signatures"))
            .help("delete old signatures from the registry"));
    }
    Ok(())
}

fn predicate(signature: &Signature) -> Value {
    index_entry(signature.referrer()).1["annotations"][PREDICATE_ANNOTATION].clone()
}

/// How the specification has an index list a referrer.
fn index_entry(referrer: &[u8]) -> (Sha256, Value) {
    let manifest: Value = serde_json::from_slice(referrer).unwrap_or_default();
    let digest = Sha256::of(referrer);
    let mut entry = json!({"mediaType": media_type_of(&manifest), "digest": digest, "size": referrer.len()});
    let stated = [&manifest["artifactType"], &manifest["config"]["mediaType"]];
    if let Some(artifact_type) = stated.into_iter().filter_map(Value::as_str).find(|it| !it.is_empty()) {
        entry["artifactType"] = json!(artifact_type);
    }
    if manifest["annotations"].is_object() {
        entry["annotations"] = manifest["annotations"].clone();
    }
    (digest, entry)
}

/// The field is optional.
pub(crate) fn media_type_of(manifest: &Value) -> &str {
    let by_shape = if manifest.get("manifests").is_some() { oci::INDEX } else { oci::IMAGE_MANIFEST };
    manifest["mediaType"].as_str().unwrap_or(by_shape)
}

fn marker_prefix(image: &Sha256) -> String {
    format!("sig-{}-", image.hex())
}

const SLOT_DIGITS: usize = 16;

/// A key has one marker for each predicate, so that signing again moves it and does not add another.
fn marker(image: &Sha256, signature: &Signature) -> String {
    let slot = match signature.claimed_key() {
        Some(key) => Sha256::of(format!("{key} {}", predicate(signature)).as_bytes()),
        None => signature.descriptor().digest,
    };
    format!("{}{}", marker_prefix(image), &slot.hex()[..SLOT_DIGITS])
}

fn is_slot(text: &str) -> bool {
    text.len() == SLOT_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
