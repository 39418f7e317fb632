//! The gateway's file: its servers with their grants, and the routes between them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use sealcask_guard::{Route, Settings};
use sealcask_manifests::{
    ByteSize, EnvGrant, Error, Grants, GuardSwitch, IoContext, Name, NetRule, Result, SecretGrant, text, toml_file,
};
use sealcask_places::read_bounded;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{HomeChoice, Launch, LimitOverrides};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

pub struct GatewayFile {
    pub routes: Vec<Route>,
    pub max_calls: Option<u64>,
    pub entries: Vec<GatewayEntry>,
    /// Relative paths start here.
    pub folder: PathBuf,
}

#[derive(Clone)]
pub struct GatewayEntry {
    /// What the names of its tools start with.
    pub name: Name,
    /// As `run` takes it.
    pub bundle: String,
    pub launch: Launch,
    pub settings: Settings,
    pub is_fresh: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    version: Option<u32>,
    #[serde(default)]
    routes: Vec<String>,
    max_calls: Option<u64>,
    #[serde(default)]
    servers: BTreeMap<Name, WrittenServer>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenServer {
    bundle: Option<String>,
    args: Vec<String>,
    fresh: bool,
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    net: Vec<NetRule>,
    env: Assignments,
    secret: Assignments,
    #[serde(alias = "secret-env")]
    secret_env: Assignments,
    secret_args: Vec<NonZeroUsize>,
    ca_files: Vec<PathBuf>,
    allow_sensitive: bool,
    cwd: Option<PathBuf>,
    limits: LimitOverrides,
    instance: Option<Name>,
    ephemeral: bool,
    inherit_state: bool,
    allow_tools: Option<Vec<String>>,
    deny_tools: Vec<String>,
    no_sampling: bool,
    max_result: Option<ByteSize>,
    guard_off: BTreeSet<GuardSwitch>,
}

impl GatewayFile {
    pub fn read(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).cannot("find", path)?;
        let folder = absolute.parent().map(Path::to_owned).unwrap_or_default();
        let mut file = Self::parse(&read_bounded(path, MAX_BYTES)?, folder).map_err(|error| error.in_file(path))?;
        file.entries.iter_mut().for_each(|entry| entry.launch.stated_in = Some(absolute.clone()));
        Ok(file)
    }

    fn parse(bytes: &[u8], folder: PathBuf) -> Result<Self> {
        let written: Written = toml_file::parse(bytes, "the gateway file")?;
        if let Some(version) = written.version.filter(|version| *version != VERSION) {
            return Err(Error::malformed(format!(
                "the gateway file has version {version}, and this sealcask reads version {VERSION}"
            ))
            .help("upgrade sealcask"));
        }
        if written.servers.is_empty() {
            return Err(
                Error::malformed("the gateway file names no server").help("add a table `[servers.NAME]` for each")
            );
        }
        let routes: Vec<Route> = written.routes.iter().map(|route| route.parse()).collect::<Result<_>>()?;
        for route in &routes {
            if let Some(unknown) = route.unknown_server(written.servers.keys()) {
                let guess = text::nearest(unknown, written.servers.keys().map(Name::as_str));
                return Err(Error::malformed(format!(
                    "the route `{route}` names `{unknown}`, which is no server of this gateway"
                ))
                .help(guess.map_or_else(
                    || format!("add `[servers.{unknown}]`, or remove the route"),
                    |name| format!("did you mean `{name}`?"),
                )));
            }
        }
        let entry = |(name, server): (Name, WrittenServer)| {
            server
                .into_entry(name.clone(), &folder)
                .map_err(|error| error.context(format!("`[servers.{name}]` is malformed")))
        };
        let entries = written.servers.into_iter().map(entry).collect::<Result<_>>()?;
        Ok(Self { routes, max_calls: written.max_calls, entries, folder })
    }
}

impl WrittenServer {
    fn into_entry(self, name: Name, folder: &Path) -> Result<GatewayEntry> {
        // A home that is kept would carry one call's data into the next.
        let is_ephemeral = self.fresh || self.ephemeral;
        if is_ephemeral && (self.instance.is_some() || self.inherit_state) {
            return Err(Error::malformed("a `fresh` or `ephemeral` server keeps no home")
                .help("remove `instance` and `inherit_state`"));
        }
        let kept = HomeChoice::Kept { instance: self.instance, inherit: self.inherit_state };
        let args = self.args.into_iter().map(|arg| as_granted(arg, self.read.iter().chain(&self.write))).collect();
        let launch = Launch {
            grants: Grants {
                read: self.read,
                write: self.write,
                net: self.net,
                env: self.env.parse::<EnvGrant>()?,
                secret: self.secret.parse::<SecretGrant>()?,
                secret_env: self.secret_env.parse::<SecretGrant>()?,
            },
            args,
            secret_args: self.secret_args,
            limits: self.limits,
            home: if is_ephemeral { HomeChoice::Ephemeral } else { kept },
            working_folder: self.cwd,
            allow_sensitive: self.allow_sensitive,
            ca_files: self.ca_files,
            base_folder: Some(folder.to_owned()),
            ..Launch::default()
        };
        let settings = Settings {
            off: self.guard_off,
            allow_tools: self.allow_tools,
            deny_tools: self.deny_tools,
            refuse_sampling: self.no_sampling,
            max_result: self.max_result,
        };
        Ok(GatewayEntry {
            bundle: self.bundle.unwrap_or_else(|| name.to_string()),
            name,
            launch,
            settings,
            is_fresh: self.fresh,
        })
    }
}

/// Expands `~` in an argument that names a granted path, as a shell does for `run`. The server's own home is another.
fn as_granted<'a>(arg: String, mut grants: impl Iterator<Item = &'a PathBuf>) -> String {
    let is_granted = grants.any(|grant| Path::new(&arg).starts_with(grant));
    let rest = arg.strip_prefix('~').filter(|_| is_granted && Path::new(&arg).starts_with("~"));
    let expanded = rest.zip(std::env::home_dir()).and_then(|(rest, home)| Some(format!("{}{rest}", home.to_str()?)));
    expanded.unwrap_or(arg)
}

/// `["NAME=VALUE", "NAME"]` as on the command line, or the table `{ NAME = "VALUE" }`.
#[derive(Default)]
struct Assignments(Vec<String>);

impl Assignments {
    fn parse<T: std::str::FromStr<Err = Error>>(&self) -> Result<Vec<T>> {
        self.0.iter().map(|assignment| assignment.parse()).collect()
    }
}

impl<'de> Deserialize<'de> for Assignments {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Assignments {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of `NAME=VALUE` strings, or a table of strings")
    }

    // The usual message would quote the string, which may hold a secret.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self, E> {
        Err(E::invalid_type(de::Unexpected::Other("string"), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(assignment) = items.next_element()? {
            self.0.push(assignment);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = table.next_entry::<String, String>()? {
            self.0.push(format!("{name}={value}"));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<GatewayFile> {
        GatewayFile::parse(text.as_bytes(), "/project".into())
    }

    #[test]
    fn grants_are_written_as_lists_or_tables() {
        let file =
            parse("[servers.a]\nenv = ['X=1']\n[servers.b]\nbundle = 'a'\nfresh = true\nenv = { X = '1' }").unwrap();
        let [a, b] = &file.entries[..] else { panic!("not two servers") };
        assert_eq!((&a.bundle, &a.launch.grants), (&b.bundle, &b.launch.grants));
        assert_eq!((&a.launch.home, &b.launch.home), (&HomeChoice::default(), &HomeChoice::Ephemeral));
    }

    #[test]
    fn a_tilde_in_an_argument_is_the_users_home_only_within_a_grant() {
        let file = parse("[servers.a]\nread = ['~/notes']\nargs = ['~/notes', '~/notes/a', '~/.cache', '~x']").unwrap();
        let notes = format!("{}/notes", std::env::home_dir().unwrap().display());
        assert_eq!(file.entries[0].launch.args, [&notes, &format!("{notes}/a"), "~/.cache", "~x"]);
    }

    #[test]
    fn a_slip_is_named_with_its_likely_fix() {
        for (text, expected) in [
            ("routes = ['fiels::files::x']\n[servers.files]", "did you mean `files`?"),
            ("routes = ['a::b']\n[servers.a]", "`source::target::tool`"),
            ("[servers.a]\nraed = []", "did you mean `read`?"),
            ("[servers.a__b]", "not a valid name"),
            ("version = 2\n[servers.a]", "version 2"),
            ("", "names no server"),
        ] {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
