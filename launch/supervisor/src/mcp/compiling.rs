//! Making a bundle's compile cache, in a jail that has nothing but the bundle: no grant, no network and an empty home.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use sealcask_guard::wire::Object;
use sealcask_jail::{JailPlan, Program};
use sealcask_manifests::{IoContext, Profile, Result};
use sealcask_places::Places;
use sealcask_reuse::CompileCaches;
use sealcask_verifier::{BlobSource, TrustedManifest};

use super::client::Client;
use super::session::{Ending, Running};
use super::{Era, Guarded};
use crate::Server;
use crate::launch::{home_folders, size_node_heap};
use crate::starting::{CACHE_VARIABLE, Start, takes_compile_cache};

const FOLDER: &str = "compiled";
/// Node writes its cache as it exits, but not if a signal ends it.
const EXIT_ON_TERM: (&str, &str) = ("/run/exit.cjs", "process.on('SIGTERM', () => process.exit());");
/// A server that waits for its settings or its API has loaded its code by then.
const PATIENCE: Duration = Duration::from_secs(10);

/// Does nothing for a bundle that would not gain by one.
pub fn make_compile_cache(places: &Places, trusted: &TrustedManifest, source: &dyn BlobSource) -> Result<()> {
    let manifest = trusted.manifest();
    if !takes_compile_cache(manifest) {
        return Ok(());
    }
    trusted.ceiling().check_limits(&manifest.limits)?;
    let mut env = manifest.env.iter().map(|(name, value)| (name.as_str().into(), value.into())).collect();
    // V8 takes no cache that was made under other flags.
    size_node_heap(&mut env, manifest.limits.memory);
    env.entry("NODE_OPTIONS".into()).or_default().push(format!(" --require={}", EXIT_ON_TERM.0));
    env.insert(CACHE_VARIABLE.into(), format!("/tmp/{FOLDER}").into());
    let command = manifest.entry_point.iter().map(Into::into).collect();
    let program = Program { command, env, limits: manifest.limits, home_folders: home_folders(&manifest.permissions) };
    let files = [(EXIT_ON_TERM.0.into(), EXIT_ON_TERM.1.into())].into();
    let plan = JailPlan { files, ..JailPlan::without_grants(program) };

    let (started, _shares) = Start { places, trusted, source, when_filled: &|| (), admit: None }.jail(plan.clone())?;
    let tmp = started.0.gauges().tmp.try_clone().cannot("read", "the jail's temporary folder")?;
    let server = Running::new(Server::tended(started, &plan, None, None)?, Arc::new(Guarded::observing()), None)?;
    let mut client = Client::new(server);
    let greeting = client.greet(Era::Handshake, Profile::Bare);
    // What it has compiled counts, whether or not it works without its settings.
    let _ = client
        .complete_greeting(&greeting, PATIENCE)
        .and_then(|_| client.request("tools/list", Object::default(), PATIENCE));
    client.close(Ending::Interrupted)?;
    CompileCaches::of(places).keep(trusted.digest(), tmp.as_fd(), FOLDER)
}

/// For a bundle that was stored without one, or is run from its file. It waits until the launch is well over.
pub(super) fn make_later_if_missing(places: &Places, trusted: &TrustedManifest, source: &Arc<dyn BlobSource>) {
    const CALM: Duration = Duration::from_secs(15);
    if !takes_compile_cache(trusted.manifest()) {
        return;
    }
    let (places, trusted, source) = (places.clone(), trusted.clone(), Arc::clone(source));
    let make = move || {
        std::thread::sleep(CALM);
        if CompileCaches::of(&places).read(trusted.digest()).is_none() {
            // The next launch tries again.
            let _ = make_compile_cache(&places, &trusted, &*source);
        }
    };
    let _ = std::thread::Builder::new().name("compile".into()).spawn(make);
}
