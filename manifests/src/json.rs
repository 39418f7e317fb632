//! JSON that means the same to every reader: no key twice, no deep nesting, and one shape for each value.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bounds::MAX_JSON_DEPTH;
use crate::json_shapes::Strict;
use crate::{Error, Result};

/// Parses `bytes` strictly. `what` names the document in an error, as in "the lock".
pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8], what: &str) -> Result<T> {
    check(bytes, what)?;
    parse_records(bytes, what)
}

/// Parses a document whose `format` must be `known`. A later format is reported as such, not by its new fields.
pub fn parse_format<'a, T: Deserialize<'a>>(
    bytes: &'a [u8],
    what: &str,
    known: u32,
    format_of: impl Fn(&T) -> u32,
) -> Result<T> {
    of_known_format(parse(bytes, what), bytes, what, known, format_of)
}

/// Like [`parse`] in one pass, for a `T` made of records, which take no key twice, and of [`free_form`] members.
pub(crate) fn parse_records<'a, T: Deserialize<'a>>(bytes: &'a [u8], what: &str) -> Result<T> {
    let text = str::from_utf8(bytes).map_err(|cause| malformed(what, &de::Error::custom(cause)))?;
    let mut reader = serde_json::Deserializer::from_str(text);
    let parsed = T::deserialize(Strict(&mut reader)).and_then(|document| reader.end().map(|()| document));
    parsed.map_err(|cause| malformed(what, &cause))
}

/// Reads a member of a document that holds maps, and so could have a key twice or nest deeply.
pub(crate) fn free_form<'de, D: de::Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<T, D::Error> {
    // The list stands for the document's own level of nesting.
    let listed = format!("[{}]", Box::<RawValue>::deserialize(from)?);
    let [member] = parse(listed.as_bytes(), "a member").map_err(|error| de::Error::custom(error.summary()))?;
    Ok(member)
}

pub(crate) fn of_known_format<T>(
    parsed: Result<T>,
    bytes: &[u8],
    what: &str,
    known: u32,
    format_of: impl Fn(&T) -> u32,
) -> Result<T> {
    #[derive(Deserialize)]
    struct FormatOnly {
        format: u32,
    }
    let format = match &parsed {
        Ok(document) => format_of(document),
        Err(_) => serde_json::from_slice(bytes).map_or(known, |only: FormatOnly| only.format),
    };
    if format != known {
        return Err(unknown_format(what, format, known));
    }
    parsed
}

pub(crate) fn unknown_format(what: &str, found: u32, known: u32) -> Error {
    Error::malformed(format!("{what} has format version {found}, and this sealcask reads version {known}"))
        .help("upgrade sealcask")
}

/// Checks that `bytes` are one JSON value with no duplicate key, within the depth limit.
pub fn check(bytes: &[u8], what: &str) -> Result<()> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let depth = Cell::new(0);
    UniqueKeys(&depth).deserialize(&mut reader).and_then(|()| reader.end()).map_err(|cause| match depth.get() + 1 {
        // serde_json stops before it enters that level.
        MAX_JSON_DEPTH => {
            malformed(what, &cause).context(format!("{what} reaches the limit of JSON nested {MAX_JSON_DEPTH} deep"))
        }
        _ => malformed(what, &cause),
    })
}

/// Indented JSON with a final line end.
pub fn to_pretty(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value).map_err(cannot_write)?;
    Ok(escape_hidden(text) + "\n")
}

/// JSON with no white space.
pub fn to_compact(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(cannot_write)
}

/// JSON only escapes C0 controls. People read this form, so the other hidden characters are escaped too.
pub fn escape_hidden(json: String) -> String {
    let escape = |it: char| it.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    if let Cow::Owned(escaped) = crate::text::spell_hidden(&json, escape) { escaped } else { json }
}

fn cannot_write(cause: serde_json::Error) -> Error {
    Error::other("cannot write JSON").with("cause", cause)
}

fn malformed(what: &str, cause: &serde_json::Error) -> Error {
    Error::malformed(format!("{what} is malformed")).with("cause", cause)
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Holds how many lists and objects are open.
#[derive(Clone, Copy)]
struct UniqueKeys<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for UniqueKeys<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for UniqueKeys<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut keys: Vec<Key<'de>> = Vec::with_capacity(8);
        self.0.update(|depth| depth + 1);
        while let Some(key) = map.next_key()? {
            keys.push(key);
            map.next_value_seed(self)?;
        }
        self.0.update(|depth| depth - 1);
        keys.sort_unstable();
        match keys.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(de::Error::custom(format!("duplicate key `{}`", pair[0].0))),
            None => Ok(()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.update(|depth| depth + 1);
        while items.next_element_seed(self)?.is_some() {}
        self.0.update(|depth| depth - 1);
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn a_key_twice_is_refused_however_it_is_spelt() {
        let error = check(br#"[{"x":{"a":1,"\u0061":2}}]"#, "it").unwrap_err();
        assert!(error.to_string().contains("duplicate key `a`"), "{error}");
    }

    #[test]
    fn the_depth_limit_is_named() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        check(nested(MAX_JSON_DEPTH - 1).as_bytes(), "it").unwrap();
        assert!(check(nested(MAX_JSON_DEPTH).as_bytes(), "it").unwrap_err().message().contains("128 deep"));
    }

    #[test]
    fn keys_are_sorted_so_that_digests_do_not_depend_on_a_servers_order() {
        let value: Value = parse(br#"{"b":1,"a":2}"#, "it").unwrap();
        assert_eq!(to_compact(&value).unwrap(), br#"{"a":2,"b":1}"#);
    }

    #[test]
    fn pretty_json_is_safe_on_a_terminal_and_keeps_its_value() {
        let value = json!("a\u{9b}\u{202e}\u{e0041}é");
        let text = to_pretty(&value).unwrap();
        assert_eq!(text, "\"a\\u009b\\u202e\\udb40\\udc41é\"\n");
        assert_eq!(parse::<Value>(text.as_bytes(), "it").unwrap(), value);
    }
}
