//! The user's npm settings, less all that does not say how to reach a registry or what to take from it.
//! None of the rest may name a program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use sealcask_jail::Scratch;
use sealcask_manifests::{Error, Result, Source, Spec};
use url::Url;

use super::workspace;
use crate::as_of::UsersCutOff;
use crate::fetch::HttpSettings;
use crate::host_roots::read_pem;
use crate::host_settings::{expand_home, expand_variables, read_text, variable};

/// What the npm in the jail is given, beside registries and their credentials.
const PASSED_ON: [&str; 13] = [
    "registry",
    "replace-registry-host",
    "proxy",
    "https-proxy",
    "noproxy",
    "strict-ssl",
    "cert",
    "key",
    "maxsockets",
    "fetch-retries",
    "fetch-timeout",
    "legacy-peer-deps",
    "prefer-dedupe",
];
const CREDENTIALS: [&str; 4] = ["_authToken", "_auth", "username", "_password"];

type Keys = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Npmrc {
    keys: Keys,
}

impl Npmrc {
    /// The settings that hold in a project's folder, or else in the spec's.
    pub(super) fn for_spec(spec: &Spec, spec_folder: &Path) -> Result<Self> {
        match &spec.source {
            // A stranger's settings could send the user's tokens anywhere.
            Source::Path(project) if !Scratch::holds(project.as_ref()) => {
                Self::of_this_user(&spec_folder.join(project))
            }
            _ => Self::of_this_user(spec_folder),
        }
    }

    /// In npm's order: its own file, the global one, the user's, the project's, then `npm_config_*` variables.
    pub(super) fn of_this_user(folder: &Path) -> Result<Self> {
        let from_variables: Keys = std::env::vars_os()
            .filter_map(|(name, value)| Some((key_of_variable(name.to_str()?)?, value.into_string().ok()?)))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let mut nearest = Self::default();
        for project in project_folders(folder)? {
            nearest.add(read(&project.join(".npmrc"))?);
        }
        nearest.add(from_variables);
        // This is where Debian says that the global file is /etc/npmrc.
        let built_in = installed_at("npm").map_or(Ok(Keys::new()), |npm| read(&npm.join("npmrc")))?;
        let path =
            |key: &str, layers: &[&Keys]| layers.iter().find_map(|keys| keys.get(key)).map(|path| expand_home(path));
        let users = read(&path("userconfig", &[&nearest.keys, &built_in]).unwrap_or_else(|| expand_home("~/.npmrc")))?;
        let known = [&nearest.keys, &users, &built_in];
        let prefix = || {
            path("prefix", &known).or_else(|| variable("PREFIX").map(PathBuf::from)).or_else(|| installed_at("node"))
        };
        let global = path("globalconfig", &known).or_else(|| Some(prefix()?.join("etc/npmrc")));
        let mut all = Self { keys: built_in };
        for layer in [global.map_or(Ok(Keys::new()), |file| read(&file))?, users, nearest.keys] {
            all.add(layer);
        }
        Ok(all)
    }

    /// A nearer `min-release-age` overrules a `before`, which otherwise wins.
    fn add(&mut self, nearer: Keys) {
        if nearer.contains_key("min-release-age") {
            self.keys.remove("before");
        }
        self.keys.extend(nearer);
    }

    pub(super) fn cut_off(&self, now: Timestamp) -> Result<Option<UsersCutOff>> {
        let days_ago = |text: &str| {
            let age = SignedDuration::try_from_secs_f64((text.parse::<f64>().ok()? * 86_400.0).round()).ok()?;
            now.checked_sub(age).ok()
        };
        let (time, setting, example) = match (self.get("before"), self.get("min-release-age")) {
            (Some(date), _) => {
                let time = date.parse().or_else(|_| format!("{date}T00:00:00Z").parse()).ok();
                (time, "`before` in your npm settings", "a date, as in `2026-01-31`")
            }
            (None, Some(days)) => (days_ago(days), "`min-release-age` in your npm settings", "a number of days"),
            (None, None) => return Ok(None),
        };
        let unread = || Error::malformed(format!("{setting} cannot be read")).help(format!("write {example}"));
        Ok(Some(UsersCutOff { time: time.ok_or_else(unread)?, setting }))
    }

    /// The patterns of the packages that may be of any age.
    pub(super) fn exempt_from_age(&self) -> Vec<&str> {
        let patterns = self.get("min-release-age-exclude").unwrap_or_default().split(['\n', ',']).map(str::trim);
        patterns.filter(|pattern| !pattern.is_empty()).collect()
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.keys.get(key).map(String::as_str).filter(|value| !["", "null", "undefined"].contains(value))
    }

    /// The registry that the user has set for `package`, with a final slash.
    pub(super) fn registry_of(&self, package: &str) -> Result<Option<Url>> {
        let scoped = package.split_once('/').map(|(scope, _)| format!("{scope}:registry"));
        let key = scoped.filter(|key| self.get(key).is_some()).unwrap_or_else(|| "registry".to_owned());
        let parse = |address: &str| {
            let url = Url::parse(&format!("{}/", address.trim_end_matches('/'))).ok();
            url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                Error::other(format!("`{key}` in your npm settings is not an HTTP or HTTPS address"))
                    .help("correct it in your .npmrc")
            })
        };
        self.get(&key).map(parse).transpose()
    }

    /// The address whose credentials go with `url`: its own, or else its registry's if that is on the same host.
    pub(super) fn logged_in_at<'a>(&self, url: &'a Url, registry: &'a Url) -> &'a Url {
        let has_own = self.authorization(url).is_some() || self.certificate_scope(url).is_some();
        let is_same_host = url.host() == registry.host() && url.port() == registry.port();
        if has_own || !is_same_host { url } else { registry }
    }

    /// The credentials whose host and path are the longest start of `url`.
    pub(super) fn authorization(&self, url: &Url) -> Option<String> {
        prefixes(url).into_iter().find_map(|prefix| {
            let get = |field: &str| self.get(&format!("{prefix}:{field}"));
            let password =
                || String::from_utf8(BASE64_STANDARD_NO_PAD.decode(get("_password")?.trim_end_matches('=')).ok()?).ok();
            let pair = || Some(BASE64_STANDARD.encode(format!("{}:{}", get("username")?, password()?)));
            let basic = || get("_auth").map(str::to_owned).or_else(pair).map(|pair| format!("Basic {pair}"));
            get("_authToken").map(|token| format!("Bearer {token}")).or_else(basic)
        })
    }

    /// The setting's prefix, if there is a client certificate for `url`.
    pub(super) fn certificate_scope(&self, url: &Url) -> Option<String> {
        prefixes(url).into_iter().find(|prefix| self.get(&format!("{prefix}:certfile")).is_some())
    }

    pub(super) fn http(&self, certificate_scope: Option<&str>) -> Result<HttpSettings> {
        let inline = ["cert", "key"].into_iter().filter_map(|key| self.get(key)).collect::<Vec<_>>().join("\n");
        let files = self.identity_files()?.into_iter();
        let in_scope = files.filter(|(key, _)| key.rsplit_once(':').map(|(scope, _)| scope) == certificate_scope);
        let from_files: Vec<u8> = in_scope.flat_map(|(_, pem)| pem).collect();
        let proxy =
            ["https-proxy", "proxy"].into_iter().filter_map(|key| self.get(key)).find(|value| *value != "false");
        Ok(HttpSettings {
            proxy: proxy.map(str::to_owned),
            no_proxy: self.get("noproxy").map(|hosts| hosts.replace('\n', ",")),
            ca_pem: self.ca_pem()?,
            identity_pem: if from_files.is_empty() { inline.into_bytes() } else { from_files },
            insecure: self.get("strict-ssl") == Some("false"),
        })
    }

    /// The roots that npm and node have been told of. As for them, a file that is not there is no error.
    pub(super) fn ca_pem(&self) -> Result<Vec<u8>> {
        let mut pem = self.get("ca").map_or(Vec::new(), |inline| format!("{inline}\n").into_bytes());
        let extra = std::env::var_os("NODE_EXTRA_CA_CERTS").map(PathBuf::from);
        for file in self.get("cafile").map(expand_home).into_iter().chain(extra).filter(|file| file.is_file()) {
            pem.extend(read_pem(&file)?);
        }
        Ok(pem)
    }

    /// Each `certfile` and `keyfile` setting, with its file's content.
    pub(super) fn identity_files(&self) -> Result<Vec<(&str, Vec<u8>)>> {
        let is_identity =
            |key: &str| key.starts_with("//") && (key.ends_with(":certfile") || key.ends_with(":keyfile"));
        let settings = self.keys.iter().filter(|(key, _)| is_identity(key));
        settings.map(|(key, file)| Ok((key.as_str(), read_pem(&expand_home(file))?))).collect()
    }

    /// An npmrc that holds only what may be passed on.
    pub(super) fn to_text(&self) -> String {
        let is_passed_on = |key: &str| {
            PASSED_ON.contains(&key) || is_credential(key) || (key.starts_with('@') && key.ends_with(":registry"))
        };
        let passed = self.keys.iter().filter(|(key, _)| is_passed_on(key));
        passed
            .map(|(key, value)| line(key, &if key == "noproxy" { value.replace('\n', ",") } else { value.clone() }))
            .collect()
    }

    /// `text` without any credential of these settings, an address's password and path included.
    pub(super) fn redact(&self, text: &str) -> String {
        self.keys.iter().filter(|(_, value)| value.len() > 3).fold(text.to_owned(), |text, (key, value)| {
            match Url::parse(value) {
                _ if is_credential(key) => text.replace(value, "***"),
                Ok(url) if url.has_host() => {
                    let text = url.password().into_iter().fold(text, |text, password| text.replace(password, "***"));
                    let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
                    let path = url.path().trim_end_matches('/');
                    if path.is_empty() { text } else { text.replace(&format!("{host}{path}"), &format!("{host}/…")) }
                }
                _ => text,
            }
        })
    }
}

/// One setting, quoted so that it stays one.
pub(super) fn line(key: &str, value: &str) -> String {
    format!("{}={}\n", serde_json::Value::from(key), serde_json::Value::from(value))
}

fn is_credential(key: &str) -> bool {
    key.starts_with("//") && key.rsplit_once(':').is_some_and(|(_, field)| CREDENTIALS.contains(&field))
}

/// `//host/a/b`, `//host/a/`, `//host/a` and so on, as npm tries them.
fn prefixes(url: &Url) -> Vec<String> {
    let whole = format!("//{}", &url[url::Position::BeforeHost..url::Position::AfterPath]);
    let cuts = whole.rmatch_indices('/').filter(|(at, _)| *at > 1).flat_map(|(at, _)| [at + 1, at]);
    std::iter::once(whole.len()).chain(cuts).map(|end| whole[..end].to_owned()).collect()
}

fn key_of_variable(name: &str) -> Option<String> {
    let (_, key) = name.split_at_checked(11).filter(|(start, _)| start.eq_ignore_ascii_case("npm_config_"))?;
    Some(if key.starts_with("//") { key.to_owned() } else { key.to_lowercase().replace('_', "-") })
}

/// The folder that holds the `bin` folder of a program on `PATH`.
fn installed_at(program: &str) -> Option<PathBuf> {
    let real = std::env::split_paths(&std::env::var_os("PATH")?)
        .find_map(|folder| folder.join(program).canonicalize().ok())?;
    real.ancestors().nth(2).map(Path::to_owned)
}

/// The workspace and the project that npm would find from `folder`, and then that folder.
fn project_folders(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let project = folder.ancestors().find(|it| it.join("package.json").is_file() || it.join("node_modules").is_dir());
    let root = project.map_or(Ok(None), workspace::root_of)?;
    Ok(root.into_iter().chain(project.map(Path::to_owned)).chain([folder.clone()]).collect())
}

fn read(file: &Path) -> Result<Keys> {
    let source = if file.is_file() { read_text(file)? } else { String::new() };
    Ok(parse(&source, |name| std::env::var(name).ok()))
}

/// The values of a list, written `key[]=`, are joined by line ends.
fn parse(source: &str, variable: impl Fn(&str) -> Option<String>) -> Keys {
    let mut keys = Keys::new();
    let lines =
        source.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with([';', '#']));
    for line in lines.take_while(|line| !line.starts_with('[')) {
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        let (key, value) = (expand_variables(&unquote(key), &variable), expand_variables(&unquote(value), &variable));
        match key.strip_suffix("[]") {
            Some(key) => {
                let list = keys.entry(key.to_owned()).or_default();
                list.extend([if list.is_empty() { "" } else { "\n" }, &value]);
            }
            None => drop(keys.insert(key, value)),
        }
    }
    keys
}

fn unquote(text: &str) -> String {
    let text = text.trim();
    if let Some(inner) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return inner.to_owned();
    }
    serde_json::from_str(text).unwrap_or_else(|_| {
        let starts_comment = |(at, _): &(usize, &str)| !text[..*at].ends_with('\\');
        let end = text.match_indices([';', '#']).find(starts_comment).map_or(text.len(), |(at, _)| at);
        text[..end].trim().replace("\\;", ";").replace("\\#", "#")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn npmrc(source: &str) -> Npmrc {
        Npmrc { keys: parse(source, |name| (name == "TOKEN").then(|| "s3cret".to_owned())) }
    }

    #[test]
    fn a_token_goes_only_to_its_own_host_and_path() {
        let npmrc = npmrc("//a.test/npm/:_authToken=${TOKEN}\r\n//b.test/:username=me\n//b.test/:_password=\"cHc=\"");
        let authorization = |url: &str| npmrc.authorization(&url.parse().unwrap());
        assert_eq!(authorization("https://a.test/npm/x/-/x.tgz").as_deref(), Some("Bearer s3cret"));
        assert_eq!(authorization("https://b.test/x").as_deref(), Some("Basic bWU6cHc="));
        for url in [
            "https://a.test/npm2/x",
            "https://a.test:8/npm/x",
            "https://a.test.c.test/npm/",
            "https://c.test/a.test/npm/",
        ] {
            assert_eq!(authorization(url), None, "{url}");
        }
    }

    #[test]
    fn a_registrys_token_goes_with_its_tarballs_on_the_same_host() {
        let (npmrc, registry) = (npmrc("//a.test/own/:_authToken=x"), "https://a.test/npm/".parse().unwrap());
        let is_the_registrys = |url: &str| *npmrc.logged_in_at(&url.parse().unwrap(), &registry) == registry;
        assert!(is_the_registrys("https://a.test/files/x.tgz"));
        assert!(!["https://a.test/own/x", "https://a.test:8/x", "https://b.test/x"].into_iter().any(is_the_registrys));
    }

    #[test]
    fn the_nearest_cut_off_counts_and_a_date_wins_beside_an_age() {
        let cut_off = |far: &str, near: &str| {
            let mut all = npmrc(far);
            all.add(npmrc(near).keys);
            all.cut_off("2026-12-10T00:00:00Z".parse().unwrap()).map(|users| users.unwrap().time.to_string())
        };
        assert_eq!(cut_off("before=2026-01-01", "min-release-age=1.5").unwrap(), "2026-12-08T12:00:00Z");
        assert_eq!(cut_off("", "before=2026-01-01\nmin-release-age=7").unwrap(), "2026-01-01T00:00:00Z");
        for unread in ["min-release-age=7d", "min-release-age=1e99", "min-release-age=NaN", "before=soon"] {
            assert!(cut_off("", unread).is_err(), "{unread}");
        }
    }

    #[test]
    fn a_scope_has_its_own_registry() {
        let npmrc = npmrc("registry = https://a.test/npm ; mirror\n@s:registry='https://s.test/'");
        assert_eq!(npmrc.registry_of("@t/x").unwrap().unwrap().as_str(), "https://a.test/npm/");
        assert_eq!(npmrc.registry_of("@s/x").unwrap().unwrap().as_str(), "https://s.test/");
    }

    #[test]
    fn no_setting_that_names_a_program_is_passed_on() {
        let npmrc = npmrc("git=/x\nscript-shell=/x\nnode-options=--require=/x\nregistry=\"a\\ngit=/x\"");
        assert_eq!(npmrc.to_text(), "\"registry\"=\"a\\ngit=/x\"\n");
    }

    #[test]
    fn credentials_are_redacted_wherever_they_were_written() {
        let npmrc = npmrc("//a.test/:_authToken=${TOKEN}\nregistry=https://me:hunter2@a.test/t0ken/");
        assert_eq!(npmrc.redact("s3cret at https://me:hunter2@a.test/t0ken/x"), "*** at https://me:***@a.test/…/x");
    }
}
