//! From the releases that uv chose to one pinned file for each.

use sealcask_manifests::{Error, LockedPackage, Origin, Result};

use super::cut_offs::CutOffs;
use super::file_name::FileName;
use super::index::{Indexes, Offer};
use super::requirement::Release;
use super::target::Target;
use super::uv::{Answer, Question, Uv};
use crate::parallel;

pub(super) struct Chooser<'a> {
    pub(super) indexes: &'a Indexes<'a>,
    pub(super) target: &'a Target,
    pub(super) cut_offs: &'a CutOffs,
    pub(super) uv: Uv<'a>,
}

/// Which kind of file is wanted of a release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Wheel,
    Source,
}

impl Chooser<'_> {
    /// Every package of the answer that comes from an index. A file that `previous` pins is kept if it still fits.
    pub(super) fn pin_all(
        &self,
        answer: &Answer,
        question: &Question,
        previous: &[LockedPackage],
    ) -> Result<Vec<LockedPackage>> {
        parallel::each(&answer.published(question), |release| {
            let kind =
                if question.from_source.contains_key(&release.name) { FileKind::Source } else { FileKind::Wheel };
            let package = self.pin(release, kind, previous)?;
            Ok(LockedPackage { dependencies: answer.dependencies(&release.name), ..package })
        })
    }

    pub(super) fn pin(&self, release: &Release, kind: FileKind, previous: &[LockedPackage]) -> Result<LockedPackage> {
        let mut package = release.to_package()?;
        let suits = |file: &FileName| {
            file.release == *release
                && if kind == FileKind::Wheel { file.rank(self.target).is_some() } else { !file.is_wheel() }
        };
        let still_suits = |earlier: &&LockedPackage| {
            let file = earlier.file.as_deref().and_then(|file| FileName::parse(file, &release.name));
            earlier.origin == Origin::Registry && earlier.purl == package.purl && file.is_some_and(|file| suits(&file))
        };
        if let Some(earlier) = previous.iter().find(still_suits) {
            return Ok(LockedPackage { file: earlier.file.clone(), hash: earlier.hash, size: earlier.size, ..package });
        }

        let offers = self.indexes.offers(&release.name, |offer| suits(&offer.name) && !self.cut_offs.exclude(offer))?;
        let preference = |offer: &&Offer| {
            (
                !offer.is_yanked(),
                offer.name.rank(self.target),
                offer.name.text.ends_with(".tar.gz"),
                offer.name.text.clone(),
            )
        };
        let best = offers.iter().max_by_key(preference).ok_or_else(|| {
            Error::other(format!("no index lists a file of {} that fits the bundle", package.purl.label()))
                .help("rule that release out with `constraints` in the spec")
        })?;
        if best.is_yanked() {
            self.indexes.sources.progress.warning(&format!("{} has been yanked by its authors", package.purl.label()));
        }
        self.indexes.pin(best, &mut package)?;
        Ok(package)
    }
}
