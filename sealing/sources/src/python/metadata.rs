//! A distribution's `METADATA` and `entry_points.txt`.

use std::collections::BTreeMap;
use std::fmt::Write;

use sealcask_manifests::{Error, Result};

use super::requirement::{self, Release};

/// A longer `License` is the licence's whole text.
const MAX_LICENSE_BYTES: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Metadata {
    pub(super) release: Release,
    pub(super) requires_python: Option<String>,
    pub(super) requires: Vec<String>,
    pub(super) extras: Vec<String>,
    pub(super) license: Option<String>,
}

impl Metadata {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let headers = headers(&String::from_utf8_lossy(bytes));
        let all = |key: &str| headers.get(key).cloned().unwrap_or_default();
        let first = |key: &str| all(key).into_iter().next();
        let required = |key: &str| first(key).ok_or_else(|| Error::malformed(format!("its metadata has no `{key}`")));
        let classified = || {
            let classifier = all("classifier").into_iter().find(|classifier| classifier.starts_with("License ::"))?;
            classifier.rsplit(":: ").next().map(str::to_owned)
        };
        let is_name = |license: &String| (1..=MAX_LICENSE_BYTES).contains(&license.len()) && license != "UNKNOWN";
        Ok(Self {
            release: Release {
                name: requirement::package_name(&required("name")?)?,
                version: requirement::version(&required("version")?)?,
            },
            requires_python: first("requires-python"),
            requires: all("requires-dist"),
            extras: all("provides-extra"),
            license: first("license-expression").or_else(|| first("license").filter(is_name)).or_else(classified),
        })
    }

    pub(super) fn to_text(&self) -> String {
        let Release { name, version } = &self.release;
        let mut text = format!("Metadata-Version: 2.3\nName: {name}\nVersion: {version}\n");
        let fields = [
            ("Requires-Python", self.requires_python.as_slice()),
            ("License", self.license.as_slice()),
            ("Requires-Dist", &self.requires),
            ("Provides-Extra", &self.extras),
        ];
        for (key, value) in fields.into_iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value))) {
            writeln!(text, "{key}: {}", value.replace(['\r', '\n'], " ")).ok();
        }
        text
    }

    /// Fails unless this is the metadata of `expected`.
    pub(super) fn check_is(&self, expected: &Release) -> Result<()> {
        if self.release == *expected {
            return Ok(());
        }
        Err(Error::mismatch("the package is not the one that was asked for")
            .with("expected", expected.purl().label())
            .with("found", self.release.purl().label())
            .help("check the index or mirror that served it"))
    }
}

/// The headers of a message in e-mail format, unfolded, by lower-case name.
fn headers(text: &str) -> BTreeMap<String, Vec<String>> {
    let mut fields: Vec<(String, String)> = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().take_while(|line| !line.is_empty()) {
        match (fields.last_mut(), line.split_once(':')) {
            (Some((_, value)), _) if line.starts_with([' ', '\t']) => value.extend([" ", line.trim()]),
            (_, Some((key, value))) => fields.push((key.to_ascii_lowercase(), value.trim().to_owned())),
            _ => {}
        }
    }
    let mut headers: BTreeMap<String, Vec<String>> = BTreeMap::new();
    fields.into_iter().for_each(|(key, value)| headers.entry(key).or_default().push(value));
    headers
}

/// The commands in an `entry_points.txt`, each with the `module:function` that it calls.
pub(super) fn commands(entry_points: &str) -> BTreeMap<String, String> {
    let mut in_commands = false;
    let mut commands = BTreeMap::new();
    for line in entry_points.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if let Some(group) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            in_commands = matches!(group.trim(), "console_scripts" | "gui_scripts");
        } else if let Some((name, reference)) = line.split_once('=').filter(|_| in_commands) {
            let without_extras = reference.split('[').next().unwrap_or_default();
            commands.insert(name.trim().to_owned(), without_extras.split_whitespace().collect());
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_description_and_a_licence_text_are_not_read_as_fields() {
        let text = "Name: A_b\r\nVersion: 1.0\r\nLicense: Copyright, and a great many more words than any licence's name\r\n        \
                    Requires-Dist: folded-into-the-licence\r\nClassifier: License :: OSI Approved :: MIT License\r\n\
                    Requires-Dist: c>=1\r\n\r\nRequires-Dist: in-the-description\r\n";
        let metadata = Metadata::parse(text.as_bytes()).unwrap();
        assert_eq!(metadata.release.purl().label(), "pypi:a-b@1.0");
        assert_eq!(metadata.requires, ["c>=1"]);
        assert_eq!(metadata.license.as_deref(), Some("MIT License"));
        assert_eq!(Metadata::parse(metadata.to_text().as_bytes()).unwrap(), metadata);
    }

    #[test]
    fn only_script_groups_give_commands() {
        let found = commands("[console_scripts]\n# a = b\nrun = a.b : c.d [x]\n[plugins]\nother = e:f\n");
        assert_eq!(Vec::from_iter(found), [("run".to_owned(), "a.b:c.d".to_owned())]);
    }
}
