//! The proof that a manifest may be used. Only this crate can make it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use sealcask_manifests::{Ceiling, Entry, EntryKind, Error, ErrorKind, Layer, Manifest, Result, Sha256, Signer};

#[cfg(target_os = "linux")]
use crate::fill;
use crate::{BlobSource, Image, Policies, Signature};

/// A manifest whose signatures and policy hold. The files that it lists have not been read yet.
#[derive(Clone, Debug)]
pub struct TrustedManifest {
    image: Image,
    signatures: Arc<[Signature]>,
    signers: BTreeSet<Signer>,
    labels: BTreeMap<Signer, String>,
    is_own_seal: bool,
    ceiling: Ceiling,
}

impl TrustedManifest {
    /// Authenticates the signatures that `source` has for `image`, and applies `policies` as of now.
    pub fn check(image: Image, source: &dyn BlobSource, policies: &Policies) -> Result<Self> {
        let signatures = image.signatures(source)?;
        if signatures.is_empty() {
            source.check_no_unread_signature(&image.digest())?;
            return Err(Error::new(ErrorKind::Unsigned, format!("bundle `{}` is unsigned", image.manifest().name))
                .with("digest", image.digest())
                .help("sign it with `sealcask sign BUNDLE --key KEY`, or get a signed copy from its publisher"));
        }
        Self::admit(image, signatures.into(), policies)
    }

    /// The same bundle under other policies. If `source` no longer gives its signatures, those that it had count.
    pub fn under(&self, policies: &Policies, source: &dyn BlobSource) -> Result<Self> {
        let stored = self.image.signatures(source).ok().filter(|signatures| !signatures.is_empty());
        Self::admit(self.image.clone(), stored.map_or_else(|| Arc::clone(&self.signatures), Arc::from), policies)
    }

    fn admit(image: Image, signatures: Arc<[Signature]>, policies: &Policies) -> Result<Self> {
        let signers = policies.apply(&image, &signatures, Timestamp::now())?;
        let own_key = policies.own_seals.get(&image.digest());
        let is_own_seal = own_key.is_some_and(|key| signers.contains(&Signer::Key(key.id())));
        let label_of = |signer: &Signer| match signer {
            Signer::Key(key) => Some((signer.clone(), policies.label(key)?.to_owned())),
            Signer::Identity { .. } => None,
        };
        let (labels, ceiling) =
            (signers.iter().filter_map(label_of).collect(), policies.ceiling(Some(&image.manifest().name)));
        Ok(Self { image, signatures, signers, labels, is_own_seal, ceiling })
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    pub fn manifest(&self) -> &Manifest {
        self.image.manifest()
    }

    pub fn digest(&self) -> Sha256 {
        self.image.digest()
    }

    /// The signers by whom the policies admitted it. There is at least one.
    pub fn signers(&self) -> &BTreeSet<Signer> {
        &self.signers
    }

    /// What the policies call those of its signers who have a label.
    pub fn labels(&self) -> &BTreeMap<Signer, String> {
        &self.labels
    }

    /// Whether this user sealed it.
    pub fn is_own_seal(&self) -> bool {
        self.is_own_seal
    }

    /// The bounds that the same policies put on its launch.
    pub fn ceiling(&self) -> &Ceiling {
        &self.ceiling
    }

    /// Checks every byte that `source` holds of the bundle, and writes nothing.
    pub fn check_contents(&self, source: &dyn BlobSource) -> Result<()> {
        self.image.check_layers(source)?;
        #[cfg(target_os = "linux")]
        fill::open_packs(&self.image, source)
            .and_then(|packs| fill::check_packs(&self.image, &packs))
            .map_err(|error| self.image.explain(source, error))?;
        Ok(())
    }

    /// The checked content of one file. `None` if the manifest lists no file at `path`.
    pub fn read_file(&self, source: &dyn BlobSource, path: &str) -> Result<Option<Vec<u8>>> {
        let is_wanted = |entry: &&Entry| entry.path.as_str() == path && matches!(entry.kind, EntryKind::File { .. });
        let content = self.manifest().files.iter().find(is_wanted).map(|file| self.read(source, file));
        content.transpose().map_err(|error| self.image.explain(source, error))
    }

    fn read(&self, source: &dyn BlobSource, file: &Entry) -> Result<Vec<u8>> {
        #[cfg(target_os = "linux")]
        if let Some(content) = fill::read_packed(&self.image, source, file)? {
            return Ok(content);
        }
        let mut content = Vec::new();
        self.image.read_layer(source, Layer::of(&file.path), &mut |entry: &Entry, _, piece: &[u8]| {
            content.extend(if entry.path == file.path { piece } else { &[] });
            Ok(())
        })?;
        Ok(content)
    }
}
