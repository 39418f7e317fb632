//! The image config. It says what the manifest says, and nothing else that a runtime would act on.

use std::fmt::Debug;

use sealcask_manifests::{Error, Manifest, Result, Sha256, labels, layout};
use serde::{Deserialize, Serialize};

use crate::oci::{self, Annotations};

/// The label that holds the SHA-256 of `/cask/manifest.json`.
const MANIFEST_LABEL: &str = "sealcask.manifest.digest";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ImageConfig {
    architecture: String,
    os: String,
    config: Process,
    rootfs: RootFs,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Process {
    user: String,
    env: Vec<String>,
    entrypoint: Vec<String>,
    working_dir: String,
    labels: Annotations,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct RootFs {
    #[serde(rename = "type")]
    kind: String,
    diff_ids: Vec<Sha256>,
}

impl ImageConfig {
    pub(crate) fn new(manifest: &Manifest, manifest_hash: Sha256, diff_ids: Vec<Sha256>) -> Self {
        let labels = [
            (MANIFEST_LABEL, manifest_hash.to_string()),
            ("org.opencontainers.image.title", manifest.name.to_string()),
            ("org.opencontainers.image.version", manifest.version.clone()),
        ];
        Self {
            architecture: manifest.platform.architecture().to_owned(),
            os: "linux".to_owned(),
            config: Process {
                user: format!("{0}:{0}", layout::USER_ID),
                env: manifest.env.iter().map(|(name, value)| format!("{name}={value}")).collect(),
                entrypoint: manifest.entry_point.clone(),
                working_dir: layout::HOME.to_owned(),
                labels: labels
                    .into_iter()
                    .chain(labels::of(&manifest.name, &manifest.about()))
                    .map(|(key, value)| (key.to_owned(), value))
                    .collect(),
            },
            rootfs: RootFs { kind: "layers".to_owned(), diff_ids },
        }
    }

    pub(crate) fn diff_ids(&self) -> &[Sha256] {
        &self.rootfs.diff_ids
    }

    pub(crate) fn manifest_hash(&self) -> Result<Sha256> {
        let label = self.config.labels.get(MANIFEST_LABEL);
        label.ok_or_else(|| Error::malformed(format!("the image config lacks the label `{MANIFEST_LABEL}`")))?.parse()
    }

    pub(crate) fn check_against(&self, manifest: &Manifest) -> Result<()> {
        let wanted = Self::new(manifest, self.manifest_hash()?, Vec::new());
        agree("platform", (&wanted.os, &wanted.architecture), (&self.os, &self.architecture))?;
        agree("entry point", &wanted.config.entrypoint, &self.config.entrypoint)?;
        agree("env", &wanted.config.env, &self.config.env)?;
        agree("user", &wanted.config.user, &self.config.user)?;
        agree("working folder", &wanted.config.working_dir, &self.config.working_dir)?;
        agree("type of root", &wanted.rootfs.kind, &self.rootfs.kind)?;
        for key in [labels::REGISTRY_NAME, labels::DOCKER_METADATA] {
            agree(&format!("label `{key}`"), wanted.config.labels.get(key), self.config.labels.get(key))?;
        }
        match self
            .config
            .labels
            .keys()
            .find(|key| !wanted.config.labels.contains_key(*key) && !oci::is_descriptive(key))
        {
            Some(key) => {
                Err(Error::malformed(format!("the image config has the label `{key}`, which a bundle may not")))
            }
            None => Ok(()),
        }
    }
}

fn agree<T: PartialEq + Debug>(what: &str, in_manifest: T, in_config: T) -> Result<()> {
    if in_manifest == in_config {
        return Ok(());
    }
    Err(Error::mismatch(format!("the image config's {what} is not the manifest's"))
        .with("manifest", format!("{in_manifest:?}"))
        .with("config", format!("{in_config:?}")))
}
