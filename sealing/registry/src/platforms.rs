//! From a reference to its images. An index is not signed, so nothing that it says is believed.

use std::collections::BTreeMap;

use sealcask_manifests::{Error, Platform, Result, Sha256, json};
use sealcask_verifier::oci::{self, Descriptor, Index};
use sealcask_verifier::{FleetArtifact, Image};
use serde_json::{Value, json};

use crate::Repository;

const MAX_CHILDREN: usize = 64;

impl Repository {
    /// The one image that the reference names, or one for each platform of its index.
    pub fn images(&self) -> Result<Vec<Image>> {
        let (reference, bytes) = (&self.reference, self.named_manifest()?);
        let document: Value = json::parse(&bytes, "the registry's manifest")?;
        if document.get("manifests").is_none() {
            return Ok(vec![Image::load(self, Sha256::of(&bytes))?]);
        }
        let children = json::parse::<Index>(&bytes, "the index")?.manifests;
        if children.len() > MAX_CHILDREN {
            return Err(Error::malformed(format!("the index is past the limit of {MAX_CHILDREN} images")));
        }
        let loaded = children.iter().filter_map(|child| self.load_child(child).transpose());
        let images = loaded.collect::<Result<Vec<_>>>()?;
        if images.is_empty() {
            return Err(Error::malformed(format!(
                "{reference} is an index with no bundle for a platform of sealcask's"
            )));
        }
        check_one_release(&images).map_err(|error| swapped().with("cause", error.summary()))?;
        Ok(images)
    }

    /// `None` if the reference names something else.
    pub fn fleet_file(&self) -> Result<Option<FleetArtifact>> {
        FleetArtifact::load(self, self.named_manifest()?)
    }

    fn named_manifest(&self) -> Result<Vec<u8>> {
        let reference = &self.reference;
        let name = reference.digest.map(|digest| digest.to_string()).or(reference.tag().map(str::to_owned));
        self.manifest(&name.unwrap_or_default())?.ok_or_else(|| {
            Error::other(format!("the registry has no {reference}")).help("check the repository's name and the tag")
        })
    }

    /// Passes over what is for no platform of ours, such as a build attestation.
    fn load_child(&self, child: &Descriptor) -> Result<Option<Image>> {
        let listed = match child.platform.as_ref().map(parse_platform) {
            Some(None) => return Ok(None),
            listed => listed.flatten(),
        };
        let image = Image::load(self, child.digest)?;
        let actual = image.manifest().platform;
        match listed {
            Some(listed) if listed != actual => Err(swapped().with("listed as", listed).with("built for", actual)),
            _ if child.size != image.descriptor().size => {
                Err(swapped().with("cause", "an image is not of its stated size"))
            }
            _ => Ok(Some(image)),
        }
    }
}

fn swapped() -> Error {
    Error::mismatch("the multi-platform index does not match its images")
        .help("an image in it may have been swapped; have the publisher push the release again")
}

fn parse_platform(platform: &Value) -> Option<Platform> {
    format!("{}/{}", platform["os"].as_str()?, platform["architecture"].as_str()?).parse().ok()
}

/// Checks that the images are one name at one version, each for another platform.
pub(crate) fn check_one_release(images: &[Image]) -> Result<()> {
    let mut releases = BTreeMap::new();
    for manifest in images.iter().map(Image::manifest) {
        let release = format!("`{}` {}", manifest.name, manifest.version);
        if let Some(other) = releases.values().find(|other| **other != release) {
            return Err(Error::usage(format!("{other} and {release} are not the same release")));
        }
        if releases.insert(manifest.platform, release).is_some() {
            return Err(Error::usage(format!("two bundles are for {}", manifest.platform)));
        }
    }
    Ok(())
}

/// The same images give the same index, in whatever order they come.
pub(crate) fn index_of(images: &[Image]) -> Result<Vec<u8>> {
    let child = |image: &Image| {
        let platform = image.manifest().platform;
        let listed = json!({"os": "linux", "architecture": platform.architecture()});
        (platform, Descriptor { platform: Some(listed), ..image.descriptor() })
    };
    let children: BTreeMap<Platform, Descriptor> = images.iter().map(child).collect();
    json::to_compact(&oci::Index::new(children.into_values().collect()))
}
