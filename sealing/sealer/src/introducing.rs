//! From a stranger's reference to an installed bundle.

use sealcask_host::{BundleRef, Opened, refreshed_root};
use sealcask_manifests::{Error, ErrorKind, Manifest, Policy, Result, TrustRule, Trustee};
use sealcask_verifier::{Image, Policies, PolicyFile, Signature};

use crate::anywhere;
use crate::sealer::Sealer;

impl Sealer {
    /// `introduce` shows what the bundle permits and needs, once its signature is known to be sound.
    pub fn add_published(&self, reference: &str, introduce: impl Fn(&Manifest) -> Result<()>) -> Result<Image> {
        let bundle = BundleRef::Registry(reference.to_owned());
        let (opened, policies) = (anywhere::open(&bundle, None, self.dialogue())?, self.host().policies()?);
        let manifest = opened.image.manifest();
        let (signers, stranger) = match opened.trust(&policies) {
            Ok(trusted) => (Vec::from_iter(trusted.signers().iter().map(ToString::to_string)), None),
            Err(error) if error.kind() == ErrorKind::Untrusted => {
                let trustee = self.sufficient_signer(&opened, &policies, error)?;
                (vec![trustee.to_string()], Some(trustee))
            }
            Err(error) => return Err(error),
        };
        self.screen_bundle(manifest)?;
        self.host().names().check_no_downgrade(manifest)?;
        self.dialogue().note(&format!(
            "{} {} is signed by {}",
            manifest.name,
            manifest.version,
            policies.labelled(&signers.join(", "))
        ));
        introduce(manifest)?;
        stranger.map_or(Ok(()), |trustee| self.ask_to_trust(&trustee, manifest, &policies))?;
        self.install_opened(&opened, Some(reference.to_owned()), false, |_| {}).map(|_| opened.image)
    }

    /// The signer with whom the bundle would pass every policy, were they trusted for its name.
    fn sufficient_signer(&self, opened: &Opened, policies: &Policies, untrusted: Error) -> Result<Trustee> {
        let Opened { image, source } = opened;
        let policy = Policy::trusting(Vec::new(), Vec::new());
        let mut own =
            policies.user.clone().unwrap_or(PolicyFile { path: None, policy: policy.clone(), trusted_root: None });
        own.trusted_root =
            own.trusted_root.map_or_else(|| refreshed_root(self.host().places()), |root| Ok(Some(root)))?;
        let offered = |signature: &Signature| signature.trustee(image, own.trusted_root.as_deref());
        let mut refusal = untrusted;
        for trustee in image.signatures(&**source)?.iter().filter_map(offered).map(at_every_tag) {
            let (keys, identities) = match trustee.clone() {
                Trustee::Key(key) => (vec![key], Vec::new()),
                Trustee::Identity(identity) => (Vec::new(), vec![identity]),
            };
            let mut user = own.clone();
            user.policy.trust.extend(policy.trust.iter().map(|rule| TrustRule {
                keys: keys.clone(),
                identities: identities.clone(),
                ..rule.clone()
            }));
            match opened.trust(&Policies { user: Some(user), ..policies.clone() }) {
                Ok(_) => return Ok(trustee),
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }

    fn ask_to_trust(&self, trustee: &Trustee, Manifest { name, .. }: &Manifest, policies: &Policies) -> Result<()> {
        let dialogue = self.dialogue();
        let refusal = |problem: &str| Error::new(ErrorKind::Untrusted, problem).with("signer", trustee);
        if dialogue.always_agrees() {
            return Err(refusal("`--yes` never trusts a new signer").help(format!(
                "run the command without it, or trust the publisher first with `sealcask trust add … --for {name}`"
            )));
        }
        if self.host().names().get(name)?.is_some() {
            dialogue.warning(&format!(
                "this would replace your `{name}`, which someone else signed, and get what its entries grant"
            ));
        } else if policies.files().flat_map(|file| &file.policy.trust).any(|rule| rule.covers(name)) {
            dialogue.warning(&format!("your policy names other signers for `{name}`"));
        }
        dialogue.note("Compare the signer with what the publisher states somewhere other than this registry.");
        if !dialogue.confirm(&format!("Trust this signer for `{name}` alone?")).unwrap_or(false) {
            return Err(
                refusal("the signer is not trusted, so nothing was installed").help("to trust them, answer yes")
            );
        }
        self.host().edit_user_policy(
            |text| dialogue.warning(&text),
            |editor| editor.trust(trustee, &[name.to_string()]).map(drop),
        )
    }
}

/// A workflow signs each release under that release's tag.
fn at_every_tag(mut trustee: Trustee) -> Trustee {
    if let Trustee::Identity(identity) = &mut trustee
        && let Some((workflow, _)) = identity.subject.split_once("@refs/tags/")
    {
        identity.subject = format!("{workflow}@refs/tags/*");
    }
    trustee
}
