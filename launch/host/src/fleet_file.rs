//! The fleet file: the servers that a machine is to have, what they are granted, and what is revoked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sealcask_manifests::{
    Ceiling, CutOff, Error, Grants, Name, Policy, Result, Revoked, SecretSource, text, toml_file,
};
use sealcask_options::LaunchOptions;
use sealcask_verifier::PolicyFile;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::bundle_ref::BundleRef;
use crate::gateway_file::expand_granted_args;
use crate::policies::resolve_for_user;

const WHAT: &str = "the fleet file";
const VERSION: u32 = 1;
const MAX_SERVERS: usize = 500;
/// None of them weakens the guard, opens a sensitive path or picks a home. That stays with the user.
const SERVER_KEYS: [&str; 12] = [
    "bundle",
    "read",
    "write",
    "net",
    "env",
    "secret",
    "secret_env",
    "secret_host",
    "ca_files",
    "limits",
    "deny_tools",
    "args",
];

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FleetFile {
    #[serde(rename = "version")]
    _version: u32,
    pub serial: u64,
    pub expires: Option<CutOff>,
    /// Whom a user asks about a server that is not listed.
    pub contact: Option<String>,
    #[serde(default)]
    servers: BTreeMap<Name, LaunchOptions>,
    #[serde(default)]
    revoked: Revoked,
    #[serde(skip)]
    pub bundles: BTreeMap<Name, BundleRef>,
}

impl FleetFile {
    pub const MAX_BYTES: u64 = 1 << 20;

    /// Relative paths start at `folder`. A file for a registry has none.
    pub fn parse(bytes: &[u8], folder: Option<&Path>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Keys {
            #[serde(default)]
            servers: BTreeMap<Name, BTreeMap<String, IgnoredAny>>,
        }
        let Keys { servers } = toml_file::parse_version(bytes, WHAT, VERSION)?;
        if servers.len() > MAX_SERVERS {
            return Err(Error::malformed(format!("{WHAT} is past the limit of {MAX_SERVERS} servers")));
        }
        let about = |name: &Name, error: Error| {
            error
                .context(format!("`[servers.{name}]` of {WHAT} is malformed"))
                .with_kind(sealcask_manifests::ErrorKind::Malformed)
        };
        for (name, keys) in &servers {
            if let Some(key) = keys.keys().find(|key| !SERVER_KEYS.contains(&key.as_str())) {
                let advice = text::nearest(key, SERVER_KEYS).map(|near| format!("did you mean `{near}`?"));
                let advice = advice.unwrap_or_else(|| format!("the keys here are {}", SERVER_KEYS.join(", ")));
                return Err(about(name, Error::malformed(format!("unknown key `{key}`")).help(advice)));
            }
        }
        let mut file: Self = toml_file::parse(bytes, WHAT)?;
        for (name, options) in &mut file.servers {
            file.bundles.insert(name.clone(), settle(options, folder).map_err(|error| about(name, error))?);
        }
        Ok(file)
    }

    /// What would be a slip in a new file, though not in the one that is in force.
    pub fn check_is_current(&self) -> Result<()> {
        self.revoked.packages.iter().try_for_each(|range| range.check())?;
        match self.expires.filter(|CutOff(time)| *time <= Timestamp::now()) {
            Some(time) => Err(Error::refused(format!("{WHAT} expired at {time}"))
                .help("its publisher must issue a new one; if they have, something is holding it back, or this clock is wrong")),
            None => Ok(()),
        }
    }

    pub fn check_grants(&self, name: &Name, ceiling: &Ceiling) -> Result<()> {
        let Some(grants) = self.servers.get(name).map(LaunchOptions::grants) else { return Ok(()) };
        let real = |paths: &[PathBuf]| paths.iter().map(|path| resolve_for_user(path)).collect::<Result<Vec<_>>>();
        ceiling.check_grants(&Grants { read: real(&grants.read)?, write: real(&grants.write)?, ..grants })
    }

    /// What of it reaches running servers.
    pub(crate) fn as_policy(&self, path: &Path) -> PolicyFile {
        let denying = self.servers.iter().filter(|(_, options)| !options.deny_tools.is_empty());
        let servers =
            denying.map(|(name, options)| (name.to_string(), Ceiling::denying(options.deny_tools.clone()))).collect();
        let policy = Policy { revoked: self.revoked.clone(), servers, ..Policy::default() };
        PolicyFile { path: Some(path.to_owned()), policy, trusted_root: None }
    }

    pub(crate) fn has_settings_for(&self, name: &Name) -> bool {
        self.servers.get(name).is_some_and(|it| {
            it.grants() != Grants::default()
                || !(it.args.is_empty() && it.secret_host.is_empty() && it.ca_files.is_empty() && it.limits.is_empty())
        })
    }

    /// `launch` with the grants of `name`. Where both set a variable, a limit or the arguments, `launch` counts.
    pub(crate) fn granting(&self, name: &Name, launch: &LaunchOptions) -> LaunchOptions {
        let (mut all, Some(mut ours)) = (launch.clone(), self.servers.get(name).cloned()) else {
            return launch.clone();
        };
        let Grants { env, secret, secret_env, .. } = launch.grants();
        let set =
            Vec::from_iter(env.iter().map(|it| &it.name).chain(secret.iter().chain(&secret_env).map(|it| &it.name)));
        all.env.extend(ours.env.into_iter().filter(|it| !set.contains(&&it.name)));
        all.secret.extend(ours.secret.into_iter().filter(|it| !set.contains(&&it.name)));
        all.secret_env.extend(ours.secret_env.into_iter().filter(|it| !set.contains(&&it.name)));
        all.secret_host
            .extend(ours.secret_host.into_iter().filter(|it| launch.secret_host.iter().all(|own| own.name != it.name)));
        all.read.append(&mut ours.read);
        all.write.append(&mut ours.write);
        all.net.append(&mut ours.net);
        all.ca_files.append(&mut ours.ca_files);
        all.deny_tools.append(&mut ours.deny_tools);
        all.limits.splice(..0, ours.limits);
        if all.args.is_empty() {
            all.args = ours.args;
        }
        all
    }
}

/// Makes a server's paths independent of the folder that it is started in, and gives its bundle.
fn settle(options: &mut LaunchOptions, folder: Option<&Path>) -> Result<BundleRef> {
    if options.grants().secret_commands().next().is_some() {
        return Err(Error::malformed("a secret comes from a command, which would run outside the jail")
            .help("name a file or `keyring:KEY`"));
    }
    expand_granted_args(options);
    let secrets = options.secret.iter_mut().chain(&mut options.secret_env);
    let files = secrets
        .filter_map(|grant| if let Some(SecretSource::File(file)) = &mut grant.source { Some(file) } else { None });
    let paths = options.read.iter_mut().chain(&mut options.write).chain(&mut options.ca_files).chain(files);
    for path in paths.filter(|path| !path.is_absolute() && !path.starts_with("~")) {
        let relative = || {
            Error::malformed(format!("`{}` is relative", path.display()))
                .help("in a registry, start it with `/` or `~/`")
        };
        *path = folder.ok_or_else(relative)?.join(&*path);
    }
    let written = options.bundle.as_deref().ok_or_else(|| Error::malformed("missing key `bundle`"))?;
    match (BundleRef::written_in(written, folder.unwrap_or(Path::new("")))?, folder) {
        (BundleRef::Registry(reference), None) if reference.contains("@sha256:") => Ok(BundleRef::Registry(reference)),
        (_, None) => Err(Error::malformed("its bundle is not pinned, so the signature would not cover it")
            .help("in a registry, write `oci://HOST/REPOSITORY@sha256:DIGEST`")),
        (BundleRef::Installed { digest: None, .. }, Some(folder)) => Ok(BundleRef::File(folder.join(written))),
        (bundle, _) => Ok(bundle),
    }
}
