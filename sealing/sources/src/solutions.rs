//! Remembering which packages of a distribution were chosen, since its index is large.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use sealcask_manifests::{ErrorKind, LockedPackage, Result, Sha256, json};
use sealcask_places::{Access, Places, ensure_private_folder, read_bounded, write_atomically};
use serde::{Deserialize, Serialize};

use crate::Progress;

/// How long a solution stands before the distribution is asked again.
const FRESH_FOR: SignedDuration = SignedDuration::from_hours(24);
const MAX_SOLUTION_BYTES: u64 = 16 << 20;

/// A solution names hashes that nothing else vouches for, so it is kept with what is trusted, not in the cache.
pub(crate) struct Solutions(PathBuf);

impl Solutions {
    pub(crate) fn of(places: &Places) -> Self {
        Self(places.runtime_notes())
    }

    /// An old answer to `question` still serves where `read_index` fails, unless a hash or signature was wrong.
    pub(crate) fn get<T>(
        &self,
        question: &impl Serialize,
        progress: &dyn Progress,
        read_index: impl FnOnce() -> Result<T>,
        choose: impl FnOnce(T) -> Result<Vec<LockedPackage>>,
    ) -> Result<Vec<LockedPackage>> {
        let file = self.0.join(format!("{}.json", Sha256::of(&json::to_compact(question)?).hex()));
        let earlier = match Solution::read(&file) {
            Some(solution) if solution.is_fresh() => return Ok(solution.packages),
            stale => stale,
        };
        let index = match (read_index(), earlier) {
            (Err(error), Some(Solution { solved, packages, .. })) if error.kind() == ErrorKind::Other => {
                progress.warning(&format!("{}; using the packages chosen at {solved:.0}", error.message()));
                return Ok(packages);
            }
            (index, _) => index?,
        };
        let solution = Solution { format: Solution::FORMAT, solved: Timestamp::now(), packages: choose(index)? };
        // Failing to remember it costs only time.
        let _ = ensure_private_folder(&self.0)
            .and_then(|()| write_atomically(&file, &json::to_compact(&solution)?, Access::Private));
        Ok(solution.packages)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Solution {
    format: u32,
    solved: Timestamp,
    packages: Vec<LockedPackage>,
}

impl Solution {
    const FORMAT: u32 = 1;

    fn read(file: &Path) -> Option<Self> {
        let bytes = read_bounded(file, MAX_SOLUTION_BYTES).ok()?;
        json::parse_format(&bytes, "a solution", Self::FORMAT, |solution: &Self| solution.format).ok()
    }

    fn is_fresh(&self) -> bool {
        (SignedDuration::ZERO..FRESH_FOR).contains(&Timestamp::now().duration_since(self.solved))
    }
}
