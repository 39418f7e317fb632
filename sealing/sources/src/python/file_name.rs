//! What the name of a wheel or a source archive says.

use pep508_rs::PackageName;

use super::requirement::Release;
use super::target::{Fit, Target};

const SOURCE_ENDINGS: [&str; 5] = [".tar.gz", ".zip", ".tgz", ".tar.xz", ".tar.bz2"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FileName {
    pub(super) text: String,
    pub(super) release: Release,
}

impl FileName {
    /// `None` unless `text` names a wheel or a source archive of the package `name`.
    pub(super) fn parse(text: &str, name: &PackageName) -> Option<Self> {
        let (package, version) = match text.strip_suffix(".whl") {
            Some(stem) => match stem.split('-').collect::<Vec<_>>()[..] {
                [package, version, _, _, _] | [package, version, _, _, _, _] => (package, version),
                _ => return None,
            },
            // Older source archives leave the dashes in a name, and even in a version.
            None => {
                let stem = SOURCE_ENDINGS.iter().find_map(|ending| text.strip_suffix(ending))?;
                (stem.get(..name.as_ref().len())?, stem.get(name.as_ref().len()..)?.strip_prefix('-')?)
            }
        };
        let release = Release { name: package.parse().ok()?, version: version.parse().ok()? };
        (release.name == *name && !text.contains('/')).then(|| Self { text: text.to_owned(), release })
    }

    pub(super) fn is_wheel(&self) -> bool {
        is_wheel(&self.text)
    }

    /// The wheel's fit and then its build number, by which wheels of one release are ranked.
    pub(super) fn rank(&self, target: &Target) -> Option<(Fit, u64)> {
        let parts: Vec<&str> = self.text.strip_suffix(".whl")?.split('-').collect();
        let [_, _, build @ .., pythons, abis, platforms] = parts.as_slice() else { return None };
        let digits = build.first().and_then(|build| build.split(|character: char| !character.is_ascii_digit()).next());
        Some((target.fit(pythons, abis, platforms)?, digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)))
    }
}

pub(super) fn is_wheel(file_name: &str) -> bool {
    file_name.ends_with(".whl")
}

pub(super) fn is_distribution(file_name: &str) -> bool {
    is_wheel(file_name) || SOURCE_ENDINGS.iter().any(|ending| file_name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_one_package_however_it_is_spelt() {
        let version = |text| Some(FileName::parse(text, &"a-b".parse().unwrap())?.release.version.to_string());
        assert_eq!(version("A_b-1.0+x-2-py3-none-any.whl").as_deref(), Some("1.0+x"));
        assert_eq!(version("a-b-1.0-rc1.tar.gz").as_deref(), Some("1.0rc1"));
        for other in ["a-b-c-1.0.tar.gz", "a_c-1-py3-none-any.whl", "a_b-1.exe", "a_b-1-x/y-none-any.whl", "aéé.zip"]
        {
            assert_eq!(version(other), None, "{other}");
        }
    }
}
