//! Reading what uv says.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::PackageName;
use sealcask_manifests::{Error, Purl, Result};

use super::question::Question;
use crate::as_of::AsOf;
use crate::python::requirement::{self, Release};

pub(super) const LACKS_DATE: &str = "missing an upload date";

/// The chosen releases, each with the names of the packages that need it.
#[derive(Debug, Default)]
pub(in crate::python) struct Answer(BTreeMap<Release, BTreeSet<String>>);

impl Answer {
    /// Of lines such as `name==1.0  # via a, b`. A local package has an address in place of its version.
    pub(super) fn parse(output: &str, question: &Question) -> Result<Self> {
        let mut answer = Self::default();
        for line in output.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (pin, via) = line.split_once("# via").unwrap_or((line, ""));
            let release = match (pin.split_once(" @ "), pin.split_once("==")) {
                (Some((name, _)), _) => {
                    let mut local = question.local.iter().map(|metadata| &metadata.release);
                    local
                        .find(|release| release.name.as_ref() == name)
                        .ok_or_else(|| requirement::from_elsewhere(name))?
                        .clone()
                }
                (None, Some((name, version))) => {
                    Release { name: requirement::package_name(name)?, version: requirement::version(version)? }
                }
                (None, None) => return Err(Error::other("uv's answer cannot be read").with("line", line)),
            };
            answer.0.insert(release, via.split(',').map(|name| name.trim().to_owned()).collect());
        }
        Ok(answer)
    }

    pub(in crate::python) fn releases(&self) -> impl Iterator<Item = &Release> {
        self.0.keys()
    }

    /// Those that come from an index.
    pub(in crate::python) fn published(&self, question: &Question) -> Vec<&Release> {
        self.releases().filter(|release| question.local.iter().all(|local| local.release != **release)).collect()
    }

    pub(in crate::python) fn find(&self, name: &PackageName) -> Option<&Release> {
        self.releases().find(|release| release.name == *name)
    }

    pub(in crate::python) fn dependencies(&self, of: &PackageName) -> BTreeSet<Purl> {
        let needed =
            self.0.iter().filter(|(release, needed_by)| release.name != *of && needed_by.contains(of.as_ref()));
        needed.map(|(release, _)| release.purl()).collect()
    }
}

/// uv's own explanation, with our remedies in place of its flags.
pub(super) fn explain(stderr: &str, as_of: AsOf) -> Error {
    let unbuilt: BTreeSet<&str> =
        stderr.split("Wheels are required for `").skip(1).filter_map(|rest| rest.split('`').next()).collect();
    let mut error = match unbuilt.first() {
        Some(name) => {
            Error::other(format!("`{name}` has no wheel for the bundle's Python and platform")).help(format!(
                "to build it from source, in the jail, add this line to the spec:\nbuild_scripts = {:?}",
                Vec::from_iter(&unbuilt)
            ))
        }
        None => Error::other("the server's Python packages cannot be resolved"),
    };
    let too_new = as_of.advice();
    let remedies = [
        (
            LACKS_DATE,
            "the index gives no dates, so no release is known to be old enough: set `exclude-newer = false` on that \
             [[index]] in uv.toml",
        ),
        ("filtered by `exclude-newer", too_new.as_str()),
        ("Python>", "choose a Python that it supports, as in `runtime = \"python@3.13\"`"),
        ("Python ABI tag", "choose a Python that it has wheels for, as in `runtime = \"python@3.11\"`"),
        ("not found in the package registry", "check the package's name, and the index in uv.toml or UV_DEFAULT_INDEX"),
        ("authentication", "check the index's login: UV_INDEX_NAME_USERNAME and _PASSWORD, or ~/.netrc"),
        ("Failed to fetch", "check the network, the proxy variables and SSL_CERT_FILE"),
    ];
    let fitting: Vec<_> = remedies.iter().filter(|(sign, _)| stderr.contains(sign)).collect();
    if fitting.is_empty() && unbuilt.is_empty() {
        error = error.help("check the version in `source`, and `constraints`");
    }
    fitting.into_iter().fold(error.with("uv", shortened(stderr)), |error, (_, remedy)| error.help(remedy))
}

/// uv warns once for each file that has no date, and can list every version that it tried.
fn shortened(stderr: &str) -> String {
    const KEPT_LINES: usize = 30;
    let lines: Vec<&str> =
        stderr.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("warning:")).collect();
    lines[lines.len().saturating_sub(KEPT_LINES)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_come_from_the_annotations() {
        let answer = Answer::parse(
            "a==1  # via spec (x.toml)\nb==2.0  # via a, b, -c c.txt\nc==3  # via b\n",
            &Question::default(),
        );
        let labels = |name: &str| {
            let dependencies = answer.as_ref().unwrap().dependencies(&name.parse().unwrap());
            dependencies.iter().map(Purl::label).collect::<Vec<_>>()
        };
        assert_eq!((labels("a"), labels("b")), (vec!["pypi:b@2.0".to_owned()], vec!["pypi:c@3".to_owned()]));
    }
}
