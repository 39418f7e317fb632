//! The gateway's file: its servers with their grants, and the routes between them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sealcask_guard::Route;
use sealcask_manifests::{Error, IoContext, Name, Result, text, toml_file};
use sealcask_options::LaunchOptions;
use sealcask_places::{read_bounded, read_file};
use serde::Deserialize;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

pub struct GatewayFile {
    pub(crate) routes: Vec<Route>,
    pub(crate) max_calls: Option<u64>,
    /// By the name that their tools start with.
    pub(crate) servers: BTreeMap<Name, LaunchOptions>,
    /// Relative paths start here.
    pub folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    version: Option<u32>,
    #[serde(default)]
    routes: Vec<String>,
    max_calls: Option<u64>,
    #[serde(default)]
    servers: BTreeMap<Name, LaunchOptions>,
}

impl GatewayFile {
    /// The file that a config names.
    pub fn read(path: &Path) -> Result<Self> {
        Self::of(path, &read_file(path, MAX_BYTES)?)
    }

    /// The file that the user names, which may be a pipe.
    pub(crate) fn read_any(path: &Path) -> Result<Self> {
        Self::of(path, &read_bounded(path, MAX_BYTES)?)
    }

    pub fn of(path: &Path, bytes: &[u8]) -> Result<Self> {
        let absolute = std::path::absolute(path).cannot("find", path)?;
        let folder = absolute.parent().map(Path::to_owned).unwrap_or_default();
        let mut file = Self::parse(bytes, folder).map_err(|error| error.in_file(path))?;
        file.servers.values_mut().for_each(|options| options.context.stated_in = Some(absolute.clone()));
        Ok(file)
    }

    fn parse(bytes: &[u8], folder: PathBuf) -> Result<Self> {
        let mut written: Written = toml_file::parse(bytes, "the gateway file")?;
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
        if let Some((name, _)) = written.servers.iter().find(|(_, options)| options.roots.is_some()) {
            return Err(Error::malformed(format!("the server `{name}` has `roots`, which a gateway does not pass on"))
                .help("use `project`, `read` or `write`"));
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
        for (name, options) in &mut written.servers {
            // A home that is kept would carry one call's data into the next.
            options.ephemeral |= options.fresh;
            if options.ephemeral && (options.instance.is_some() || options.inherit_state) {
                return Err(Error::malformed("a `fresh` or `ephemeral` server keeps no home")
                    .context(format!("`[servers.{name}]` is malformed"))
                    .help("remove `instance` and `inherit_state`"));
            }
            expand_granted_args(options);
            options.context.base_folder = Some(folder.clone());
        }
        Ok(Self { routes, max_calls: written.max_calls, servers: written.servers, folder })
    }

    /// Each server's name, its bundle as `run` takes it, and its options.
    pub fn members(&self) -> impl Iterator<Item = (&Name, &str, &LaunchOptions)> {
        self.servers.iter().map(|(name, options)| (name, options.bundle.as_deref().unwrap_or(name.as_str()), options))
    }
}

pub(crate) fn expand_granted_args(options: &mut LaunchOptions) {
    for arg in &mut options.args {
        *arg = as_granted(std::mem::take(arg), options.read.iter().chain(&options.write));
    }
}

/// Expands `~` in an argument that names a granted path, as a shell does for `run`. The server's own home is another.
fn as_granted<'a>(arg: String, mut grants: impl Iterator<Item = &'a PathBuf>) -> String {
    let is_granted = grants.any(|grant| Path::new(&arg).starts_with(grant));
    let rest = arg.strip_prefix('~').filter(|_| is_granted && Path::new(&arg).starts_with("~"));
    let expanded = rest.zip(std::env::home_dir()).and_then(|(rest, home)| Some(format!("{}{rest}", home.to_str()?)));
    expanded.unwrap_or(arg)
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
        let [a, b] = file.members().collect::<Vec<_>>()[..] else { panic!("not two servers") };
        assert_eq!((a.1, a.2.grants()), (b.1, b.2.grants()));
        assert_eq!((a.2.ephemeral, b.2.ephemeral), (false, true));
    }

    #[test]
    fn a_tilde_in_an_argument_is_the_users_home_only_within_a_grant() {
        let file = parse("[servers.a]\nread = ['~/notes']\nargs = ['~/notes', '~/notes/a', '~/.cache', '~x']").unwrap();
        let notes = format!("{}/notes", std::env::home_dir().unwrap().display());
        assert_eq!(file.members().next().unwrap().2.args, [&notes, &format!("{notes}/a"), "~/.cache", "~x"]);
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
