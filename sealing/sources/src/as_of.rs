//! How new a release may be: the spec's cut-off, or the one in the user's own settings where that is earlier.

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use sealcask_manifests::{Error, Result, Span, Spec};

const DEFAULT_MIN_RELEASE_AGE: Span = Span::from_seconds(3 * 24 * 3600);

#[derive(Clone, Copy)]
pub(crate) struct AsOf {
    /// Never in the future, where it would make every later bundle look like a downgrade.
    pub(crate) by_spec: Timestamp,
    pub(crate) by_user: Option<UsersCutOff>,
}

#[derive(Clone, Copy)]
pub(crate) struct UsersCutOff {
    pub(crate) time: Timestamp,
    /// Where they would change it.
    pub(crate) setting: &'static str,
}

pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    now.round(TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil)).unwrap_or(now)
}

impl AsOf {
    pub(crate) fn new(spec: &Spec, now: Timestamp, by_user: Option<UsersCutOff>) -> Result<Self> {
        let too_long = |_| Error::malformed("`min_release_age` is too long").help("write it as in `3d`");
        let age = spec.min_release_age.unwrap_or(DEFAULT_MIN_RELEASE_AGE);
        let by_spec = match spec.before {
            Some(before) => before.0.min(now),
            None => now.checked_sub(age.duration()).map_err(too_long)?,
        };
        Ok(Self { by_spec, by_user })
    }

    pub(crate) fn time(self) -> Timestamp {
        self.stricter().map_or(self.by_spec, |users| users.time)
    }

    /// What to do about a release that is too new.
    pub(crate) fn advice(self) -> String {
        let change = match self.stricter() {
            Some(users) => format!("change {}", users.setting),
            None => "move `before` or lower `min_release_age` in the spec".to_owned(),
        };
        format!("no release after {:.0} is taken; wait, or {change}", self.time())
    }

    fn stricter(self) -> Option<UsersCutOff> {
        self.by_user.filter(|users| users.time < self.by_spec)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_of(keys: &str, users: Option<&str>) -> String {
        let spec = Spec::parse(format!("name = 'a'\nsource = 'npm:a'\n{keys}").as_bytes()).unwrap();
        let users = users.map(|time| UsersCutOff { time: time.parse().unwrap(), setting: "" });
        AsOf::new(&spec, "2026-12-10T00:00:00Z".parse().unwrap(), users).unwrap().time().to_string()
    }

    #[test]
    fn releases_must_be_three_days_old_unless_the_spec_says_otherwise() {
        assert_eq!(as_of("", None), "2026-12-07T00:00:00Z");
        assert_eq!(as_of("min_release_age = '12h'", None), "2026-12-09T12:00:00Z");
        assert_eq!(as_of("min_release_age = '30d'\nbefore = 2026-12-09", None), "2026-12-09T00:00:00Z");
        assert_eq!(as_of("before = 2999-01-01", None), "2026-12-10T00:00:00Z");
    }

    #[test]
    fn neither_the_spec_nor_the_user_weakens_the_other() {
        for keys in ["", "min_release_age = '0'", "before = 2026-12-09"] {
            assert_eq!(as_of(keys, Some("2026-12-01T00:00:00Z")), "2026-12-01T00:00:00Z");
        }
        assert_eq!(as_of("", Some("2026-12-09T00:00:00Z")), "2026-12-07T00:00:00Z");
    }
}
