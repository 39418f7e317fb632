//! Finding a later version among a repository's tags.

use sealcask_manifests::Result;

use crate::{Reference, Repository};

impl Repository {
    /// The highest tag, if the reference's own is a version and there is a later one. Pre-releases do not count.
    pub fn later_version(&self) -> Result<Option<Reference>> {
        let Some(own) = self.reference.tag.as_deref().filter(|tag| numbers(release_of(tag)).is_some()) else {
            return Ok(None);
        };
        let mut tags = Vec::new();
        self.each_tag(|tag| tags.extend(numbers(tag).map(|_| tag.to_owned())))?;
        Ok(latest(own, tags).map(|tag| Reference { tag: Some(tag), digest: None, ..self.reference.clone() }))
    }
}

fn release_of(tag: &str) -> &str {
    tag.split('-').next().unwrap_or(tag)
}

fn numbers(tag: &str) -> Option<Vec<u64>> {
    tag.strip_prefix('v').unwrap_or(tag).split('.').map(|number| number.parse().ok()).collect()
}

/// `1` moves with every `1.x`, so only a `2` is later, and one who follows `1` is given `2` before `2.1`.
fn latest(own: &str, tags: Vec<String>) -> Option<String> {
    let (current, is_early) = (numbers(release_of(own))?, release_of(own) != own);
    let rank = |tag: String| {
        let all = numbers(&tag)?;
        let leading = all.get(..current.len())?.to_vec();
        // A date or a commit that happens to be all digits is no version of the same series.
        let is_alike = (all[0] >= 1000) == (current[0] >= 1000);
        let is_later = leading > current || (is_early && leading == current);
        (is_alike && is_later).then_some(((leading, all.len() == current.len(), all), tag))
    };
    tags.into_iter().filter_map(rank).max().map(|(_, tag)| tag)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_latest_tag_is_chosen_by_number_and_of_the_same_kind() {
        let tags = ["1", "1.9", "1.9.0", "v1.10.0", "2", "2.0.1", "2.1.0-rc1", "1234567", "latest"];
        let cases =
            [("1.9.0", Some("2.0.1")), ("1", Some("2")), ("2", None), ("2.0.1", None), ("2.0.1-rc2", Some("2.0.1"))];
        for (own, expected) in cases {
            assert_eq!(super::latest(own, tags.map(String::from).into()).as_deref(), expected, "{own}");
        }
        assert_eq!(super::latest("1.9.0", ["1.9.1", "v1.10.0"].map(String::from).into()).as_deref(), Some("v1.10.0"));
    }
}
