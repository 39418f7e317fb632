//! Reading a `server.json`, of any revision of the MCP Registry's schema.

use std::collections::BTreeMap;

use sealcask_manifests::about::VALUE;
use sealcask_manifests::{About, Error, Name, Need, NeedKind, Result, Source, Spec, json, text};
use serde::Deserialize;
use serde_json::Value;

use crate::draft;

/// The kinds of package that can be used, the best first.
const KINDS: [&str; 4] = ["npm", "pypi", "mcpb", "oci"];

const MAX_INPUTS: usize = 256;

pub struct ServerJson {
    name: String,
    description: Option<String>,
    package: Package,
}

pub enum Listed {
    Source(Source),
    /// With its `oci://`.
    Image(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    #[serde(alias = "registry_type", alias = "registry_name")]
    registry_type: String,
    #[serde(alias = "name")]
    identifier: String,
    version: Option<String>,
    #[serde(alias = "file_sha256")]
    file_sha256: Option<String>,
    transport: Value,
    #[serde(alias = "runtime_arguments")]
    runtime_arguments: Option<Vec<Input>>,
    #[serde(alias = "package_arguments")]
    package_arguments: Option<Vec<Input>>,
    #[serde(alias = "environment_variables")]
    environment_variables: Option<Vec<Input>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Input {
    r#type: String,
    name: Option<String>,
    description: Option<String>,
    format: String,
    value: Option<String>,
    default: Option<String>,
    #[serde(alias = "value_hint")]
    value_hint: Option<String>,
    #[serde(alias = "is_required")]
    is_required: bool,
    #[serde(alias = "is_secret")]
    is_secret: bool,
    #[serde(alias = "is_repeated")]
    is_repeated: bool,
    variables: BTreeMap<String, Input>,
}

impl ServerJson {
    pub const MAX_BYTES: u64 = 4 << 20;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let document: Value = json::parse(text::decode(bytes)?.text.as_bytes(), "the server.json")?;
        // The registry's API wraps it.
        let server = document.get("server").filter(|inner| inner.get("name").is_some()).unwrap_or(&document);
        let malformed =
            |cause: String| Error::malformed("this is not a server.json of the MCP Registry").with("cause", cause);
        let name = server["name"].as_str().ok_or_else(|| malformed("it has no `name`".to_owned()))?.to_owned();
        let packages =
            Option::<Vec<Package>>::deserialize(&server["packages"]).map_err(|it| malformed(it.to_string()))?;
        let rank = |package: Package| {
            let is_stdio = package.transport["type"].as_str().is_none_or(|kind| kind == "stdio");
            Some((KINDS.iter().position(|kind| is_stdio && *kind == package.registry_type)?, package))
        };
        let (_, package) =
            packages.into_iter().flatten().filter_map(rank).min_by_key(|(rank, _)| *rank).ok_or_else(|| {
                Error::malformed(format!("`{name:.200}` lists no package that can be sealed"))
                    .help("it takes one for npm, PyPI, MCPB or OCI that speaks stdio; a remote server needs no sealing")
            })?;
        let count = |inputs: &Option<Vec<Input>>| inputs.as_ref().map_or(0, Vec::len);
        if count(&package.package_arguments) + count(&package.environment_variables) > MAX_INPUTS {
            return Err(Error::malformed(format!("it is past the limit of {MAX_INPUTS} arguments and variables")));
        }
        Ok(Self { name, description: server["description"].as_str().and_then(About::sentence), package })
    }

    pub fn name(&self) -> Option<Name> {
        Name::derived_from(self.name.rsplit('/').next()?)
            .filter(|name| !["mcp", "server", "mcp-server"].contains(&name.as_str()))
    }

    /// The listing is a stranger's, so it cannot name a file of this machine's, or smuggle in another kind of source.
    pub fn listed(&self) -> Result<Listed> {
        let Package { registry_type, identifier, version, .. } = &self.package;
        let version = version.as_deref().filter(|version| !version.is_empty() && *version != "latest");
        let at = |sign: &str| {
            format!("{identifier}{}", version.map(|version| format!("{sign}{version}")).unwrap_or_default())
        };
        let is_plain = |text: &str| {
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@/._-+![]".contains(&byte))
        };
        let is_package = is_plain(identifier) && version.is_none_or(is_plain);
        Ok(Listed::Source(match registry_type.as_str() {
            "npm" if is_package => Source::Npm(at("@")),
            "pypi" if is_package && !identifier.contains(['@', '/']) => Source::Pypi(at("==")),
            "mcpb" if identifier.starts_with("https://") => Source::Mcpb(identifier.clone()),
            "oci" => {
                let is_tagged = identifier.rsplit('/').next().is_some_and(|last| last.contains(':'));
                return Ok(Listed::Image(format!("oci://{}", if is_tagged { identifier.clone() } else { at(":") })));
            }
            _ => {
                return Err(Error::malformed(format!(
                    "`{identifier:.200}` and its version name no {registry_type} package"
                )));
            }
        }))
    }

    /// Gives what of the listing was not followed.
    pub fn apply(&self, spec: &mut Spec) -> Result<Option<String>> {
        let package = &self.package;
        spec.description = self.description.clone().or(spec.description.take());
        spec.registry_name = Some(self.name.clone()).filter(|name| About::is_registry_name(name));
        if matches!(spec.source, Source::Mcpb(_)) {
            // Its own manifest says the rest.
            spec.sha256 = package.file_sha256.as_deref().map(str::parse).transpose()?;
            return Ok(None);
        }
        if package.package_arguments.as_ref().is_some_and(|listed| !listed.is_empty()) {
            (spec.args, spec.check.args) = Default::default();
        }
        for (number, input) in (1..).zip(package.package_arguments.iter().flatten()) {
            let flag = input.name.as_ref().filter(|_| input.r#type == "named");
            let flag = flag.map(|name| if name.starts_with('-') { name.clone() } else { format!("--{name}") });
            let is_switch =
                input.format == "boolean" && input.is_required && input.value.is_none() && input.default.is_none();
            let name = flag.clone().or(input.value_hint.clone()).unwrap_or(format!("argument-{number}"));
            let (text, need) = if is_switch && flag.is_some() { (String::new(), None) } else { input.split(&name)? };
            let words = match flag {
                Some(flag) if is_switch => vec![flag],
                Some(flag) if input.is_repeated && need.is_some() => vec![format!("{flag}={text}")],
                flag => flag.into_iter().chain([text]).collect(),
            };
            // To most programs, `--flag false` is the flag.
            let is_off = |default: &String| input.format == "boolean" && !input.is_required && default == "false";
            let need = need.map(|need| Need {
                multiple: input.is_repeated,
                default: need.default.filter(|it| !is_off(it)),
                ..need
            });
            draft::add_arguments(spec, words, need.map(|need| draft::apart(spec, need)).transpose()?)?;
        }
        for input in package.environment_variables.iter().flatten() {
            let name = input.name.as_deref().unwrap_or_default();
            let (text, need) = input.split(name)?;
            draft::add_variable(spec, name, text, need.map(|need| draft::apart(spec, need)).transpose()?)?;
        }
        let for_launcher =
            package.runtime_arguments.iter().flatten().flat_map(|input| input.name.iter().chain(&input.value));
        let passed_over = Vec::from_iter(
            for_launcher.filter(|word| !["-y", "--yes", &package.identifier].contains(&word.as_str())).cloned(),
        );
        Ok((!passed_over.is_empty())
            .then(|| format!("its arguments for npx or uvx are not used: {}", passed_over.join(" "))))
    }
}

impl Input {
    /// Its text, and the need whose answer goes into that.
    fn split(&self, name: &str) -> Result<(String, Option<Need>)> {
        let Some(value) = &self.value else { return Ok((VALUE.to_owned(), Some(self.as_need(name, self)?))) };
        let (mut text, mut need) = (value.clone(), None);
        for (key, input) in self.variables.iter().filter(|(key, _)| value.contains(&format!("{{{key}}}"))) {
            text = text.replace(&format!("{{{key}}}"), input.value.as_deref().unwrap_or(VALUE));
            if input.value.is_none() && need.replace(input.as_need(key, self)?).is_some() {
                return Err(draft::two_answers(value));
            }
        }
        Ok((text, need))
    }

    fn as_need(&self, name: &str, outer: &Self) -> Result<Need> {
        let kind = match self.format.as_str() {
            _ if self.is_secret || outer.is_secret => NeedKind::Secret,
            "filepath" => NeedKind::Read,
            _ => NeedKind::Setting,
        };
        let need = draft::need(
            kind,
            name,
            self.description.as_deref().or(outer.description.as_deref()),
            self.default.clone(),
        )?;
        Ok(Need { optional: !self.is_required && !outer.is_required, ..need })
    }
}
