//! Sizes, lengths of time and dates, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use derive_more::Display;
use jiff::Timestamp;

use crate::{Error, Result, serde_as_string};

type Units = [(&'static str, u64)];

const BINARY_SIZES: &Units = &[("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];
const DECIMAL_SIZES: &Units = &[("TB", 1_000_000_000_000), ("GB", 1_000_000_000), ("MB", 1_000_000), ("kB", 1_000)];
const TIMES: &Units = &[("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// A number, which may have a fraction, times its unit. Only zero may go without a unit.
fn parse_quantity(text: &str, factor_of: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim();
    if text == "0" {
        return Some(0);
    }
    let (number, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit() && character != '.')?);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(factor_of(unit.trim())?.into())? / scale).try_into().ok()
}

/// Writes `value` in the largest unit that divides it.
fn write_quantity(value: u64, units: &Units, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    match units.iter().find(|(_, factor)| value >= *factor && value.is_multiple_of(*factor)) {
        Some((unit, factor)) => write!(out, "{}{unit}", value / factor),
        None => out.write_str("0"),
    }
}

/// A number of bytes, written as in `256MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl ByteSize {
    /// Rounded for people, as in `12.3 MiB`.
    pub fn rounded(self) -> String {
        match BINARY_SIZES.iter().find(|(_, factor)| self.0 >= *factor && *factor > 1) {
            Some((unit, factor)) => format!("{:.1} {unit}", self.0 as f64 / *factor as f64),
            None => format!("{} B", self.0),
        }
    }
}

impl FromStr for ByteSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let factor_of = |unit: &str| {
            BINARY_SIZES
                .iter()
                .chain(DECIMAL_SIZES)
                .find(|(name, _)| name.eq_ignore_ascii_case(unit))
                .map(|unit| unit.1)
        };
        parse_quantity(text, factor_of).map(Self).ok_or_else(|| {
            Error::malformed(format!("`{text}` is not a size"))
                .help("write a number and a unit, as in `256MiB` or `2GiB`")
        })
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_quantity(self.0, BINARY_SIZES, out)
    }
}

serde_as_string!(ByteSize);

/// A length of time, written as in `10m` or `3d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(u64);

impl Span {
    pub const fn from_seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1_000))
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let factor_of =
            |unit: &str| TIMES.iter().chain(&[("w", 604_800_000)]).find(|(name, _)| *name == unit).map(|unit| unit.1);
        parse_quantity(text, factor_of).map(Self).ok_or_else(|| {
            Error::malformed(format!("`{text}` is not a length of time"))
                .help("write a number and one of ms, s, m, h, d or w, as in `10m` or `3d`")
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_quantity(self.0, TIMES, out)
    }
}

serde_as_string!(Span);

/// The moment as of which packages are resolved. A date alone is its midnight in UTC.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CutOff(pub Timestamp);

impl FromStr for CutOff {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let midnight = || format!("{text}T00:00:00Z").parse().ok();
        text.parse().ok().or_else(midnight).map(Self).ok_or_else(|| {
            Error::malformed(format!("`{text}` is neither a date nor an RFC 3339 time"))
                .help("write it as `2026-12-01` or `2026-12-01T12:00:00Z`")
        })
    }
}

impl serde::Serialize for CutOff {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for CutOff {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // TOML has dates of its own, so the quotes are optional.
        let text = match toml::Value::deserialize(from)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map_err(|error: Error| serde::de::Error::custom(error.summary()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_need_a_unit_and_do_not_overflow() {
        assert_eq!("1.5 GiB".parse::<ByteSize>().unwrap().to_string(), "1536MiB");
        assert_eq!("2mb".parse::<ByteSize>().unwrap(), ByteSize(2_000_000));
        for bad in ["512", "MiB", "-1MiB", "1,5GiB", "1.2.3MiB", "99999999999TiB", "2G"] {
            assert!(bad.parse::<ByteSize>().is_err(), "{bad}");
        }
    }

    #[test]
    fn spans_read_back_as_written() {
        for text in ["0", "250ms", "90s", "10m", "3d"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_cut_off_does_not_depend_on_the_local_time_zone() {
        assert_eq!("2026-12-01".parse::<CutOff>().unwrap(), "2026-12-01T02:00:00+02:00".parse().unwrap());
        assert!("2026-12-01T02:00:00".parse::<CutOff>().is_err());
        assert!("01/12/2026".parse::<CutOff>().is_err());
    }
}
