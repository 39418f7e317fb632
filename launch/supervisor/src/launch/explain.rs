//! A plan as people and scripts may see it: with no value that came from the host.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use sealcask_jail::Home;
use sealcask_manifests::programs::SHELL_PATH;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Limits, Name, NetRule, Sha256, Signer};
use sealcask_options::{Access, Throttles};
use sealcask_protection::Act;
use sealcask_quota::Delegation;
use serde::Serialize;

use super::Plan;
use super::rights::cause_of;

#[derive(Debug, Serialize)]
pub struct Explanation {
    name: Name,
    version: String,
    digest: Sha256,
    signers: Vec<Signer>,
    command: Vec<String>,
    working_folder: String,
    /// `None` if it is ephemeral.
    home: Option<String>,
    tmp: String,
    paths: Vec<Mounted>,
    files: Vec<String>,
    network: Vec<NetRule>,
    /// Only the bundle's constants have their values shown.
    env: BTreeMap<String, Option<String>>,
    secrets: Vec<String>,
    secret_hosts: BTreeSet<String>,
    listen: BTreeSet<u16>,
    limits: Limits,
    shell: bool,
    #[serde(flatten)]
    throttles: Throttles,
    /// The limits that a cgroup would enforce.
    quotas: Vec<&'static str>,
    /// Why there would be none.
    no_quotas: Option<String>,
    ask: bool,
    lazy: bool,
    roots: Option<Access>,
    /// They are among the paths and the network too, unless they were refused.
    remembered: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Mounted {
    path: String,
    host_path: String,
    access: &'static str,
}

impl Plan {
    pub fn explain(&self) -> Explanation {
        let (manifest, jail) = (self.trusted.manifest(), &self.jail);
        let shown = |path: &Path| path.display().to_string();
        let mut values: Vec<_> = self.secrets.iter().map(|secret| String::from_utf8_lossy(&secret.value)).collect();
        // The longest first, since one secret may be a part of another.
        values.sort_by_key(|value| Reverse(value.len()));
        let redacted = |text: String| values.iter().fold(text, |text, value| text.replace(&**value, "[redacted]"));
        let env = jail.program.env.iter().map(|(name, value)| {
            let constant =
                manifest.env.iter().find(|(key, constant)| name == key.as_str() && value == constant.as_str());
            (name.display().to_string(), constant.map(|(_, constant)| constant.clone()))
        });
        let paths = jail.grants.iter().chain(&self.unmounted).map(|grant| Mounted {
            path: shown(&grant.inside),
            host_path: shown(&grant.host),
            access: if grant.writable { "write" } else { "read" },
        });
        let mut secrets: Vec<String> = self.secrets.iter().map(|secret| secret.name.clone()).collect();
        let mut seen = BTreeSet::new();
        secrets.retain(|name| seen.insert(name.clone()));
        let quotas = self.quotas();
        let no_quotas = Delegation::find(quotas).err().map(|error| cause_of(&error));
        Explanation {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            digest: self.trusted.digest(),
            signers: self.trusted.signers().iter().cloned().collect(),
            command: jail.program.command.iter().map(|word| redacted(word.display().to_string())).collect(),
            working_folder: shown(&jail.working_folder),
            home: if let Home::Kept(folder) = &jail.home { Some(shown(folder)) } else { None },
            tmp: shown(&jail.tmp),
            paths: paths.chain(self.protected_now()).collect(),
            files: jail.files.keys().map(|path| shown(path)).collect(),
            network: jail.network.iter().cloned().collect(),
            env: env.collect(),
            secrets,
            secret_hosts: self.bindings.listed(),
            listen: jail.listen.clone(),
            limits: jail.program.limits,
            shell: manifest.has_shell(),
            throttles: quotas.throttles,
            quotas: quotas.keys().map(|(key, _)| key).filter(|_| no_quotas.is_none()).collect(),
            no_quotas,
            ask: self.options.ask,
            lazy: self.options.lazy,
            roots: self.options.roots,
            remembered: self.rights.keys().map(ToString::to_string).collect(),
        }
    }

    /// Each in a few words, and with no value.
    pub(crate) fn grants(&self) -> Vec<String> {
        let launch = &self.options;
        let paths = [("read", &launch.read), ("write", &launch.write)].into_iter().flat_map(|(flag, paths)| {
            paths.iter().map(move |path| {
                let is_as_written = path.starts_with("~");
                let path = std::path::absolute(path).ok().filter(|_| !is_as_written).unwrap_or_else(|| path.clone());
                format!("{flag} {}", path.display())
            })
        });
        let asked = &self.trusted.manifest().permissions.network;
        paths
            .chain(asked.iter().chain(&launch.net).map(|rule| format!("net {rule}")))
            .chain(launch.env.iter().map(|grant| format!("env {}", grant.name)))
            .chain(launch.secret.iter().map(|grant| format!("secret {}", grant.name)))
            .chain(launch.secret_env.iter().map(|grant| format!("secret-env {}", grant.name)))
            .chain(self.bindings.listed().into_iter().map(|binding| format!("secret-host {binding}")))
            .chain(launch.listen.iter().map(|port| format!("listen {port}")))
            .chain(launch.login.iter().map(|login| format!("login {login}")))
            .collect()
    }

    /// What the rules keep from the server at the top of each granted folder.
    fn protected_now(&self) -> Vec<Mounted> {
        let Some(rules) = &self.jail.protection else { return Vec::new() };
        let granted = || self.jail.grants.iter().chain(&self.unmounted);
        let mut found = Vec::new();
        for grant in self.jail.grants.iter().filter(|grant| grant.inside == grant.host) {
            let mut entries = sealcask_places::list_folder(&grant.host).unwrap_or_default();
            entries.retain(|path| granted().all(|other| other.host != *path));
            entries.sort();
            for path in entries {
                let access = match rules.check(&path, Act::Read) {
                    Err(_) if !path.is_dir() => "hidden",
                    _ if grant.writable && rules.check(&path, Act::Change).is_err() => "read",
                    _ => continue,
                };
                found.push(Mounted { path: path.display().to_string(), host_path: path.display().to_string(), access });
            }
        }
        found
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Limits { memory, processes, open_files, tmp, home, call_timeout } = self.limits;
        let limits = format!(
            "memory={memory} processes={processes} open_files={open_files} tmp={tmp} home={home} \
             call_timeout={call_timeout}{}",
            self.throttles
        );
        let quotas = match &self.no_quotas {
            Some(cause) => {
                format!("no cgroup, so memory is sampled and a launch with `cpu` or `io` is refused: {cause}")
            }
            None => format!("a cgroup enforces {}", self.quotas.join(", ")),
        };
        let paths = |access: &str| {
            let describe = |Mounted { path, host_path, .. }: &Mounted| match path == host_path {
                true => path.clone(),
                false => format!("{path} (the host's {host_path})"),
            };
            self.paths.iter().filter(|mounted| mounted.access == access).map(describe).collect()
        };
        let variables = self.env.iter().map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or("…")));
        let sections = [
            ("bundle", vec![format!("{} {}", self.name, self.version), self.digest.to_string()]),
            ("signers", self.signers.iter().map(ToString::to_string).collect()),
            ("command", vec![self.command.join(" ")]),
            ("folder", vec![self.working_folder.clone()]),
            ("home", vec![self.home.clone().unwrap_or_else(|| "ephemeral".into())]),
            ("tmp", vec![format!("{} (private, in memory)", self.tmp)]),
            ("read", [paths("read"), self.files.clone()].concat()),
            ("write", paths("write")),
            ("hidden", paths("hidden")),
            ("network", self.network.iter().map(ToString::to_string).collect()),
            ("env", variables.collect()),
            ("secrets", self.secrets.clone()),
            ("limits", vec![limits, quotas]),
        ];
        let remembered = self.remembered.iter().map(|right| format!("remembered: {right}"));
        let later = [
            (!self.secret_hosts.is_empty()).then(|| ("bound", self.secret_hosts.iter().cloned().collect())),
            (!self.listen.is_empty())
                .then(|| ("listen", self.listen.iter().map(|it| format!("localhost:{it}")).collect())),
            self.shell.then(|| ("shell", vec![SHELL_PATH.to_owned()])),
            self.lazy.then(|| ("start", vec!["at the first request that needs the server".to_owned()])),
            self.roots.map(|access| ("roots", vec![format!("{access}, as the client offers them")])),
            self.ask.then(|| ("ask", ["at first use".to_owned()].into_iter().chain(remembered).collect())),
        ];
        let sections = sections.into_iter().chain(later.into_iter().flatten()).map(|(label, values)| {
            let values: Vec<_> = values.iter().map(|value| one_line(value)).collect();
            format!("{label:9}{}", if values.is_empty() { "none".into() } else { values.join("\n         ") })
        });
        out.write_str(&sections.collect::<Vec<_>>().join("\n"))
    }
}
