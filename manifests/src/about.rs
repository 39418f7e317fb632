//! What a server says of itself, and asks of its user. It is signed, and grants nothing.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, VariableName, is_default};

/// Stands for the user's answer in a need's `args` and `env`.
pub const VALUE: &str = "{value}";
const MAX_NEEDS: usize = 256;
const MAX_TEXT_BYTES: usize = 2048;
/// The MCP Registry's own limit.
const MAX_REGISTRY_NAME_BYTES: usize = 200;
/// A client, or a launch, would put one of the user's variables, files or secrets in their place.
const PLACEHOLDERS: [&str; 4] = ["$", "{env:", "{file:", "keyring:"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct About {
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Its name in the official MCP Registry.
    #[serde(skip_serializing_if = "is_default")]
    pub registry_name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Vec<Need>,
}

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NeedKind {
    #[display("a folder to read")]
    Read,
    #[display("a folder to read and write")]
    Write,
    #[display("a secret")]
    Secret,
    #[display("a setting")]
    Setting,
}

#[derive(Display, Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[display("{name}, {kind}{}: {description}", if *optional { " (optional)" } else { "" })]
#[serde(deny_unknown_fields)]
pub struct Need {
    pub kind: NeedKind,
    pub name: VariableName,
    pub description: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub multiple: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<VariableName, String>,
}

impl About {
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    pub fn is_registry_name(text: &str) -> bool {
        let is_made_of = |part: &str, more: &[u8]| {
            !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || more.contains(&byte))
        };
        text.len() <= MAX_REGISTRY_NAME_BYTES
            && text.split_once('/').is_some_and(|(owner, name)| is_made_of(owner, b".-") && is_made_of(name, b"._-"))
    }

    /// Someone else's description, on one line and within the limit. `None` if it is empty.
    pub fn sentence(text: &str) -> Option<String> {
        let line = Vec::from_iter(text.split_whitespace()).join(" ");
        Some(line[..line.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()).filter(|line| !line.is_empty())
    }

    pub fn check(&self) -> Result<()> {
        if let Some(name) = self.registry_name.as_ref().filter(|name| !Self::is_registry_name(name)) {
            return Err(Error::malformed(format!("`{name:.200}` is not a name for the MCP Registry"))
                .help("write it as in `registry_name = \"io.github.OWNER/NAME\"`"));
        }
        if self.needs.len() > MAX_NEEDS {
            return Err(Error::malformed(format!("it is past the limit of {MAX_NEEDS} needs")));
        }
        let mut names = BTreeSet::new();
        if let Some(Need { name, .. }) = self.needs.iter().find(|need| !names.insert(&need.name)) {
            return Err(Error::malformed(format!("two needs are named `{name}`")).help("rename one"));
        }
        self.description.iter().try_for_each(|text| check_sentence(text))?;
        self.needs.iter().try_for_each(|need| need.check().map_err(|error| error.with("need", &need.name)))
    }
}

impl Need {
    pub fn is_folder(&self) -> bool {
        matches!(self.kind, NeedKind::Read | NeedKind::Write)
    }

    /// A need that names no place for its answer has it in the variable of its own name.
    pub fn variables(&self) -> BTreeMap<VariableName, String> {
        if self.args.is_empty() && self.env.is_empty() {
            [(self.name.clone(), VALUE.to_owned())].into()
        } else {
            self.env.clone()
        }
    }

    /// A word that holds the answer comes once for each of `values`, and is marked.
    pub fn arguments(&self, values: &[String]) -> Vec<(String, bool)> {
        let fill = |word: &String| match word.contains(VALUE) {
            true => Vec::from_iter(values.iter().map(|value| (word.replace(VALUE, value), true))),
            false => vec![(word.clone(), false)],
        };
        self.args.iter().flat_map(fill).collect()
    }

    pub fn is_safe_in_a_config(text: &str) -> bool {
        text.len() <= MAX_TEXT_BYTES && !text.contains('\0') && !PLACEHOLDERS.iter().any(|it| text.contains(it))
    }

    /// Two harmless texts can make a placeholder between them.
    pub fn is_safe_with(&self, value: &str) -> bool {
        self.args
            .iter()
            .chain(self.variables().values())
            .all(|text| Self::is_safe_in_a_config(&text.replace(VALUE, value)))
    }

    fn check(&self) -> Result<()> {
        check_sentence(&self.description)?;
        let places = || self.args.iter().chain(self.env.values());
        let (problem, advice) = if self.default.is_some() && self.kind != NeedKind::Setting {
            ("only a setting can have a `default`", "take it out: the user alone chooses a folder or a secret")
        } else if places().next().is_some() && !places().any(|text| text.contains(VALUE)) {
            ("its `args` and `env` have no place for the answer", "write `{value}` where it goes")
        } else if self.multiple && !self.variables().is_empty() {
            ("a variable cannot hold `multiple` answers", "pass them in `args`")
        } else if !places().all(|text| Self::is_safe_in_a_config(text))
            || self.default.as_ref().is_some_and(|it| !self.is_safe_with(it))
        {
            (
                "its `args`, `env` or `default` holds what a client would expand, or is too long",
                "use no `$`, `{env:`, `{file:` or `keyring:`, and at most 2048 bytes",
            )
        } else {
            return Ok(());
        };
        Err(Error::malformed(problem).help(advice))
    }
}

fn check_sentence(text: &str) -> Result<()> {
    if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
        return Err(Error::malformed(format!("a `description` is empty, or past the limit of {MAX_TEXT_BYTES} bytes"))
            .help("write one sentence"));
    }
    Ok(())
}
