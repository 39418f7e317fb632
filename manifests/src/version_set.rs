//! The versions that a range stands for, in its ecosystem's grammar.

use version_ranges::Ranges;

#[derive(Clone, Debug)]
pub(crate) enum VersionSet {
    All,
    Exactly(String),
    Semver(nodejs_semver::Range),
    Pep440(pep440_rs::VersionSpecifiers),
    AnyOf(Vec<Self>),
    /// It is well-formed, and no version can satisfy it.
    Contradiction,
}

impl VersionSet {
    /// `text` is what follows the package's name.
    pub(crate) fn parse(ecosystem: &str, text: &str) -> Option<Self> {
        if text.is_empty() {
            return Some(Self::All);
        }
        let alternatives = text.strip_prefix('@').unwrap_or(text).split("||").flat_map(split_list);
        alternatives.map(|range| Self::parse_one(ecosystem, range.trim())).collect::<Option<_>>().map(Self::AnyOf)
    }

    /// Nothing slips past a revocation because its version, or the range, is odd.
    pub(crate) fn contains(&self, version: &str) -> bool {
        match self {
            Self::All | Self::Contradiction => true,
            Self::Exactly(exact) => version == exact,
            Self::Semver(range) => version.parse().ok().is_none_or(|it| range.satisfies_with_prerelease(&it, true)),
            // The library's own test of `<1.0a3` misses `1.0a2`.
            Self::Pep440(range) => {
                version.parse().ok().is_none_or(|it| range.contains(&it) || Ranges::from(range.clone()).contains(&it))
            }
            Self::AnyOf(sets) => sets.iter().any(|set| set.contains(version)),
        }
    }

    pub(crate) fn has_contradiction(&self) -> bool {
        match self {
            Self::AnyOf(sets) => sets.iter().any(Self::has_contradiction),
            set => matches!(set, Self::Contradiction),
        }
    }

    fn parse_one(ecosystem: &str, range: &str) -> Option<Self> {
        let is_bare = range.starts_with(|first: char| first.is_ascii_alphanumeric());
        match ecosystem {
            _ if range == "*" => Some(Self::All),
            _ if range.is_empty() => None,
            "npm" => Self::parse_semver(&range.replace(',', " ").replace("==", "=")),
            _ if is_bare && (ecosystem == "pypi" || range.ends_with(".*")) => Self::parse_pep440(&format!("=={range}")),
            _ if is_bare && !range.contains(['*', ',', ' ']) => Some(Self::Exactly(range.to_owned())),
            _ => Self::parse_pep440(range),
        }
    }

    /// npm drops the words of a range that it cannot read, which would quietly change what is revoked.
    fn parse_semver(range: &str) -> Option<Self> {
        let is_operator = |word: &str| word.chars().all(|character| "<>=^~-".contains(character));
        let words: Vec<&str> = range.split(' ').filter(|word| !is_operator(word)).collect();
        if words.is_empty() || words.iter().any(|word| nodejs_semver::Range::parse(word).is_err()) {
            return None;
        }
        let can_be_met = |range: &nodejs_semver::Range| {
            range.min_version().is_some_and(|it| range.satisfies_with_prerelease(&it, true))
        };
        let range = nodejs_semver::Range::parse(range).ok().filter(can_be_met);
        Some(range.map_or(Self::Contradiction, Self::Semver))
    }

    fn parse_pep440(range: &str) -> Option<Self> {
        let specifiers: pep440_rs::VersionSpecifiers = range.parse().ok()?;
        Some(if Ranges::from(specifiers.clone()).is_empty() { Self::Contradiction } else { Self::Pep440(specifiers) })
    }
}

/// Advisories list versions as `4.4.2, 4.4.3`. npm and pip would ask for a version that is both.
fn split_list(range: &str) -> Vec<&str> {
    let words: Vec<&str> = range.split([',', ' ']).filter(|word| !word.is_empty()).collect();
    let is_pick = |word: &&str| word.trim_start_matches(['=', '^', '~']).starts_with(char::is_alphanumeric);
    if words.len() > 1 && words.iter().all(is_pick) { words } else { vec![range] }
}
