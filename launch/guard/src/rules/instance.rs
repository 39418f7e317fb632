//! JSON text as the schema validator reads it, through an index of at most four bytes for each of its own.
//!
//! A tree takes up to 90, and the validator's own reader of text takes 16 and refuses `1e999`.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object, SerdeJson, cmp};
use serde_json::{Number, Value};

use crate::wire::tokens::{self, Token};

pub(super) struct Text;

pub(super) struct Document<'a> {
    json: &'a str,
    /// The offset of each key and value. After that of an object or an array comes the slot at which it ends.
    slots: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    json: &'a str,
    slots: &'a [u32],
    slot: usize,
}

/// The elements of an array, or the keys and values of an object in turn.
#[derive(Clone)]
pub(super) struct Children<'a> {
    next: Instance<'a>,
    end: usize,
}

#[derive(Clone)]
pub(super) struct Members<'a>(Children<'a>);

impl<'a> Document<'a> {
    /// `json` is valid, and no longer than a message.
    pub(super) fn new(json: &'a str) -> Self {
        let (mut slots, mut open) = (Vec::new(), Vec::new());
        for (token, span) in tokens::tokens(json) {
            match token {
                Token::Open => {
                    slots.extend([span.start as u32, 0]);
                    open.push(slots.len() - 1);
                }
                Token::Close => open.pop().into_iter().for_each(|end| slots[end] = slots.len() as u32),
                _ => slots.push(span.start as u32),
            }
        }
        Self { json, slots }
    }

    pub(super) fn root(&self) -> Instance<'_> {
        Instance { json: self.json, slots: &self.slots, slot: 0 }
    }

    /// About the number of its keys and values.
    pub(super) fn size(&self) -> usize {
        self.slots.len()
    }
}

impl<'a> Instance<'a> {
    fn rest(self) -> &'a str {
        &self.json[self.slots[self.slot] as usize..]
    }

    fn first(self) -> u8 {
        self.json.as_bytes()[self.slots[self.slot] as usize]
    }

    fn token(self) -> &'a str {
        tokens::tokens(self.rest()).next().map_or("", |(_, span)| &self.rest()[span])
    }

    fn children(self) -> Children<'a> {
        Children { next: Self { slot: self.slot + 2, ..self }, end: self.slots[self.slot + 1] as usize }
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Instance<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let child = Some(self.next).filter(|child| child.slot < self.end)?;
        self.next.slot = if matches!(child.first(), b'{' | b'[') { child.children().end } else { child.slot + 1 };
        Some(child)
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Instance<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.as_string()?, self.0.next()?))
    }
}

impl Json for Text {
    type Node<'a> = Instance<'a>;
    type PreparedKey = String;
    type StringBuffer = ();
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, with: impl FnOnce(Instance<'_>) -> T) -> T {
        with(Instance { json: &tokens::quote(string), slots: &[0], slot: 0 })
    }
}

impl<'a> Node<'a, Text> for Instance<'a> {
    type Object = Members<'a>;
    type Array = Children<'a>;
    type Number = Number;

    fn json_type(&self) -> JsonType {
        match self.first() {
            b'{' => JsonType::Object,
            b'[' => JsonType::Array,
            b'"' => JsonType::String,
            b't' | b'f' => JsonType::Boolean,
            b'n' => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    fn as_object(&self) -> Option<Members<'a>> {
        (self.first() == b'{').then(|| Members(self.children()))
    }

    fn as_array(&self) -> Option<Children<'a>> {
        (self.first() == b'[').then(|| self.children())
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        (self.first() == b'"').then(|| tokens::decode(self.token()).text)
    }

    fn as_number(&self) -> Option<Number> {
        self.is_number().then(|| tokens::number(self.token()))?
    }

    fn as_boolean(&self) -> Option<bool> {
        (self.json_type() == JsonType::Boolean).then(|| self.first() == b't')
    }

    fn is_number(&self) -> bool {
        self.json_type() == JsonType::Number
    }

    fn is_null(&self) -> bool {
        self.first() == b'n'
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match expected {
            Value::String(expected) => self.as_string().is_some_and(|text| text == *expected),
            Value::Array(_) | Value::Object(_) => fingerprint::<Text>(self) == fingerprint::<SerdeJson>(&expected),
            _ => cmp::equal(&self.to_value(), expected),
        }
    }

    /// Only an error holds this, and quotes no value. So it has the shape, and no text.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(match self.json_type() {
            JsonType::Object => Members(self.children()).map(|(key, _)| (key, Value::Null)).collect(),
            JsonType::Array => self.children().map(|_| Value::Null).collect(),
            JsonType::String => "".into(),
            _ => self.as_number().map(Value::Number).or(self.as_boolean().map(Value::Bool)).unwrap_or_default(),
        })
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.rest().as_ptr().addr()))
    }
}

impl<'a> Object<'a, Text> for Members<'a> {
    type Node = Instance<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = Self;

    fn len(&self) -> usize {
        self.0.len() / 2
    }

    fn get(&self, key: &String) -> Option<Instance<'a>> {
        self.clone().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    fn members(&self) -> Self {
        self.clone()
    }
}

impl<'a> Array<'a, Text> for Children<'a> {
    type Node = Instance<'a>;
    type ElementsIter = Self;

    fn len(&self) -> usize {
        self.clone().count()
    }

    fn elements(&self) -> Self {
        self.clone()
    }

    fn is_unique(&self) -> bool {
        let mut prints: Vec<u64> = self.clone().map(|element| fingerprint::<Text>(&element)).collect();
        prints.sort_unstable();
        prints.windows(2).all(|pair| pair[0] != pair[1])
    }
}

/// The same for values that JSON Schema calls equal: `1` and `1.0`, and objects in any order.
fn fingerprint<F: Json>(node: &F::Node<'_>) -> u64 {
    let of = |value: &dyn Fn(&mut DefaultHasher)| {
        let mut hasher = DefaultHasher::new();
        value(&mut hasher);
        hasher.finish()
    };
    of(&|hasher| {
        (node.json_type() as u8, node.as_string(), node.as_boolean()).hash(hasher);
        if let Some(number) = node.as_number() {
            let float = number.as_f64().unwrap_or_default() + 0.0;
            let exact = number.as_i64().map(i128::from).or(number.as_u64().map(i128::from));
            (float.to_bits(), exact.unwrap_or(float as i128)).hash(hasher);
        }
        node.as_array().iter().flat_map(Array::elements).for_each(|element| fingerprint::<F>(&element).hash(hasher));
        let members = node.as_object().into_iter().flat_map(|object| object.members());
        let prints = members.map(|(key, value)| of(&|hasher| (key.as_ref(), fingerprint::<F>(&value)).hash(hasher)));
        prints.fold(0, u64::wrapping_add).hash(hasher);
    })
}
