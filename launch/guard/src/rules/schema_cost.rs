//! An upper bound on the work of checking a value, taken first because a validator cannot be interrupted.
//!
//! A few references are enough to make the work exponential, and a server writes both its schemas and its results.

use jsonschema::json::{Node, Object};
use serde_json::{Map, Value};

use super::instance::{Document, Instance, Members};

const MAX_STEPS: usize = 4_000_000;
/// More for each value, so that size alone never leaves a result unchecked.
const STEPS_PER_VALUE: usize = 16;
/// Looking for a name passes this many keys in the time of a step.
const KEYS_PER_STEP: usize = 16;
const MAX_DEPTH: usize = 400;
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const PER_ITEM: [&str; 5] = ["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"];

pub(super) fn is_affordable(schema: &Value, document: &Document<'_>) -> bool {
    let steps_left = MAX_STEPS + STEPS_PER_VALUE * document.size();
    Estimate { root: schema, steps_left, has_inner_document: false }.visit(schema, document.root(), 0).is_some()
}

struct Estimate<'a> {
    root: &'a Value,
    steps_left: usize,
    /// A subschema with an id of its own changes what a reference means, which this estimate cannot follow.
    has_inner_document: bool,
}

impl<'a> Estimate<'a> {
    /// Applies every subschema that a validator might. `None` means too much work.
    fn visit(&mut self, schema: &'a Value, value: Instance<'_>, depth: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let Some(keywords) = schema.as_object() else { return Some(()) };
        let mut ids = ["$id", "id"].into_iter().filter_map(|key| keywords.get(key)?.as_str());
        self.has_inner_document |= !std::ptr::eq(schema, self.root) && ids.any(|id| !id.starts_with('#'));
        // To learn what is unevaluated, a validator goes through the subschemas again.
        let passes = if keywords.keys().any(|keyword| keyword.starts_with("unevaluated")) { 2 } else { 1 };
        for (keyword, argument) in keywords.iter().cycle().take(passes * keywords.len()) {
            match (keyword.as_str(), value.as_array()) {
                ("$ref", _) => self.follow(argument, value, depth)?,
                ("$dynamicRef" | "$recursiveRef", _) => return None,
                ("dependentSchemas" | "dependencies", _) => self.each(members(argument), [value].into_iter(), depth)?,
                (_, _) if IN_PLACE.contains(&keyword.as_str()) => {
                    self.each(listed(argument), [value].into_iter(), depth)?
                }
                (_, Some(items)) if PER_ITEM.contains(&keyword.as_str()) => {
                    self.each(listed(argument), items, depth)?;
                }
                _ => {
                    value.as_object().map_or(Some(()), |object| self.visit_members(keyword, argument, object, depth))?
                }
            }
        }
        Some(())
    }

    fn visit_members(
        &mut self,
        keyword: &str,
        argument: &'a Value,
        mut object: Members<'_>,
        depth: usize,
    ) -> Option<()> {
        if matches!(keyword, "properties" | "required" | "dependentRequired") {
            let names = argument.as_object().map_or(listed(argument).len(), |names| names.len());
            self.steps_left = self.steps_left.checked_sub(names * object.len() / KEYS_PER_STEP)?;
        }
        let values = object.clone().map(|(_, value)| value);
        match keyword {
            "properties" => object.try_for_each(|(name, member)| self.visit(&argument[&*name], member, depth + 1)),
            "patternProperties" => self.each(members(argument), values, depth),
            "additionalProperties" | "unevaluatedProperties" | "propertyNames" => {
                self.each(listed(argument), values, depth)
            }
            _ => Some(()),
        }
    }

    fn follow(&mut self, reference: &Value, value: Instance<'_>, depth: usize) -> Option<()> {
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
        values: impl Iterator<Item = Instance<'v>> + Clone,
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
