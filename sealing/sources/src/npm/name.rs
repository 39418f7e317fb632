//! Package names, and what people write after them.

use nodejs_semver::{Range, Version};
use sealcask_manifests::{Error, Purl, Result};

use crate::address::without_logins;

pub(super) const ECOSYSTEM: &str = "npm";

/// A name with a version, a range or a tag.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Requirement {
    pub(super) name: String,
    /// Empty for any.
    pub(super) wanted: String,
}

impl Requirement {
    /// Reads `name`, `name@wanted` and, as constraints are often written, `name<2`.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let ends_name = |(index, character): &(usize, char)| *index > 0 && "@<>=^~ ".contains(*character);
        let (name, rest) = text.split_at(text.char_indices().find(ends_name).map_or(text.len(), |(index, _)| index));
        let wanted = rest.trim().trim_start_matches('@').trim_start_matches('=').replace(',', " ");
        if is_name(name) && !wanted.contains([':', '/', '\\']) && !wanted.starts_with('.') {
            return Ok(Self { name: name.to_owned(), wanted });
        }
        Err(Error::malformed(format!("`{}` is not a package of an npm registry", without_logins(text)))
            .help("write a name and, if you like, a version, range or tag, as in `@scope/name@1.2.3`")
            .help("for a repository write `git:URL`, and for a tarball `archive:URL`"))
    }
}

/// Whether `name` is safe as a folder and in an address. Old packages have capitals.
pub(super) fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.!~*'()".contains(&byte))
    };
    match name.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(name) && !name.starts_with('-') && name != "node_modules",
    }
}

/// Refuses a name or version that could change the meaning of an address.
pub(super) fn check_fetchable(purl: &Purl) -> Result<()> {
    let is_version = purl.version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-+".contains(&byte));
    if purl.ecosystem == ECOSYSTEM && is_name(&purl.name) && is_version && Version::parse(&purl.version).is_ok() {
        return Ok(());
    }
    Err(Error::malformed(format!("`{}` is not the name and version of an npm package", purl.label()))
        .help("correct it where it is written, or run `sealcask lock --update`"))
}

pub(super) fn unscoped(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// `None` if either is not what it should be, as for a tag.
pub(super) fn satisfies(version: &str, range: &str) -> Option<bool> {
    Some(Range::parse(range).ok()?.satisfies(&Version::parse(version).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_is_a_name_and_what_follows() {
        for (text, name, wanted) in [
            ("a", "a", ""),
            ("@s/a@1.2.3", "@s/a", "1.2.3"),
            ("a@next", "a", "next"),
            ("a>=1,<2", "a", ">=1 <2"),
            ("a==1.0.0", "a", "1.0.0"),
        ] {
            assert_eq!(Requirement::parse(text).unwrap(), Requirement { name: name.into(), wanted: wanted.into() });
        }
    }

    #[test]
    fn what_is_not_in_a_registry_is_refused_without_its_password() {
        for text in ["me/repo", "a@github:me/repo", "../a", "@s", "--force", "é", "git+https://me:hunter2@a.test/r"] {
            assert!(!Requirement::parse(text).unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }
}
