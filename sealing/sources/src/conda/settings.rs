//! The user's conda and mamba settings, as far as they say how to reach conda-forge.

use std::path::{Path, PathBuf};

use rattler_conda_types::ChannelConfig;
use sealcask_manifests::{Error, Result};
use serde_yaml::{Mapping, Value};
use url::Url;

use crate::fetch::HttpSettings;
use crate::host_roots::read_pem;
use crate::host_settings::{expand_home, expand_variables, read_text, variable};
use crate::netrc::Netrc;

const CHANNEL: &str = "conda-forge";

#[derive(Clone)]
pub(super) struct Settings {
    /// It ends with a slash, and may hold a credential.
    pub(super) channel: Url,
    pub(super) http: HttpSettings,
}

impl Settings {
    pub(super) fn of_this_user(netrc: &Netrc) -> Result<Self> {
        let mut keys = Mapping::new();
        for file in files() {
            keys.extend(read(&file)?);
        }
        for key in ["channel_alias", "ssl_verify"] {
            let set = ["MAMBA", "CONDA"].iter().find_map(|tool| variable(&format!("{tool}_{}", key.to_uppercase())));
            keys.extend(set.map(|value| (key.into(), value.into())));
        }
        let mut settings = Self::from_keys(&Value::Mapping(keys))?;
        if let Some(login) = netrc.login(&settings.channel).filter(|_| settings.channel.username().is_empty()) {
            settings.channel = login.put_in(&settings.channel);
        }
        Ok(settings)
    }

    fn from_keys(keys: &Value) -> Result<Self> {
        let channel = Url::parse(&format!("{}/", channel_address(keys).trim_end_matches('/')));
        let channel = channel.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::other("your conda settings give no HTTP or HTTPS address for conda-forge")
                .help("check `channel_alias`, `custom_channels` and `mirrored_channels` in your .condarc")
        })?;
        let proxies = &keys["proxy_servers"];
        let host = format!("{}://{}", channel.scheme(), channel.host_str().unwrap_or_default());
        let proxy = [host.as_str(), channel.scheme()].into_iter().find_map(|key| string(&proxies[key]));
        let mut http = HttpSettings { proxy, ..HttpSettings::default() };
        let verify = string(&keys["ssl_verify"]).or_else(|| keys["ssl_verify"].as_bool().map(|on| on.to_string()));
        match verify.as_deref().unwrap_or("true").to_lowercase().as_str() {
            "false" | "no" | "off" | "0" | "<false>" => http.insecure = true,
            "true" | "yes" | "on" | "1" | "truststore" | "<system>" | "" => {
                let named = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].into_iter().find_map(variable);
                http.ca_pem = named.and_then(|file| read_pem(Path::new(&file)).ok()).unwrap_or_default();
            }
            _ => http.ca_pem = read_pem(&expand_home(&verify.unwrap_or_default()))?,
        }
        for file in ["client_ssl_cert", "client_ssl_cert_key"].into_iter().filter_map(|key| string(&keys[key])) {
            http.identity_pem.extend(read_pem(&expand_home(&file))?);
        }
        Ok(Self { channel, http })
    }
}

fn channel_address(keys: &Value) -> String {
    let below = |base: String| format!("{}/{CHANNEL}", base.trim_end_matches('/'));
    let listed = || {
        let mut channels = keys["channels"].as_sequence()?.iter().filter_map(string);
        channels.find(|channel| channel.contains("://") && channel.trim_end_matches('/').ends_with(CHANNEL))
    };
    string(&keys["mirrored_channels"][CHANNEL][0])
        .or_else(|| string(&keys["custom_multichannels"][CHANNEL][0]))
        .or_else(|| string(&keys["custom_channels"][CHANNEL]).map(below))
        .or_else(listed)
        .or_else(|| string(&keys["channel_alias"]).map(below))
        .unwrap_or_else(|| below(ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias.into()))
}

/// In conda's order: a later file overrides an earlier one.
fn files() -> Vec<PathBuf> {
    let named = |name: &str| variable(name).map(PathBuf::from);
    let folders = [
        Some("/etc/conda".into()),
        Some("/var/lib/conda".into()),
        named("CONDA_ROOT").or_else(|| named("MAMBA_ROOT_PREFIX")),
        named("XDG_CONFIG_HOME").map(|config| config.join("conda")),
        Some(expand_home("~/.config/conda")),
        Some(expand_home("~/.conda")),
    ];
    let mut files: Vec<PathBuf> = folders.into_iter().flatten().flat_map(|folder| files_in(&folder)).collect();
    files.extend(["~/.condarc", "~/.mambarc"].map(expand_home));
    files.extend(named("CONDA_PREFIX").iter().flat_map(|prefix| files_in(prefix)));
    files.extend(["CONDARC", "MAMBARC"].into_iter().filter_map(named));
    files.retain(|file| file.is_file());
    files
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let listing = folder.join("condarc.d").read_dir().into_iter().flatten().flatten();
    let is_yaml = |file: &PathBuf| file.extension().is_some_and(|ending| ending == "yml" || ending == "yaml");
    let mut parts: Vec<PathBuf> = listing.map(|entry| entry.path()).filter(is_yaml).collect();
    parts.sort();
    [folder.join(".condarc"), folder.join("condarc")].into_iter().chain(parts).collect()
}

fn read(file: &Path) -> Result<Mapping> {
    serde_yaml::from_str::<Option<Mapping>>(&read_text(file)?).map(Option::unwrap_or_default).map_err(|cause| {
        // The parser's own message may quote a credential.
        let line = cause.location().map_or(1, |location| location.line());
        Error::malformed("your conda settings are not valid YAML")
            .in_file(file)
            .with("at", format!("line {line}"))
            .help("correct them")
    })
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(|text| expand_variables(text, variable))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(yaml: &str) -> Result<Settings> {
        Settings::from_keys(&serde_yaml::from_str(yaml).unwrap())
    }

    #[test]
    fn each_way_to_name_a_mirror_leads_to_it() {
        for yaml in [
            "channel_alias: https://m.test/c/",
            "{channel_alias: 'https://other.test', custom_channels: {conda-forge: 'https://m.test/c'}}",
            "mirrored_channels: {conda-forge: ['https://m.test/c/conda-forge', 'https://other.test']}",
            "channels: [defaults, 'https://m.test/c/conda-forge/']",
        ] {
            assert_eq!(settings(yaml).unwrap().channel.as_str(), "https://m.test/c/conda-forge/", "{yaml}");
        }
    }

    #[test]
    fn proxies_and_certificate_settings_apply() {
        let http = settings("{proxy_servers: {https: 'http://p.test:8'}, ssl_verify: false}").unwrap().http;
        assert_eq!((http.proxy.as_deref(), http.insecure), (Some("http://p.test:8"), true));
        assert!(settings("ssl_verify: /no/such.pem").is_err_and(|error| error.message().contains("/no/such.pem")));
    }
}
