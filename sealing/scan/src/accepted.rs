//! The findings that a repository has accepted, each for a reason and until a date.

use std::path::Path;

use jiff::civil::Date;
use jiff::{Timestamp, tz::TimeZone};
use sealcask_manifests::{Error, Result, toml_file};
use sealcask_places::{read_bounded, read_if_present};
use serde::{Deserialize, Deserializer, Serialize};

use crate::finding::{Finding, Kind};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    #[serde(default)]
    accept: Vec<Acceptance>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Acceptance {
    #[serde(skip_serializing)]
    id: Option<String>,
    #[serde(skip_serializing)]
    kind: Option<Kind>,
    /// As findings name it, with its version or without.
    #[serde(skip_serializing)]
    package: Option<String>,
    /// The end of a path.
    #[serde(skip_serializing)]
    file: Option<String>,
    pub reason: String,
    /// The last day on which it holds, in UTC.
    #[serde(deserialize_with = "date")]
    pub expires: Date,
}

impl Accepted {
    pub const FILE_NAME: &str = "sealcask-accepted.toml";

    /// With no `file`, it is the one in the working folder, if that has one.
    pub fn read(file: Option<&Path>) -> Result<Self> {
        let path = file.unwrap_or(Path::new(Self::FILE_NAME));
        let bytes =
            if file.is_some() { Some(read_bounded(path, MAX_BYTES)?) } else { read_if_present(path, MAX_BYTES)? };
        let parse = |bytes: Vec<u8>| {
            let all: Self = toml_file::parse(&bytes, "the list of accepted findings")?;
            all.accept
                .iter()
                .zip(1..)
                .try_for_each(|(one, number)| one.check().map_err(|it| it.with("entry", number)))?;
            Ok(all)
        };
        bytes.map_or_else(|| Ok(Self::default()), parse).map_err(|error: Error| error.in_file(path))
    }

    /// The one that lasts longest, which may have expired.
    pub(crate) fn of(&self, finding: &Finding) -> Option<&Acceptance> {
        self.accept.iter().filter(|acceptance| acceptance.covers(finding)).max_by_key(|acceptance| acceptance.expires)
    }
}

impl Acceptance {
    pub(crate) fn has_expired(&self) -> bool {
        self.expires < Timestamp::now().to_zoned_datetime(TimeZone::UTC).date()
    }

    fn check(&self) -> Result<()> {
        if self.reason.trim().is_empty() {
            return Err(Error::malformed("an accepted finding gives no `reason`").help("say why it is harmless here"));
        }
        let is_advisory = matches!(self.kind, Some(Kind::Malicious | Kind::Vulnerable));
        if self.id.is_none() && (is_advisory || self.kind.is_none() || (self.package.is_none() && self.file.is_none()))
        {
            return Err(Error::malformed("an entry does not say which finding it accepts")
                .help("give an advisory's `id`, or another `kind` with a `package` or a `file`"));
        }
        Ok(())
    }

    fn covers(&self, Finding { kind, package, id, aliases, file, .. }: &Finding) -> bool {
        let names = [package.label(), format!("{}:{}", package.ecosystem, package.name)];
        self.id.as_ref().is_none_or(|own| id.iter().chain(aliases).any(|id| id.eq_ignore_ascii_case(own)))
            && self.kind.is_none_or(|own| own == *kind)
            && self.package.as_ref().is_none_or(|own| names.contains(own))
            && self.file.as_ref().is_none_or(|own| file.as_ref().is_some_and(|file| Path::new(file).ends_with(own)))
    }
}

/// With quotes or without.
fn date<'de, D: Deserializer<'de>>(from: D) -> Result<Date, D::Error> {
    let value = toml::Value::deserialize(from)?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.parse().map_err(|_| serde::de::Error::custom("`expires` is not a date, as in 2027-03-31"))
}
