//! The server's variables and secrets. Nothing here does I/O.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use sealcask_logins::LoginFile;
use sealcask_manifests::{Error, Manifest, Result, SecretGrant, SecretSource, VariableName, text};
use sealcask_options::{CA_VARIABLES, LaunchOptions};

use super::host::Host;
use super::{Secret, ca_roots, git, region};

pub(super) const SECRETS: &str = "/run/secrets";
/// The kernel's bound on one `NAME=VALUE`.
const MAX_VARIABLE_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Environment {
    pub(super) variables: BTreeMap<OsString, OsString>,
    pub(super) args: Vec<OsString>,
    pub(super) files: BTreeMap<PathBuf, Vec<u8>>,
    pub(super) secrets: Vec<Secret>,
    /// From where in the home a login is looked for, to its file.
    pub(super) login_links: BTreeMap<PathBuf, PathBuf>,
}

impl Environment {
    /// The host's grants win over what the bundle asks for, and that wins over its constants. A variable that the
    /// host does not have is left out: clients leave optional ones unset.
    pub(super) fn compose(manifest: &Manifest, launch: &LaunchOptions, host: &Host) -> Result<Self> {
        let from_host =
            |name: &VariableName| host.variables.get(OsStr::new(name.as_str())).map(|value| value.as_bytes());
        // Our own variables, the password of a signing key among them, are never a bundle's to ask for.
        let requested = |name: &VariableName| from_host(name).filter(|_| !name.as_str().starts_with("SEALCASK_"));
        let referred =
            |value: &[u8]| host.inputs.secrets.get(&SecretSource::referred_to_by(str::from_utf8(value).ok()?)?);
        let granted = |grant: &SecretGrant| match &grant.source {
            Some(source) => host.inputs.secrets.get(source).map(Vec::as_slice),
            None => from_host(&grant.name).map(|value| referred(value).map_or(value, Vec::as_slice)),
        };

        let mut all = Self::default();
        for (name, value) in &manifest.env {
            all.set(name.as_str(), value.as_bytes())?;
        }
        // A bundle that names a locale of its own keeps it.
        if all.variables.get(OsStr::new("LANG")).is_none_or(|lang| lang == region::PLAIN_LOCALE) {
            let unset = |name: &OsString| name == "LANG" || !all.variables.contains_key(name);
            let granted_lang = launch.env.iter().any(|grant| grant.name.as_str() == "LANG");
            let locale: Vec<_> =
                host.region.locale.clone().into_iter().filter(|(name, _)| unset(name) && !granted_lang).collect();
            all.variables.extend(locale);
        }
        if !host.git_files.is_empty() {
            all.variables.entry("GIT_CONFIG_SYSTEM".into()).or_insert_with(|| git::SYSTEM_CONFIG.into());
            // `git status` would try to refresh an index that may be read-only.
            all.variables.entry("GIT_OPTIONAL_LOCKS".into()).or_insert_with(|| "0".into());
            all.files.clone_from(&host.git_files);
        }
        for name in manifest.permissions.env.union(&manifest.permissions.secrets) {
            requested(name).map_or(Ok(()), |value| all.set(name.as_str(), value))?;
        }
        if !host.inputs.ca_roots.is_empty() {
            all.trust_added_roots();
        }
        for grant in &launch.env {
            let value = grant.value.as_deref().map(str::as_bytes).or_else(|| from_host(&grant.name));
            value.map_or(Ok(()), |value| all.set(grant.name.as_str(), value))?;
        }
        // However it got its value, a variable that the bundle calls a secret is one.
        for name in &manifest.permissions.secrets {
            let value = all.variables.get(OsStr::new(name.as_str())).cloned().unwrap_or_default();
            if manifest.env.get(name).is_some_and(|constant| value == constant.as_str()) {
                continue;
            }
            let kept = referred(value.as_bytes());
            kept.map_or(Ok(()), |kept| all.set(name.as_str(), kept))?;
            all.redact(name.as_str(), kept.map_or(value.as_bytes(), Vec::as_slice));
        }
        for (grant, content) in launch.secret_env.iter().filter_map(|grant| Some((grant, granted(grant)?))) {
            let value = if grant.source.is_some() { as_one_value(content) } else { content.to_vec() };
            all.set(grant.name.as_str(), &value)?;
            all.redact(grant.name.as_str(), &value);
        }
        for (grant, content) in launch.secret.iter().filter_map(|grant| Some((grant, granted(grant)?))) {
            all.add_secret_file(&grant.name, content)?;
        }
        for LoginFile { in_home, content, secrets } in &host.inputs.logins {
            let path = Path::new(SECRETS).join(in_home.replace('/', "-"));
            all.files.entry(path.clone()).or_default().extend(content.as_bytes());
            all.login_links.insert(in_home.into(), path);
            secrets.iter().for_each(|secret| all.redact(in_home, secret.as_bytes()));
        }
        for name in &launch.env_only {
            host.variables.get(OsStr::new(name)).map_or(Ok(()), |value| all.set(name, value.as_bytes()))?;
        }
        all.args.extend(launch.args.iter().map(Into::into));
        for position in &launch.secret_args {
            let argument = all.args.get_mut(position.get() - 1).ok_or_else(|| {
                Error::usage(format!("`--secret-arg {position}` names an argument that the server is not given"))
                    .help("count the arguments after `--`, from 1")
            })?;
            referred(argument.as_bytes()).into_iter().for_each(|kept| *argument = OsString::from_vec(kept.clone()));
            let argument = argument.to_string_lossy().into_owned();
            all.redact_argument(position.get(), &argument);
        }
        Ok(all)
    }

    pub(super) fn trust_added_roots(&mut self) {
        let of_files = CA_VARIABLES.iter().filter(|name| !name.ends_with("_DIR"));
        self.variables.extend(of_files.map(|name| (name.into(), ca_roots::COMBINED.into())));
    }

    fn set(&mut self, name: &str, value: &[u8]) -> Result<()> {
        if value.contains(&0) || name.len() + value.len() + 2 > MAX_VARIABLE_BYTES {
            return Err(Error::malformed(format!("the value of `{name}` cannot be a variable"))
                .with("cause", "it holds a NUL, or is longer than 128 KiB")
                .help(format!("pass it as a file, with `--secret {name}=FILE`")));
        }
        self.variables.insert(name.into(), OsString::from_vec(value.to_vec()));
        Ok(())
    }

    fn add_secret_file(&mut self, name: &VariableName, content: &[u8]) -> Result<()> {
        let path = Path::new(SECRETS).join(name.as_str());
        self.set(&format!("{name}_FILE"), path.as_os_str().as_bytes())?;
        self.redact(name.as_str(), &as_one_value(content));
        self.files.insert(path, content.to_vec());
        Ok(())
    }

    fn redact_argument(&mut self, position: usize, argument: &str) {
        let value = argument.split_once('=').filter(|_| argument.starts_with('-')).map_or(argument, |pair| pair.1);
        for secret in [Some(value), password_in(value)].into_iter().flatten() {
            self.redact(&format!("argument {position}"), secret.as_bytes());
        }
    }

    fn redact(&mut self, name: &str, value: &[u8]) {
        let secret = Secret { name: name.to_owned(), value: value.trim_ascii().to_vec() };
        if !secret.value.is_empty() && !self.secrets.contains(&secret) {
            self.secrets.push(secret);
        }
    }
}

/// A file's text without what editors add: a byte order mark, UTF-16, a last line end.
fn as_one_value(content: &[u8]) -> Vec<u8> {
    text::decode(content)
        .map_or_else(|_| content.to_vec(), |decoded| decoded.text.trim_end_matches(['\r', '\n']).into())
}

fn password_in(address: &str) -> Option<&str> {
    let (credentials, _) = address.split_once("://")?.1.rsplit_once('@')?;
    Some(credentials.split_once(':')?.1)
}
