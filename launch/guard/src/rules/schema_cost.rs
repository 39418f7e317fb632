//! An upper bound on the work of checking a value, taken first because a validator cannot be interrupted.
//!
//! A few references are enough to make the work exponential, and a server writes both its schemas and its results.

use serde_json::{Map, Value};

const MAX_STEPS: usize = 4_000_000;
const MAX_DEPTH: usize = 400;
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const PER_ITEM: [&str; 5] = ["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"];

pub(super) fn is_affordable(schema: &Value, value: &Value) -> bool {
    Estimate { root: schema, steps_left: MAX_STEPS, has_inner_document: false }.visit(schema, value, 0).is_some()
}

struct Estimate<'a> {
    root: &'a Value,
    steps_left: usize,
    /// A subschema with an id of its own changes what a reference means, which this estimate cannot follow.
    has_inner_document: bool,
}

impl<'a> Estimate<'a> {
    /// Applies every subschema that a validator might. `None` means too much work.
    fn visit(&mut self, schema: &'a Value, value: &Value, depth: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let Some(keywords) = schema.as_object() else { return Some(()) };
        let mut ids = ["$id", "id"].into_iter().filter_map(|key| keywords.get(key)?.as_str());
        self.has_inner_document |= !std::ptr::eq(schema, self.root) && ids.any(|id| !id.starts_with('#'));
        // To learn what is unevaluated, a validator goes through the subschemas again.
        let passes = if keywords.keys().any(|keyword| keyword.starts_with("unevaluated")) { 2 } else { 1 };
        for (keyword, argument) in keywords.iter().cycle().take(passes * keywords.len()) {
            match (keyword.as_str(), value) {
                ("$ref", _) => self.follow(argument, value, depth)?,
                ("$dynamicRef" | "$recursiveRef", _) => return None,
                ("dependentSchemas" | "dependencies", _) => self.each(members(argument), [value].into_iter(), depth)?,
                (_, _) if IN_PLACE.contains(&keyword.as_str()) => {
                    self.each(listed(argument), [value].into_iter(), depth)?
                }
                (_, Value::Array(items)) if PER_ITEM.contains(&keyword.as_str()) => {
                    self.each(listed(argument), items.iter(), depth)?;
                }
                (_, Value::Object(object)) => self.visit_members(keyword, argument, object, depth)?,
                _ => {}
            }
        }
        Some(())
    }

    fn visit_members(
        &mut self,
        keyword: &str,
        argument: &'a Value,
        object: &Map<String, Value>,
        depth: usize,
    ) -> Option<()> {
        match keyword {
            "properties" => object.iter().try_for_each(|(name, member)| self.visit(&argument[name], member, depth + 1)),
            "patternProperties" => self.each(members(argument), object.values(), depth),
            "additionalProperties" | "unevaluatedProperties" | "propertyNames" => {
                self.each(listed(argument), object.values(), depth)
            }
            _ => Some(()),
        }
    }

    fn follow(&mut self, reference: &Value, value: &Value, depth: usize) -> Option<()> {
        let reference = reference.as_str().filter(|_| !self.has_inner_document)?;
        let names_itself = self.root.get("$id").or(self.root.get("id")).is_some();
        match reference.strip_prefix('#') {
            Some(pointer) if !pointer.contains('%') => self.visit(self.root.pointer(pointer)?, value, depth + 1),
            // Another document accepts anything at no cost, unless it is this one by its own name.
            None if !reference.is_empty() && !names_itself => Some(()),
            _ => None,
        }
    }

    fn each<'v>(
        &mut self,
        schemas: impl IntoIterator<Item = &'a Value>,
        values: impl Iterator<Item = &'v Value> + Clone,
        depth: usize,
    ) -> Option<()> {
        schemas
            .into_iter()
            .try_for_each(|schema| values.clone().try_for_each(|value| self.visit(schema, value, depth + 1)))
    }
}

fn listed(argument: &Value) -> &[Value] {
    argument.as_array().map_or(std::slice::from_ref(argument), Vec::as_slice)
}

fn members(argument: &Value) -> impl Iterator<Item = &Value> {
    argument.as_object().into_iter().flat_map(Map::values)
}
