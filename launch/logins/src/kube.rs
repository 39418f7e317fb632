//! One context of the kubeconfig files, with its cluster and its user.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sealcask_manifests::{Error, Result};
use serde_yaml::{Mapping, Value};

use crate::{LoginFile, User};

const IN_HOME: &str = ".kube/config";
const SECRETS: [&str; 3] = ["token", "password", "client-key-data"];
/// These name files, whose content can stand under the same key with `-data`.
const FILES: [&str; 3] = ["certificate-authority", "client-certificate", "client-key"];
const INDIRECT: [&str; 3] = ["exec", "auth-provider", "tokenFile"];

pub(crate) fn current_context(user: &User<'_>) -> Option<String> {
    let named = |(_, config): (PathBuf, Value)| {
        config["current-context"].as_str().filter(|it| !it.is_empty()).map(str::to_owned)
    };
    configs(user).ok()?.into_iter().find_map(named)
}

pub(crate) fn cut_out(user: &User<'_>, name: &str) -> Result<Option<LoginFile>> {
    let configs = configs(user)?;
    // Of several files, the first that has a name decides.
    let find = |kind: &str, name: &Value| {
        let is_it = |item: &&Value| item["name"] == *name;
        let in_file = |(path, config): &(PathBuf, Value)| {
            Some((path.clone(), config[format!("{kind}s")].as_sequence()?.iter().find(is_it)?.clone()))
        };
        let missing = || {
            Error::other(format!("the kubeconfig lacks that {kind}")).help("`kubectl config get-contexts` lists them")
        };
        configs.iter().find_map(in_file).ok_or_else(missing)
    };
    let Ok((_, context)) = find("context", &name.into()) else { return Ok(None) };
    let (mut config, mut secrets) = (Mapping::new(), Vec::new());
    config.extend(
        [("apiVersion", "v1"), ("kind", "Config"), ("current-context", name)].map(|(key, it)| (key.into(), it.into())),
    );
    for kind in ["cluster", "user"]
        .into_iter()
        .filter(|kind| context["context"][kind].as_str().is_some_and(|it| !it.is_empty()))
    {
        let (path, mut item) = find(kind, &context["context"][kind])?;
        if let Some(settings) = item.get_mut(kind).and_then(Value::as_mapping_mut) {
            if let Some(key) = INDIRECT.into_iter().find(|key| settings.get(key).is_some_and(|it| !it.is_null())) {
                return Err(Error::other(format!("its user has `{key}`, which needs more than the context itself"))
                    .in_file(&path)
                    .help("make a context with a token, as `kubectl create token` prints one"));
            }
            for key in FILES {
                let Some(Value::String(file)) = settings.remove(key) else { continue };
                let content = (user.read)(&path.with_file_name("").join(&file))?;
                let content = content.ok_or_else(|| Error::other(format!("its `{key}` is missing")).in_file(&path))?;
                settings.insert(format!("{key}-data").into(), STANDARD.encode(content).into());
            }
            secrets.extend(SECRETS.into_iter().filter_map(|key| settings.get(key)?.as_str()).map(str::to_owned));
        }
        config.insert(format!("{kind}s").into(), vec![item].into());
    }
    config.insert("contexts".into(), vec![context].into());
    let content =
        serde_yaml::to_string(&config).map_err(|_| Error::malformed("the context cannot be written as YAML"))?;
    Ok(Some(LoginFile { in_home: IN_HOME, content, secrets }))
}

fn configs(user: &User<'_>) -> Result<Vec<(PathBuf, Value)>> {
    let parse = |path: PathBuf| {
        // The parser's own words may quote a secret.
        let malformed = |cause: serde_yaml::Error| {
            Error::malformed("the kubeconfig is malformed")
                .with("line", cause.location().map_or(1, |at| at.line()))
                .in_file(&path)
        };
        serde_yaml::from_str(&user.text(&path)?).map_err(malformed).map(|config| (path.clone(), config))
    };
    std::env::split_paths(&user.path("KUBECONFIG", IN_HOME)).filter(|path| path.is_absolute()).map(parse).collect()
}
