//! Launching one bundle again and again, as a gateway and `serve` do, each time under the policy of the moment.

use sealcask_manifests::{Error, Result, Sha256};
use sealcask_options::LaunchOptions;
use sealcask_supervisor::{Launcher, TrustedBundle};

use crate::bundle_ref::BundleRef;
use crate::host::Host;

pub(crate) struct Recipe {
    host: Host,
    /// An update meanwhile must not put another bundle behind the tools that were listed.
    reference: BundleRef,
    digest: Sha256,
    stated: LaunchOptions,
    /// With the fleet's part as it was at first, which goes on holding if the fleet moves on to another bundle.
    first: LaunchOptions,
}

impl Recipe {
    /// With the first launcher.
    pub(crate) fn new(
        host: &Host,
        reference: &BundleRef,
        bundle: &TrustedBundle,
        stated: &LaunchOptions,
    ) -> Result<(Self, Launcher)> {
        let (digest, first) = (bundle.trusted.digest(), host.options_for(bundle, stated)?);
        let reference = match host.resolve(reference)? {
            BundleRef::Installed { name, .. } => BundleRef::Installed { name, digest: Some(digest) },
            other => other,
        };
        let launcher = host.launcher_with(bundle, &first)?;
        Ok((Self { host: host.clone(), reference, digest, stated: stated.clone(), first }, launcher))
    }

    pub(crate) fn launcher(&self) -> Result<Launcher> {
        let Self { host, reference, .. } = self;
        let bundle = host.open_trusted(reference)?;
        if bundle.trusted.digest() != self.digest {
            return Err(Error::mismatch(format!("{reference} was replaced after sealcask started"))
                .help("start sealcask again"));
        }
        host.launcher_with(
            &bundle,
            host.with_fleet_grants(&bundle.trusted, &self.stated)?.as_ref().unwrap_or(&self.first),
        )
    }
}
