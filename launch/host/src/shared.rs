//! One bundle or gateway for many callers, none of whom is this machine's user.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sealcask_manifests::{Error, Result, Sha256};
use sealcask_options::LaunchOptions;
use sealcask_supervisor::{Console, Gateway, Launcher, Plan};
use serde_json::Value;

use crate::bundle_ref::BundleRef;
use crate::gateway_file::GatewayFile;
use crate::host::Host;

/// Each session gets jails of its own, with empty homes.
pub struct Shared(Mutex<Offer>);

enum Offer {
    /// The launcher starts nothing. It only follows the policy.
    Bundle(Box<Launcher>, Box<Recipe>),
    Gateway(Box<Gateway>),
}

#[derive(Clone)]
struct Recipe {
    host: Host,
    reference: BundleRef,
    digest: Sha256,
    options: LaunchOptions,
}

impl Host {
    pub fn share_bundle(&self, reference: &BundleRef, mut options: LaunchOptions, warn: fn(&str)) -> Result<Shared> {
        if options.ask || options.roots.is_some() {
            return Err(Error::usage(
                "`--ask` and `--roots` would let a caller choose what the server reaches on this machine",
            )
            .help("grant it with `--read`, `--write` and `--net`"));
        }
        keep_callers_apart(&mut options)?;
        let bundle = self.open_trusted(reference)?;
        let launcher = self.launcher_of(&bundle, &options)?;
        launcher.warnings().iter().for_each(|warning| warn(warning));
        let recipe = Recipe {
            host: self.clone(),
            reference: self.resolve(reference)?,
            digest: bundle.trusted.digest(),
            options,
        };
        Ok(Shared(Mutex::new(Offer::Bundle(Box::new(launcher), Box::new(recipe)))))
    }

    pub fn share_gateway(&self, path: &Path, warn: fn(&str)) -> Result<Shared> {
        let mut file = GatewayFile::read_any(path)?;
        for (name, options) in &mut file.servers {
            keep_callers_apart(options).map_err(|error| error.with("server", name).in_file(path))?;
        }
        Ok(Shared(Mutex::new(Offer::Gateway(Box::new(self.gateway_of(file, path, warn)?)))))
    }
}

fn keep_callers_apart(options: &mut LaunchOptions) -> Result<()> {
    if options.instance.is_some() || options.inherit_state || !options.listen.is_empty() {
        return Err(Error::usage("each session has its own empty home, and no port of this machine")
            .help("leave out `instance`, `inherit-state` and `listen`"));
    }
    options.ephemeral = true;
    Ok(())
}

impl Shared {
    /// Serves one session to its end. Its servers are checked against the policy of the moment.
    pub fn serve(&self, console: Console) -> Result<u8> {
        let offer = self.offer();
        match &*offer {
            Offer::Bundle(_, recipe) => {
                let Recipe { host, reference, digest, options } = (**recipe).clone();
                drop(offer);
                host.launcher_of(&host.reopen(&reference, digest)?, &options)?.serve(|| Ok(console))
            }
            Offer::Gateway(gateway) => {
                let gateway = gateway.another();
                drop(offer);
                gateway.serve(console).map(|()| 0)
            }
        }
    }

    /// Fails once the policy refuses the one bundle. A gateway goes on without the members that it refuses.
    pub fn follow_policy(&self) -> Result<()> {
        match &mut *self.offer() {
            Offer::Bundle(launcher, _) => launcher.verdict().transpose().map(drop),
            Offer::Gateway(gateway) => {
                gateway.follow_policy();
                Ok(())
            }
        }
    }

    pub fn tools(&self) -> Vec<Value> {
        match &*self.offer() {
            Offer::Bundle(launcher, _) => launcher.tools(),
            Offer::Gateway(gateway) => gateway.tools().cloned().collect(),
        }
    }

    pub fn lacks_stateless_revision(&self) -> bool {
        matches!(&*self.offer(), Offer::Bundle(launcher, _) if launcher.lacks_stateless_revision())
    }

    /// One for each server.
    pub fn plans(&self) -> Vec<Plan> {
        match &*self.offer() {
            Offer::Bundle(launcher, _) => vec![launcher.plan().clone()],
            Offer::Gateway(gateway) => gateway.plans().cloned().collect(),
        }
    }

    fn offer(&self) -> MutexGuard<'_, Offer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
