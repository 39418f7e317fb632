//! Working out, from an entry as it is written, what its server needs in order to go on working in a jail.

mod hosts;
mod logins;
mod paths;

use std::collections::BTreeSet;

use sealcask_logins::Login;
use sealcask_manifests::VariableName;
use sealcask_manifests::catalog::PathUse;
use sealcask_manifests::secret_host::KnownHost;
use sealcask_options::{Flag, XDG_FOLDERS};

use crate::credential::{is_credential_name, is_secret_variable, secrets_in_args};
use crate::run_words::RunWords;
use crate::{Local, PackageLaunch, Reason, Surroundings};
pub use paths::Disk;
use paths::PathGrants;

/// These describe the host or steer the launcher. In the jail they would be wrong, or do nothing.
const HOSTS_OWN: [&str; 19] = [
    "ALL_PROXY",
    "APPDATA",
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LOCALAPPDATA",
    "LOGNAME",
    "NODE_PATH",
    "NO_PROXY",
    "PATH",
    "PWD",
    "PYTHONHOME",
    "PYTHONPATH",
    "SHELL",
    "SYSTEMROOT",
    "TERM",
    "USER",
    "USERPROFILE",
    "VIRTUAL_ENV",
];
const LAUNCHER_PREFIXES: [&str; 7] = ["NPM_CONFIG_", "NVM_", "PIPX_", "PIP_", "UV_", "XDG_", "YARN_"];

/// An entry, and what is known around it.
pub struct Evidence<'a> {
    pub local: &'a Local,
    pub launch: &'a PackageLaunch,
    /// The variables of its `envFile`.
    pub env_file: &'a [(String, String)],
    /// A shared config must not learn a host or a path from this machine's `envFile`.
    pub is_shared: bool,
    pub path_use: PathUse,
    pub surroundings: &'a Surroundings,
    pub disk: &'a dyn Disk,
}

#[derive(Debug)]
pub struct Inferred {
    /// With no bundle yet.
    pub args: RunWords,
    /// The variables and arguments that hold a credential, by name or position.
    pub credentials: BTreeSet<String>,
    /// Paths that are not there yet, as they are spelt. What the server wrote there would stay in the jail.
    pub missing: Vec<String>,
    pub hosts: Vec<KnownHost>,
    pub notes: Vec<String>,
}

impl Evidence<'_> {
    pub fn infer(&self) -> Result<Inferred, Reason> {
        let mut inferred = Inferred {
            args: RunWords::new(self.launch.args.clone()),
            credentials: BTreeSet::new(),
            missing: Vec::new(),
            hosts: Vec::new(),
            notes: Vec::new(),
        };
        let mut settings = self.settings();
        let logins = logins::relied_on(&settings, self)?;
        for login in &logins {
            inferred.args.grant(Flag::LOGIN, &login.to_string());
            inferred.credentials.insert(login.kind().to_owned());
        }
        let names_its_file =
            |name: &str| logins.iter().any(|login| Login::FILE_VARIABLES.contains(&(login.kind(), name)));
        settings.retain(|(name, _)| !names_its_file(name));
        let mut paths = PathGrants::new(self);
        for (name, value) in &settings {
            paths.consider(name, value)?;
        }
        paths.finish(&mut inferred);
        inferred.hosts = hosts::destinations(&settings);
        inferred.hosts.iter().for_each(|host| inferred.args.grant(Flag::NET, &host.rule.to_string()));
        self.pass_variables(&mut inferred, &names_its_file)?;
        for (index, _) in secrets_in_args(&self.launch.args).iter().enumerate().filter(|(_, found)| !found.is_empty()) {
            inferred.args.grant(Flag::SECRET_ARG, &(index + 1).to_string());
            inferred.credentials.insert(format!("argument {}", index + 1));
        }
        Ok(inferred)
    }

    /// Every value that the server is given, each with the flag or variable that names it.
    fn settings(&self) -> Vec<(&str, &str)> {
        let args = self.launch.args.iter().map(String::as_str);
        let previous = std::iter::once("").chain(args.clone());
        let of_args = previous.zip(args).filter_map(|(previous, arg)| match arg.starts_with('-') {
            true => arg.split_once('='),
            false => Some((if previous.starts_with('-') && !previous.contains('=') { previous } else { "" }, arg)),
        });
        let env_file = if self.is_shared { &[] } else { self.env_file };
        let variables = self.local.env.iter().chain(&self.launch.assignments).chain(env_file);
        let is_ours = |name: &str, value: &String| {
            name.starts_with("XDG_") && self.surroundings.variables.get(name) == Some(value)
        };
        let of_variables = variables.filter(|(name, value)| is_for_server(name) && !is_ours(name, value));
        of_args.chain(of_variables.map(|(name, value)| (name.as_str(), value.as_str()))).collect()
    }

    /// Each variable is granted by name, so that its value stays where it is.
    fn pass_variables(&self, inferred: &mut Inferred, is_left_out: &dyn Fn(&str) -> bool) -> Result<(), Reason> {
        let set = self.local.env.iter().chain(self.env_file).map(|(name, value)| (name, value.as_str()));
        let forwarded = self.local.forwarded.iter().map(|name| (name, "(the client's own)"));
        for (name, value) in set.chain(forwarded).filter(|(name, _)| is_for_server(name) && !is_left_out(name)) {
            if XDG_FOLDERS.contains(&name.as_str()) {
                self.pass_folder(name, value, inferred)?;
                continue;
            }
            if name.parse::<VariableName>().is_err() {
                inferred.notes.push("a variable with an unusual name is not passed on".to_owned());
                continue;
            }
            let is_file = paths::is_spelt_as_path(value) && self.exists(value);
            // One that is empty now will be filled in, and nobody will think of the grant then.
            let is_secret = !is_file && is_secret_variable(name, if value.is_empty() { "(to come)" } else { value });
            if is_secret || (is_file && is_credential_name(name)) {
                inferred.credentials.insert(name.clone());
            }
            inferred.args.grant(if is_secret { Flag::SECRET_ENV } else { Flag::ENV }, name);
        }
        for (name, value) in self.launch.assignments.iter().filter(|(name, _)| is_for_server(name)) {
            if is_secret_variable(name, value) {
                return Err(format!(
                    "it sets the credential {name} on its command line; move that to the entry's `env`"
                ));
            }
            inferred.args.grant(Flag::ENV, &format!("{name}={value}"));
        }
        Ok(())
    }

    /// The variable moves sealcask's folders too, and the entry may set it for that or for its server.
    fn pass_folder(&self, name: &str, value: &str, inferred: &mut Inferred) -> Result<(), Reason> {
        match self.surroundings.variables.get(name).filter(|ours| !ours.is_empty()) {
            _ if self.local.forwarded.iter().any(|other| other == name) => {}
            None => inferred.args.grant(Flag::ENV_ONLY, name),
            Some(ours) if self.surroundings.expand(value).as_ref() == Some(ours) => {}
            Some(_) => {
                return Err(format!("it sets {name}, and your own is another, so sealcask could not find its files"));
            }
        }
        Ok(())
    }

    fn exists(&self, spelling: &str) -> bool {
        self.surroundings.resolve_path(spelling).is_some_and(|path| self.disk.is_folder(&path).is_some())
    }
}

fn is_for_server(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    XDG_FOLDERS.contains(&name.as_str())
        || !HOSTS_OWN.contains(&name.as_str()) && !LAUNCHER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the variable tells a launcher where packages come from. Sealing without it could pick a stranger's.
pub fn names_a_registry(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_launchers = LAUNCHER_PREFIXES.iter().chain(&["BUN_"]).any(|prefix| name.starts_with(prefix));
    let is_login = name.ends_with("_USERNAME") || name.ends_with("_PASSWORD");
    let words = ["REGISTRY", "INDEX", "FIND_LINKS", "USERCONFIG", "CONFIG_FILE"];
    is_launchers && !is_login && words.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests;
