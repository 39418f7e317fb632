//! A JSON object whose values keep their spelling, so that an edit to one member leaves the rest as it was.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tokens::{self, Token};

/// Each value is JSON text. `Display` writes the object as JSON.
#[derive(Clone, Debug, Default)]
pub struct Object<'a> {
    members: Vec<(Cow<'a, str>, &'a str)>,
}

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.members.iter().find(|(name, _)| name == key).map(|(_, value)| *value)
    }

    /// Like [`Self::get`], with `null` taken as absent.
    pub fn present(&self, key: &str) -> Option<&'a str> {
        self.get(key).filter(|value| *value != "null")
    }

    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key).filter(|value| value.starts_with('"')).map(|value| tokens::decode(value).text)
    }

    /// The member as an object, which is empty if the member is absent or something else.
    pub fn object(&self, key: &str) -> Self {
        self.get(key).and_then(Self::parse).unwrap_or_default()
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.members.iter().map(|(key, value)| (key.as_ref(), *value))
    }

    #[must_use]
    pub fn with(mut self, key: &'a str, json: &'a str) -> Self {
        match self.members.iter_mut().find(|(name, _)| name == key) {
            Some((_, value)) => *value = json,
            None => self.members.push((Cow::Borrowed(key), json)),
        }
        self
    }

    /// Like [`Self::with`], if there is a value.
    #[must_use]
    pub fn with_any(self, key: &'a str, json: Option<&'a str>) -> Self {
        json.into_iter().fold(self, |object, json| object.with(key, json))
    }

    #[must_use]
    pub fn without(mut self, key: &str) -> Self {
        self.members.retain(|(name, _)| name != key);
        self
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("{")?;
        for (index, (key, value)) in self.members().enumerate() {
            write!(out, "{}{}:{value}", if index == 0 { "" } else { "," }, tokens::quote(key))?;
        }
        out.write_str("}")
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.members.push((tokens::decode(key.get()).text, value.get()));
        }
        Ok(self)
    }
}

/// The JSON text of each element, if `json` is an array.
pub fn elements(json: &str) -> Option<Vec<&str>> {
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(elements.into_iter().map(RawValue::get).collect())
}

/// Valid JSON as a tree, with U+FFFD for a lone surrogate and the largest float for a number beyond it.
pub fn to_value(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok().or_else(|| {
        serde_json::from_str::<&RawValue>(json).ok()?;
        let (mut mended, mut copied) = (String::new(), 0);
        for (token, span) in tokens::tokens(json) {
            let spelt = &json[span.clone()];
            let respelt = match token {
                Token::Key | Token::String => tokens::quote(&tokens::decode(spelt).text),
                _ => tokens::number(spelt).map_or_else(|| spelt.to_owned(), |number| number.to_string()),
            };
            mended.extend([&json[copied..span.start], &respelt]);
            copied = span.end;
        }
        serde_json::from_str(&mended).ok()
    })
}

/// `json` with the object at `path` changed, if there is one and `change` gives another.
pub fn edit(json: &str, path: &[&str], change: impl FnOnce(Object<'_>) -> Option<String>) -> Option<String> {
    let object = Object::parse(json)?;
    let Some((key, rest)) = path.split_first() else { return change(object) };
    let member = edit(object.get(key)?, rest, change)?;
    Some(object.with(key, &member).to_string())
}
