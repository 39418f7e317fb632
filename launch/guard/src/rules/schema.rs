//! Checking arguments and results against a tool's JSON Schemas.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, Retrieve, Uri, Validator};
use serde_json::{Value, json};

use super::instance::{Document, Text};
use super::schema_cost;
use crate::wire::to_value;

const MAX_BACKTRACKS: usize = 100_000;
const MAX_PROBLEMS: usize = 5;
/// The validator gathers every failure before it gives the first, so those of a larger value are not asked for.
const MAX_EXPLAINED_VALUES: usize = 20_000;
const MAX_MENDED_BYTES: usize = 1 << 20;
const MAX_MENDING_ROUNDS: usize = 5;
const MAX_PROBLEM_BYTES: usize = 400;

/// A schema, compiled when it is first needed.
pub(crate) struct Schema {
    source: Value,
    validator: OnceLock<Option<Validator<Text>>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Validity {
    Valid,
    /// Where and how the value fails. No value is quoted.
    Invalid(String),
    /// Why the schema gives no answer.
    Unchecked(&'static str),
}

/// Stands in for every document that a schema refers to, so that nothing is fetched and the rest is still checked.
struct AcceptAnything;

impl Retrieve for AcceptAnything {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(json!({}))
    }
}

impl Schema {
    pub(crate) fn new(source: Value) -> Self {
        Self { source, validator: OnceLock::new() }
    }

    /// Like [`Self::check`], and lets through what servers mend themselves: JSON in a string, and a default left out.
    pub(crate) fn check_arguments(&self, json: &str) -> Validity {
        let validity = self.check(json);
        let is_mended = matches!(validity, Validity::Invalid(_)) && self.mended(json).is_some();
        if is_mended { Validity::Valid } else { validity }
    }

    fn mended(&self, json: &str) -> Option<()> {
        let validator = self.validator.get()?.as_ref()?;
        let mut value = to_value(json).filter(|_| json.len() <= MAX_MENDED_BYTES)?;
        for _ in 0..MAX_MENDING_ROUNDS {
            let text = value.to_string();
            let (document, mut is_changed) = (Document::new(&text), false);
            (document.size() <= MAX_EXPLAINED_VALUES && schema_cost::is_affordable(&self.source, &document))
                .then_some(())?;
            if validator.is_valid(document.root()) {
                return Some(());
            }
            for error in validator.iter_errors(document.root()) {
                let Some(faulty) = value.pointer_mut(error.instance_path().as_str()) else { continue };
                is_changed |= match (error.kind(), faulty) {
                    (ValidationErrorKind::Required { property: Value::String(name) }, Value::Object(members)) => {
                        let holder = error.schema_path().as_str().strip_suffix("/required");
                        let default =
                            holder.and_then(|holder| self.source.pointer(holder)?["properties"][name].get("default"));
                        default.is_some_and(|default| members.insert(name.clone(), default.clone()).is_none())
                    }
                    (
                        ValidationErrorKind::AnyOf { .. } | ValidationErrorKind::OneOfNotValid { .. },
                        Value::Array(items),
                    ) => items.iter_mut().map(unquote).filter(|was_quoted| *was_quoted).count() > 0,
                    (_, faulty) => unquote(faulty),
                };
            }
            is_changed.then_some(())?;
        }
        None
    }

    pub(crate) fn check(&self, json: &str) -> Validity {
        let document = Document::new(json);
        if !schema_cost::is_affordable(&self.source, &document) {
            return Validity::Unchecked("it would take too long to check");
        }
        let Some(validator) = self.validator.get_or_init(|| compile(&self.source)) else {
            return Validity::Unchecked("it is not a valid JSON Schema by itself");
        };
        if validator.is_valid(document.root()) {
            return Validity::Valid;
        }
        if document.size() > MAX_EXPLAINED_VALUES {
            return Validity::Invalid("it has too many values to say where".to_owned());
        }
        let problems = validator.iter_errors(document.root()).take(MAX_PROBLEMS).map(|error| {
            let place = error.instance_path().as_str();
            let mut problem =
                if place.is_empty() { error.masked().to_string() } else { format!("at {place}: {}", error.masked()) };
            // Whole words go, so that no part of a secret is left for redaction to miss.
            if problem.len() > MAX_PROBLEM_BYTES {
                let words = problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)].rfind(' ').unwrap_or(0);
                problem.replace_range(words.., " …");
            }
            problem
        });
        Validity::Invalid(problems.collect::<Vec<_>>().join("; "))
    }
}

/// Replaces a string by the number, boolean, list or object that it spells.
fn unquote(value: &mut Value) -> bool {
    let spelt = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok()).filter(|it| !it.is_string());
    spelt.map(|spelt| *value = spelt).is_some()
}

fn compile(schema: &Value) -> Option<Validator<Text>> {
    jsonschema::options_for::<Text>()
        .with_retriever(AcceptAnything)
        // A format is an annotation. Servers accept more than the strict grammars do.
        .should_validate_formats(false)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
        .build(schema)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Schema {
        fn check_value(&self, value: &Value) -> Validity {
            self.check(&value.to_string())
        }
    }

    #[test]
    fn a_number_past_the_range_of_a_float_is_checked_and_so_is_the_rest() {
        let schema =
            Schema::new(json!({"properties": {"n": {"type": "number", "minimum": 0}, "s": {"type": "string"}}}));
        assert_eq!(schema.check(r#"{"n":1e999,"s":"\ud83d"}"#), Validity::Valid);
        for (json, place) in [(r#"{"n":1e999,"s":1}"#, "at /s"), (r#"{"n":-1e999}"#, "at /n")] {
            assert!(matches!(schema.check(json), Validity::Invalid(problems) if problems.contains(place)), "{json}");
        }
    }

    #[test]
    fn text_is_judged_as_its_tree_is() {
        let schemas = json!([
            {"const": {"a": [1, null], "é": 0}}, {"enum": [1, "a", true, null, [], {}]}, {"uniqueItems": true},
            {"type": "integer", "maximum": 1}, {"propertyNames": {"maxLength": 1, "pattern": "a"}}, {"maxProperties": 1},
            {"required": ["é"], "properties": {"a": {"minItems": 2}}, "unevaluatedProperties": {"const": 0}},
            {"prefixItems": [{}], "items": false}, {"prefixItems": [{}], "unevaluatedItems": false},
            {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{}], "additionalItems": false},
            {"anyOf": [{"type": "number"}, {"type": "array", "items": {"$ref": "#"}}]}, {"additionalProperties": false},
        ]);
        let texts = r#"{"\u00e9":-0.0,"a":[1.0,null]} {"a":[null,1],"é":0} {"a":{}} {} [] [[],[1]] [[],{}] [1,1.0] "a"
            [{"a":1,"b":2},{"b":2,"a":1}] [9007199254740992,9007199254740993] ["1",1] "" 1 1.0 1.5 2 true false null"#;
        for schema in schemas.as_array().unwrap() {
            for text in texts.split_whitespace() {
                let is_valid = jsonschema::is_valid(schema, &serde_json::from_str(text).unwrap());
                let validity = Schema::new(schema.clone()).check(text);
                assert_eq!(validity == Validity::Valid, is_valid, "{schema} on {text}: {validity:?}");
            }
        }
    }

    #[test]
    fn a_failure_names_the_place_and_not_the_value() {
        let schema = Schema::new(json!({"properties": {"n": {"type": "integer"}}, "required": ["path"]}));
        let Validity::Invalid(problems) = schema.check_value(&json!({"n": "hunter2"})) else { panic!("accepted") };
        assert!(problems.contains("at /n: ") && problems.contains("\"path\" is a required"), "{problems}");
        assert!(!problems.contains("hunter2"), "{problems}");
    }

    #[test]
    fn a_reference_to_another_document_is_not_followed_and_the_rest_is_checked() {
        for address in ["https://schemas.test/a.json", "file:///schemas/a.json"] {
            let schema = Schema::new(json!({"properties": {"a": {"$ref": address}, "b": {"type": "string"}}}));
            assert_eq!(schema.check_value(&json!({"a": 1})), Validity::Valid);
            assert!(matches!(schema.check_value(&json!({"a": 1, "b": 1})), Validity::Invalid(_)));
        }
    }

    #[test]
    fn a_pattern_that_backtracks_without_end_gives_an_answer() {
        let schema = Schema::new(json!({"pattern": "^(?=a)(a|aa|(?=a)a)+\\1$"}));
        assert!(matches!(schema.check_value(&json!("a".repeat(200) + "b")), Validity::Invalid(_)));
    }

    #[test]
    fn a_schema_that_is_broken_or_explodes_is_reported() {
        let twice = json!({"properties": {"a": {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}}});
        let deep = (0..100).fold(json!(1), |inner, _| json!({"a": inner}));
        assert_eq!(Schema::new(twice.clone()).check_value(&json!({"a": {"a": 1}})), Validity::Valid);
        for schema in [twice, json!({"type": "whatever"}), json!({"anyOf": [{"$ref": "#"}]})] {
            assert!(matches!(Schema::new(schema.clone()).check_value(&deep), Validity::Unchecked(_)), "{schema}");
        }
    }
}
