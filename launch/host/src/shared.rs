//! One bundle or gateway for many callers, none of whom is this machine's user.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sealcask_manifests::{Error, Result, SecretSource};
use sealcask_options::LaunchOptions;
use sealcask_supervisor::{Console, Gateway, Launcher, Plan};
use serde_json::Value;

use crate::bundle_ref::BundleRef;
use crate::gateway_file::GatewayFile;
use crate::host::Host;
use crate::recipe::Recipe;

/// Each session gets jails of its own, with empty homes.
pub struct Shared {
    host: Host,
    offer: Mutex<Offer>,
}

enum Offer {
    /// The launcher starts nothing. It only follows the policy.
    Bundle(Box<Launcher>, Arc<Recipe>),
    Gateway(Box<Gateway>),
}

impl Host {
    /// No grant may show a server `tokens`, the file that tells the callers apart.
    pub fn share_bundle(
        &self,
        reference: &BundleRef,
        mut options: LaunchOptions,
        tokens: Option<&Path>,
        warn: fn(&str),
    ) -> Result<Shared> {
        keep_callers_apart(&mut options, tokens)?;
        let (recipe, launcher) = Recipe::new(self, reference, &self.open_trusted(reference)?, &options)?;
        launcher.warnings().iter().for_each(|warning| warn(warning));
        warn_of_shared_paths(launcher.plan(), warn);
        Ok(Shared { host: self.clone(), offer: Offer::Bundle(Box::new(launcher), Arc::new(recipe)).into() })
    }

    pub fn share_gateway(&self, path: &Path, tokens: Option<&Path>, warn: fn(&str)) -> Result<Shared> {
        let mut file = GatewayFile::read_any(path)?;
        for (name, options) in &mut file.servers {
            keep_callers_apart(options, tokens).map_err(|error| error.with("server", name).in_file(path))?;
        }
        let gateway = self.gateway_of(file, path, warn)?;
        gateway.plans().for_each(|plan| warn_of_shared_paths(plan, warn));
        Ok(Shared { host: self.clone(), offer: Offer::Gateway(Box::new(gateway)).into() })
    }
}

fn keep_callers_apart(options: &mut LaunchOptions, tokens: Option<&Path>) -> Result<()> {
    if options.ask || options.roots.is_some() {
        return Err(Error::usage("`ask` and `roots` would let a caller choose what the server reaches, or have what you allowed for yourself")
            .help("grant it with `read`, `write` and `net`"));
    }
    if options.instance.is_some() || options.inherit_state || !options.listen.is_empty() {
        return Err(Error::usage("each session has its own empty home, and no port of this machine")
            .help("leave out `instance`, `inherit-state` and `listen`"));
    }
    let is_pipe = |file: &PathBuf| file.metadata().is_ok_and(|found| found.file_type().is_fifo());
    let mut secrets = options.secret.iter().chain(&options.secret_env);
    if let Some(grant) = secrets.find(|it| matches!(&it.source, Some(SecretSource::File(file)) if is_pipe(file))) {
        return Err(Error::usage(format!(
            "the secret `{}` comes from a pipe, which would be empty for every session",
            grant.name
        ))
        .help("name a file, a variable, `keyring:KEY` or `cmd:COMMAND`"));
    }
    (options.ephemeral, options.context.token_file) = (true, tokens.map(Path::to_owned));
    Ok(())
}

fn warn_of_shared_paths(plan: &Plan, warn: fn(&str)) {
    plan.writable().iter().for_each(|path| warn(&format!("every caller can read and change {}", path.display())));
}

impl Shared {
    /// Serves one session to its end. Its servers are checked against the policy of the moment.
    pub fn serve(&self, console: Console) -> Result<u8> {
        let offer = self.offer.lock();
        match &*offer {
            Offer::Bundle(_, recipe) => {
                let recipe = Arc::clone(recipe);
                drop(offer);
                recipe.launcher()?.serve(|| Ok(console))
            }
            Offer::Gateway(gateway) => {
                let gateway = gateway.another();
                drop(offer);
                gateway.serve(console).map(|()| 0)
            }
        }
    }

    /// Fails while a policy is broken or being written. It may wait a moment for the writer.
    pub fn check_policies_are_whole(&self) -> Result<()> {
        self.host.policies().map(drop)
    }

    /// Fails once the policy refuses the one bundle. A gateway goes on without the members that it refuses.
    pub fn follow_policy(&self) -> Result<()> {
        match &mut *self.offer.lock() {
            Offer::Bundle(launcher, _) => launcher.verdict().transpose().map(drop),
            Offer::Gateway(gateway) => {
                gateway.follow_policy();
                Ok(())
            }
        }
    }

    pub fn tools(&self) -> Vec<Value> {
        match &*self.offer.lock() {
            Offer::Bundle(launcher, _) => launcher.tools(),
            Offer::Gateway(gateway) => gateway.tools().cloned().collect(),
        }
    }

    pub fn lacks_stateless_revision(&self) -> bool {
        matches!(&*self.offer.lock(), Offer::Bundle(launcher, _) if launcher.lacks_stateless_revision())
    }
}
