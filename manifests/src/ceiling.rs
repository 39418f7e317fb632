//! The most that a policy lets a bundle ask for and a host give.

use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use derive_more::with_trait::Display;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::{ByteSize, Error, Grants, Limits, NetRule, Permissions, Result, VariableName, serde_as_string};

/// The `[ceiling]` tables of any number of policies, all of which must hold. The default bounds nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Bounds")]
pub struct Ceiling(Vec<Bounds>);

/// One policy's table. An absent key is no bound.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bounds {
    #[serde(skip)]
    policy: Option<PathBuf>,
    network: Option<Vec<NetRule>>,
    read: Option<Vec<PathBuf>>,
    write: Option<Vec<PathBuf>>,
    env: Option<Vec<String>>,
    secrets: Option<Vec<String>>,
    unbound_secrets: Option<Vec<String>>,
    secret_commands: Option<Vec<String>>,
    listen: Option<Vec<u16>>,
    allow_sensitive: Option<bool>,
    approvals: Option<bool>,
    shell: Option<bool>,
    guard_off: Option<Vec<GuardSwitch>>,
    deny_tools: Option<Vec<String>>,
    memory: Option<ByteSize>,
    processes: Option<u32>,
    open_files: Option<u32>,
    tmp: Option<ByteSize>,
    home: Option<ByteSize>,
}

impl TryFrom<Bounds> for Ceiling {
    type Error = String;

    fn try_from(bounds: Bounds) -> Result<Self, String> {
        let is_anchored = |path: &PathBuf| (path.is_absolute() || path.starts_with("~")) && !climbs(path);
        match bounds.read.iter().chain(&bounds.write).flatten().find(|path| !is_anchored(path)) {
            Some(path) => Err(format!("`{}` must start with `/` or `~/`, and hold no `..`", path.display())),
            None => Ok(Self(vec![bounds])),
        }
    }
}

fn climbs(path: &Path) -> bool {
    path.components().any(|component| component == Component::ParentDir)
}

impl Ceiling {
    pub fn denying(tools: Vec<String>) -> Self {
        Self(vec![Bounds { deny_tools: Some(tools), ..Bounds::default() }])
    }

    /// Ties the ceiling to the file that it came from, and lets `resolve` turn its paths into this host's.
    pub fn locate(&mut self, policy: &Path, resolve: impl Fn(&Path) -> Result<PathBuf>) -> Result<()> {
        for bounds in &mut self.0 {
            bounds.policy = Some(policy.to_owned());
            for path in bounds.read.iter_mut().chain(&mut bounds.write).flatten() {
                *path = resolve(path)?;
            }
        }
        Ok(())
    }

    /// The ceiling that allows only what both allow.
    #[must_use]
    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    /// Each key that is set, with its value, for a report.
    pub fn bounds(&self) -> Vec<(String, Value)> {
        let tables = self.0.iter().filter_map(|bounds| serde_json::to_value(bounds).ok()?.as_object().cloned());
        tables.flatten().filter(|(_, value)| !value.is_null()).collect()
    }

    /// Names or globs.
    pub fn denied_tools(&self) -> Vec<String> {
        self.0.iter().flat_map(|bounds| bounds.deny_tools.iter().flatten()).cloned().collect()
    }

    /// Checks what a bundle asks for.
    pub fn check_permissions(&self, permissions: &Permissions) -> Result<()> {
        self.0.iter().try_for_each(|bounds| {
            permissions.network.iter().try_for_each(|rule| bounds.check_network(rule))?;
            permissions.env.iter().try_for_each(|name| bounds.check_variable("env", &bounds.env, name))?;
            permissions.secrets.iter().try_for_each(|name| bounds.check_variable("secrets", &bounds.secrets, name))
        })
    }

    /// Checks what a host gives. Its paths must be absolute and free of links.
    pub fn check_grants(&self, grants: &Grants) -> Result<()> {
        grants.secret_commands().try_for_each(|line| self.check_secret_command(line))?;
        self.0.iter().try_for_each(|bounds| {
            grants.listen.iter().try_for_each(|port| bounds.check_listen(*port))?;
            grants.net.iter().try_for_each(|rule| bounds.check_network(rule))?;
            grants.read.iter().try_for_each(|path| bounds.check_read(path))?;
            grants.write.iter().try_for_each(|path| bounds.check_write(path))?;
            grants.env.iter().try_for_each(|grant| bounds.check_variable("env", &bounds.env, &grant.name))?;
            let mut secrets = grants.secret.iter().chain(&grants.secret_env);
            secrets.try_for_each(|grant| bounds.check_variable("secrets", &bounds.secrets, &grant.name))
        })
    }

    /// Checks that a server may have the value of the secret `name` itself.
    pub fn check_unbound(&self, name: &str) -> Result<()> {
        let advice = "bind it to its hosts with `--secret-host NAME=HOST:PORT`, or have the policy's owner allow it";
        self.0.iter().try_for_each(|bounds| {
            let what = format_args!("handing the server the secret `{name}` itself");
            bounds.check_match(what, "unbound_secrets", &bounds.unbound_secrets, name).map_err(|it| it.help(advice))
        })
    }

    pub fn check_secret_command(&self, line: &str) -> Result<()> {
        let what = "the command that gives a secret";
        self.0.iter().try_for_each(|bounds| bounds.check_match(what, "secret_commands", &bounds.secret_commands, line))
    }

    pub fn lists_secret_commands(&self) -> bool {
        self.0.iter().any(|bounds| bounds.secret_commands.is_some())
    }

    /// Checks the limits that a server would really get.
    pub fn check_limits(&self, limits: &Limits) -> Result<()> {
        self.0.iter().try_for_each(|bounds| {
            bounds.check_limit("memory", bounds.memory, limits.memory)?;
            bounds.check_limit("processes", bounds.processes, limits.processes.get())?;
            bounds.check_limit("open_files", bounds.open_files, limits.open_files.get())?;
            bounds.check_limit("tmp", bounds.tmp, limits.tmp)?;
            bounds.check_limit("home", bounds.home, limits.home)
        })
    }

    /// Checks that a host may grant a folder that holds credentials.
    pub fn check_sensitive(&self) -> Result<()> {
        let forbidding = self.0.iter().find(|bounds| bounds.allow_sensitive == Some(false));
        forbidding.map_or(Ok(()), |bounds| Err(bounds.refusal("`--allow-sensitive`", "allow_sensitive", false)))
    }

    pub fn check_shell(&self, has_shell: bool) -> Result<()> {
        let forbidding = self.0.iter().find(|bounds| has_shell && bounds.shell == Some(false));
        forbidding.map_or(Ok(()), |bounds| Err(bounds.refusal("a shell", "shell", false)))
    }

    /// Checks that a host may accept definitions that were not signed.
    pub fn check_approval(&self) -> Result<()> {
        let forbidding = self.0.iter().find(|bounds| bounds.approvals == Some(false));
        forbidding.map_or(Ok(()), |bounds| Err(bounds.refusal("approving unsigned definitions", "approvals", false)))
    }

    pub fn check_guard_off(&self, part: GuardSwitch) -> Result<()> {
        self.0.iter().try_for_each(|bounds| match &bounds.guard_off {
            Some(allowed) if !allowed.contains(&part) => {
                Err(bounds.refusal(format!("`--guard-off {part}`"), "guard_off", listed(allowed)))
            }
            _ => Ok(()),
        })
    }
}

impl Bounds {
    fn check_network(&self, rule: &NetRule) -> Result<()> {
        match &self.network {
            Some(allowed) if !allowed.iter().any(|wide| wide.covers(rule)) => {
                Err(self.refusal(format!("network access to `{rule}`"), "network", listed(allowed)))
            }
            _ => Ok(()),
        }
    }

    fn check_read(&self, path: &Path) -> Result<()> {
        match &self.read {
            Some(allowed) if !lies_in(path, allowed) && !lies_in(path, self.write.as_deref().unwrap_or_default()) => {
                Err(self.path_refusal("read", path, allowed))
            }
            _ => Ok(()),
        }
    }

    fn check_write(&self, path: &Path) -> Result<()> {
        match &self.write {
            Some(allowed) if !lies_in(path, allowed) => Err(self.path_refusal("write", path, allowed)),
            // What can be written can be read.
            _ => self.check_read(path),
        }
    }

    fn check_listen(&self, port: u16) -> Result<()> {
        let forbidding = self.listen.as_ref().filter(|allowed| !allowed.contains(&port));
        forbidding.map_or(Ok(()), |allowed| Err(self.refusal(format!("`--listen {port}`"), "listen", listed(allowed))))
    }

    fn check_variable(&self, key: &str, allowed: &Option<Vec<String>>, name: &VariableName) -> Result<()> {
        self.check_match(format_args!("passing `{name}`"), key, allowed, name.as_str())
    }

    fn check_match(&self, what: impl Display, key: &str, allowed: &Option<Vec<String>>, text: &str) -> Result<()> {
        match allowed {
            Some(allowed) if !allowed.iter().any(|pattern| WildMatch::new(pattern).matches(text)) => {
                Err(self.refusal(what, key, listed(allowed)))
            }
            _ => Ok(()),
        }
    }

    fn check_limit<T: PartialOrd + Display>(&self, key: &str, most: Option<T>, asked: T) -> Result<()> {
        match most {
            Some(most) if asked > most => Err(self.refusal(format!("a `{key}` limit of {asked}"), key, most)),
            _ => Ok(()),
        }
    }

    fn path_refusal(&self, key: &str, path: &Path, allowed: &[PathBuf]) -> Error {
        self.refusal(format!("{key} access to {}", path.display()), key, listed(allowed.iter().map(|p| p.display())))
    }

    fn refusal(&self, what: impl Display, key: &str, bound: impl Display) -> Error {
        let mut error = Error::refused(format!("{what} is above the policy's ceiling"));
        if let Some(policy) = &self.policy {
            error = error.with("policy", policy.display());
        }
        error.with("ceiling", format!("{key} = {bound}")).help("ask for less, or have the policy's owner raise it")
    }
}

fn lies_in(path: &Path, folders: &[PathBuf]) -> bool {
    !climbs(path) && folders.iter().any(|folder| path.starts_with(folder))
}

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}

/// A part of the guard that a host can switch off.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[display(rename_all = "lowercase")]
pub enum GuardSwitch {
    Pins,
    Schemas,
    Sanitize,
    Redact,
    Outbound,
    Markdown,
}

impl GuardSwitch {
    pub const ALL: [Self; 6] =
        [Self::Pins, Self::Schemas, Self::Sanitize, Self::Redact, Self::Outbound, Self::Markdown];
}

impl FromStr for GuardSwitch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|part| part.to_string() == text).ok_or_else(|| {
            Error::malformed(format!("`{text}` is not a part of the guard"))
                .help("use pins, schemas, sanitize, redact, outbound or markdown")
        })
    }
}

serde_as_string!(GuardSwitch);

#[cfg(test)]
mod tests {
    use super::*;

    fn ceiling(text: &str) -> Ceiling {
        toml::from_str(text).unwrap()
    }

    fn writing(path: &str) -> Grants {
        Grants { write: vec![path.into()], ..Grants::default() }
    }

    #[test]
    fn an_absent_key_is_no_bound_and_an_empty_list_allows_nothing() {
        let grants = Grants { net: vec![NetRule::Public], ..writing("/") };
        ceiling("").check_grants(&grants).unwrap();
        assert!(ceiling("network = []").check_grants(&grants).is_err());
        assert!(ceiling("write = []").check_grants(&grants).is_err());
    }

    #[test]
    fn a_path_must_lie_inside_a_listed_folder() {
        let work = ceiling("write = ['/work']");
        work.check_grants(&writing("/work/a")).unwrap();
        for outside in ["/", "/workshop", "/work/../etc", "work"] {
            assert!(work.check_grants(&writing(outside)).is_err(), "{outside}");
        }
        assert!(toml::from_str::<Ceiling>("write = ['work']").is_err());
    }

    #[test]
    fn a_write_grant_does_not_get_round_a_bound_on_reading() {
        assert!(ceiling("read = ['/docs']").check_grants(&writing("/secret")).is_err());
        ceiling("read = ['/docs']\nwrite = ['/work']").check_grants(&writing("/work")).unwrap();
    }

    #[test]
    fn a_second_ceiling_never_widens_the_first() {
        let both = ceiling("guard_off = ['schemas']\napprovals = false\nmemory = '1GiB'\nallow_sensitive = false")
            .and(&ceiling("guard_off = ['schemas', 'pins']\napprovals = true\nmemory = '9GiB'"));
        both.check_guard_off(GuardSwitch::Schemas).unwrap();
        assert!(both.check_guard_off(GuardSwitch::Pins).is_err());
        assert!(both.check_approval().is_err() && both.check_sensitive().is_err());
        assert!(both.check_limits(&Limits::default()).unwrap_err().message().contains("`memory` limit of 2GiB"));
    }
}
