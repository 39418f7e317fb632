//! A signature as it is stored: a Sigstore bundle, and the OCI referrer that attaches it to an image.

use std::io::Read;

use jiff::Timestamp;
use sealcask_manifests::{Error, IdentityPattern, KeyId, PublicKey, Result, Sha256, Signer, Trustee, bounds, json};

use crate::envelope::{self, Envelope};
use crate::oci::{self, Descriptor, ImageManifest};
use crate::source::{read_blob, read_oci_manifest};
use crate::{BlobSource, Cask, Image, keyless};

/// An image may also have SBOMs and other attestations attached.
const MAX_REFERRERS: usize = 4 * bounds::MAX_SIGNATURES;

/// Its bytes match their hashes. Whether it is valid, and whose it is, is not known yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    referrer: Vec<u8>,
    bundle: Vec<u8>,
}

impl Signature {
    /// Makes a signature on `image`. `sign` signs its argument with the private half of `key`.
    pub fn create(image: &Image, key: &PublicKey, at: Timestamp, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> Result<Self> {
        Self::create_on(image.manifest().name.as_str(), image.descriptor(), key, at, sign)
    }

    pub(crate) fn create_on(
        name: &str,
        subject: Descriptor,
        key: &PublicKey,
        at: Timestamp,
        sign: impl FnOnce(&[u8]) -> Vec<u8>,
    ) -> Result<Self> {
        let bundle = envelope::seal((name, subject.digest), key, at, sign)?;
        let annotations = [
            ("dev.sigstore.bundle.content", "dsse-envelope"),
            ("dev.sigstore.bundle.predicateType", envelope::OUR_PREDICATE),
        ];
        let layers = vec![Descriptor::of(oci::SIGSTORE_BUNDLE, &bundle)];
        let referrer = ImageManifest {
            artifact_type: Some(oci::SIGSTORE_BUNDLE.to_owned()),
            subject: Some(subject),
            annotations: annotations.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            ..ImageManifest::new(Descriptor::of(oci::EMPTY, oci::EMPTY_CONFIG), layers)
        };
        Ok(Self { referrer: json::to_compact(&referrer)?, bundle })
    }

    /// The referrer's manifest. Its config is [`oci::EMPTY_CONFIG`] and its one layer is [`Self::bundle`].
    pub fn referrer(&self) -> &[u8] {
        &self.referrer
    }

    /// The Sigstore bundle.
    pub fn bundle(&self) -> &[u8] {
        &self.bundle
    }

    /// How an index lists the referrer.
    pub fn descriptor(&self) -> Descriptor {
        let artifact_type = Some(oci::SIGSTORE_BUNDLE.to_owned());
        Descriptor { artifact_type, ..Descriptor::of(oci::IMAGE_MANIFEST, &self.referrer) }
    }

    /// The key that the signature claims to be by. A keyless one claims none.
    pub fn claimed_key(&self) -> Option<KeyId> {
        Envelope::parse(&self.bundle).ok()?.claimed_key
    }

    /// Whom a policy would have to trust for this signature on `image` to count. It vouches for nobody.
    pub fn trustee(&self, image: &Image, trusted_root: Option<&[u8]>) -> Option<Trustee> {
        let envelope = Envelope::parse(&self.bundle).ok()?;
        if !envelope.has_certificate {
            return envelope.offered_key().map(Trustee::Key);
        }
        let found = keyless::authenticate(&self.bundle, &image.digest(), trusted_root).ok()?;
        let Signer::Identity { subject, issuer } = found.signer else { return None };
        let mut pattern = IdentityPattern { subject, issuer, repositories: Vec::new() };
        pattern.repositories =
            Vec::from_iter(found.repository.filter(|it| !pattern.allows_repository(&pattern.subject, it)));
        // In a policy, a `*` would stand for others too.
        (!pattern.to_string().contains('*')).then_some(Trustee::Identity(pattern))
    }

    /// Whether it only states something about the image, as an SBOM does, and so is no leave to launch it.
    pub fn is_attestation(&self) -> bool {
        let predicate = Envelope::parse(&self.bundle).ok().and_then(|envelope| envelope.claimed_predicate());
        predicate.is_some_and(|it| ![envelope::OUR_PREDICATE, envelope::COSIGN_PREDICATE].contains(&it.as_str()))
    }

    /// `older` and `newer` together, where a signer's newer signature takes the place of their older one.
    pub fn merge(mut older: Vec<Self>, newer: Vec<Self>) -> Result<Vec<Self>> {
        older.retain(|old| !newer.iter().any(|new| old.is_replaced_by(new)));
        older.extend(newer);
        if older.len() > bounds::MAX_SIGNATURES { Err(too_many()) } else { Ok(older) }
    }

    /// Whether `newer` is the same key's word on the same matter, and so takes this one's place. That key's
    /// attestations, and its signatures by other tools, stay.
    pub fn is_replaced_by(&self, newer: &Self) -> bool {
        let claim = |signature: &Self| {
            let envelope = Envelope::parse(&signature.bundle).ok()?;
            Some((envelope.claimed_key?, envelope.claimed_predicate()))
        };
        self.bundle == newer.bundle || claim(self).is_some_and(|older| claim(newer) == Some(older))
    }

    /// Reads one referrer, if it has the shape of a signature.
    pub fn read(source: &dyn BlobSource, referrer: &Sha256) -> Result<Option<Self>> {
        let referrer = read_oci_manifest(source, referrer, "a signature's manifest")?;
        // Whoever can push to a registry can attach anything, and that must not hide the real signatures.
        let Ok(manifest) = json::parse::<ImageManifest>(&referrer, "a referrer") else { return Ok(None) };
        match manifest.layers.as_slice() {
            [layer]
                if layer.media_type == oci::SIGSTORE_BUNDLE
                    && layer.size <= oci::MAX_DOCUMENT_BYTES
                    && manifest.config.digest == Sha256::of(oci::EMPTY_CONFIG) =>
            {
                Ok(Some(Self { referrer, bundle: read_blob(source, layer, "a signature")? }))
            }
            _ => Ok(None),
        }
    }
}

/// A bundle file with a signature that is not stored anywhere yet, in place of its own.
pub struct SignedCask<'a> {
    pub cask: &'a Cask,
    pub signature: &'a Signature,
}

impl BlobSource for SignedCask<'_> {
    fn blob(&self, digest: &Sha256) -> Result<Box<dyn Read + Send + '_>> {
        match [self.signature.referrer(), self.signature.bundle()].into_iter().find(|it| Sha256::of(it) == *digest) {
            Some(bytes) => Ok(Box::new(bytes)),
            None => self.cask.blob(digest),
        }
    }

    fn referrers(&self, _image: &Sha256) -> Result<Vec<Sha256>> {
        Ok(vec![self.signature.descriptor().digest])
    }
}

pub(crate) fn read_all(source: &dyn BlobSource, image: &Sha256) -> Result<Vec<Signature>> {
    let mut referrers = source.referrers(image)?;
    if referrers.len() > MAX_REFERRERS {
        return Err(too_many());
    }
    referrers.sort_unstable();
    let mut signatures = Vec::new();
    for referrer in &referrers {
        signatures.extend(Signature::read(source, referrer)?);
        if signatures.len() > bounds::MAX_SIGNATURES {
            return Err(too_many());
        }
    }
    signatures.dedup();
    Ok(signatures)
}

fn too_many() -> Error {
    Error::malformed(format!("the bundle is past the limit of {} signatures", bounds::MAX_SIGNATURES))
}
