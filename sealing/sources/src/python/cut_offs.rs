//! How new each package may be, by the spec and by uv's `exclude-newer` settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SpanRelativeTo, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use pep508_rs::PackageName;
use sealcask_manifests::{Error, Result, Span, Spec};
use toml::Value;
use url::Url;

use super::index::{Index, Offer, Settings};
use super::server_source::ServerSource;
use crate::as_of::{self, AsOf, UsersCutOff};

/// `None` stands for any age.
pub(super) struct CutOffs {
    pub(super) as_of: AsOf,
    pub(super) general: Option<Timestamp>,
    /// The spec's, which no setting of the user's can lift.
    pub(super) before: Option<Timestamp>,
    /// Whether nobody has asked for the general one.
    is_default: bool,
    indexes: BTreeMap<Url, Option<Timestamp>>,
    packages: Mutex<BTreeMap<PackageName, Option<Timestamp>>>,
}

pub(super) fn users_cut_off(spec: &Spec, folder: &Path, now: Timestamp) -> Result<Option<UsersCutOff>> {
    let settings = Settings::read(&ServerSource::open(spec, folder)?.settings_folders(folder))?;
    let time = settings.exclude_newer.map_or(Ok(None), |value| time_of(&value, now))?;
    Ok(time.map(|time| UsersCutOff { time, setting: "`exclude-newer` in your uv settings" }))
}

impl CutOffs {
    pub(super) fn new(spec: &Spec, as_of: AsOf, settings: &Settings) -> Result<Self> {
        let (now, before) = (as_of::now(), spec.before.map(|before| before.0));
        // With no age asked for there is no cut-off, so that an index need give no dates.
        let is_any_age = before.is_none() && spec.min_release_age == Some(Span::from_seconds(0));
        let by_spec = (!is_any_age).then_some(as_of.by_spec);
        let earlier = |one: Option<Timestamp>, other: Option<Timestamp>| one.into_iter().chain(other).min();
        let (mut indexes, mut packages) = (BTreeMap::new(), BTreeMap::new());
        for index in &settings.indexes {
            if let Some(value) = &index.exclude_newer {
                indexes.insert(index.url.clone(), time_of(value, now)?.and_then(|own| earlier(Some(own), by_spec)));
            }
        }
        for (name, value) in &settings.exclude_newer_package {
            packages.insert(super::requirement::package_name(name)?, earlier(time_of(value, now)?, before));
        }
        Ok(Self {
            as_of,
            general: earlier(by_spec, as_of.by_user.map(|users| users.time)),
            before,
            is_default: before.is_none() && spec.min_release_age.is_none() && as_of.by_user.is_none(),
            indexes,
            packages: Mutex::new(packages),
        })
    }

    /// An index's own, if it has one.
    pub(super) fn of_index(&self, index: &Index) -> Option<&Option<Timestamp>> {
        self.indexes.get(&index.url)
    }

    /// Those of single packages.
    pub(super) fn of_packages(&self) -> MutexGuard<'_, BTreeMap<PackageName, Option<Timestamp>>> {
        self.packages.lock()
    }

    /// A file with no date is left to uv, which refuses it wherever a cut-off applies.
    pub(super) fn exclude(&self, offer: &Offer) -> bool {
        let own = self.of_packages().get(&offer.name.release.name).or(self.of_index(&offer.index)).copied();
        offer.uploaded().zip(own.unwrap_or(self.general)).is_some_and(|(uploaded, cut_off)| uploaded >= cut_off)
    }

    /// Lifts the default cut-off from each package that has no dated file, and gives those for which that is new.
    pub(super) fn spare_undated(&self, files_by_package: &[Vec<Offer>]) -> BTreeSet<PackageName> {
        let mut packages = self.of_packages();
        let undated = files_by_package.iter().filter(|files| files.iter().all(|file| file.uploaded().is_none()));
        let spared: BTreeSet<PackageName> = (undated.filter_map(|files| files.first()))
            .filter(|file| self.is_default && file.index.url.scheme() != "file" && self.of_index(&file.index).is_none())
            .map(|file| file.name.release.name.clone())
            .filter(|name| !packages.contains_key(name))
            .collect();
        packages.extend(spared.iter().map(|name| (name.clone(), None)));
        spared
    }
}

/// As uv reads it: `false`, a time, the end of a local day, or a span in weeks at most.
fn time_of(value: &Value, now: Timestamp) -> Result<Option<Timestamp>> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let end_of_day =
        || Some(text.parse::<Date>().ok()?.tomorrow().ok()?.to_zoned_datetime(TimeZone::system()).ok()?.timestamp());
    let ago = || {
        let age = text.parse::<jiff::Span>().ok()?.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        now.checked_sub(age).ok()
    };
    match text.parse().ok().or_else(end_of_day).or_else(ago) {
        None if text != "false" => Err(Error::malformed("an `exclude-newer` in your uv settings cannot be read")
            .with("value", &text)
            .help("write a date, an RFC 3339 time, a span such as `7 days`, or `false`")),
        time => Ok(time),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exclude_newer_is_read_in_each_of_uvs_spellings() {
        let now: Timestamp = "2026-12-10T00:00:00Z".parse().unwrap();
        let read = |value: &str| time_of(&format!("a = {value}").parse::<toml::Table>().unwrap()["a"], now);
        for week in
            ["'7 days'", "'1 week'", "'P7D'", "'168 hours ago'", "'2026-12-03T00:00:00Z'", "2026-12-03T00:00:00Z"]
        {
            assert_eq!(read(week).unwrap().unwrap().to_string(), "2026-12-03T00:00:00Z", "{week}");
        }
        let end_of_day = read("'2026-12-02'").unwrap().unwrap().to_zoned_datetime(TimeZone::system());
        assert_eq!(end_of_day.datetime().to_string(), "2026-12-03T00:00:00");
        assert_eq!(read("false").unwrap(), None);
        assert!(["'1 month'", "true", "7", "'soon'"].into_iter().all(|unread| read(unread).is_err()));
    }
}
