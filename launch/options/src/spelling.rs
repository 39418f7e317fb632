//! Reading the options' values from flags and from a gateway's file. No error repeats a value, which may be a secret.

use std::ffi::OsStr;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use clap::Arg;
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use sealcask_manifests::Error;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

#[derive(Clone)]
pub(crate) struct Unechoed<T>(PhantomData<T>);

pub(crate) fn unechoed<T>() -> Unechoed<T> {
    Unechoed(PhantomData)
}

impl<T: FromStr<Err = Error> + Clone + Send + Sync + 'static> TypedValueParser for Unechoed<T> {
    type Value = T;

    fn parse_ref(&self, _: &clap::Command, flag: Option<&Arg>, value: &OsStr) -> Result<T, clap::Error> {
        value.to_str().ok_or_else(|| Error::usage("it is not UTF-8")).and_then(str::parse).map_err(|error| {
            let error =
                error.context(format!("`--{}` has a bad value", flag.and_then(Arg::get_long).unwrap_or_default()));
            clap::Error::raw(ErrorKind::ValueValidation, format!("{error}\n"))
        })
    }
}

/// What several flags say, a file says in one table.
pub(crate) fn one_table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    T::deserialize(from).map(|table| vec![table])
}

/// `["NAME=VALUE", "NAME"]` as on the command line, or the table `{ NAME = "VALUE" }`.
pub(crate) fn assignments<'de, D: Deserializer<'de>, T: FromStr<Err = Error>>(from: D) -> Result<Vec<T>, D::Error> {
    let Assignments(written) = from.deserialize_any(Assignments(Vec::new()))?;
    written.iter().map(|text| text.parse().map_err(|error: Error| de::Error::custom(error.summary()))).collect()
}

struct Assignments(Vec<String>);

impl<'de> Visitor<'de> for Assignments {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of `NAME=VALUE` strings, or a table of strings")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self, E> {
        Err(E::invalid_type(de::Unexpected::Other("string"), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(assignment) = items.next_element()? {
            self.0.push(assignment);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = table.next_entry::<String, String>()? {
            self.0.push(format!("{name}={value}"));
        }
        Ok(self)
    }
}
