//! Checking arguments and results against a tool's JSON Schemas.

use std::sync::OnceLock;

use jsonschema::{PatternOptions, Retrieve, Uri, Validator};
use serde_json::{Value, json};

use super::schema_cost;

const MAX_BACKTRACKS: usize = 100_000;
const MAX_PROBLEMS: usize = 5;
const MAX_PROBLEM_BYTES: usize = 400;

/// A schema, compiled when it is first needed.
pub(crate) struct Schema {
    source: Value,
    validator: OnceLock<Option<Validator>>,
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

    pub(crate) fn check(&self, value: &Value) -> Validity {
        if !schema_cost::is_affordable(&self.source, value) {
            return Validity::Unchecked("it would take too long to check");
        }
        let Some(validator) = self.validator.get_or_init(|| compile(&self.source)) else {
            return Validity::Unchecked("it is not a valid JSON Schema by itself");
        };
        if validator.is_valid(value) {
            return Validity::Valid;
        }
        let problems = validator.iter_errors(value).take(MAX_PROBLEMS).map(|error| {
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

fn compile(schema: &Value) -> Option<Validator> {
    jsonschema::options()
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

    #[test]
    fn a_failure_names_the_place_and_not_the_value() {
        let schema = Schema::new(json!({"properties": {"n": {"type": "integer"}}, "required": ["path"]}));
        let Validity::Invalid(problems) = schema.check(&json!({"n": "hunter2"})) else { panic!("accepted") };
        assert!(problems.contains("at /n: ") && problems.contains("\"path\" is a required"), "{problems}");
        assert!(!problems.contains("hunter2"), "{problems}");
    }

    #[test]
    fn a_reference_to_another_document_is_not_followed_and_the_rest_is_checked() {
        for address in ["https://schemas.test/a.json", "file:///schemas/a.json"] {
            let schema = Schema::new(json!({"properties": {"a": {"$ref": address}, "b": {"type": "string"}}}));
            assert_eq!(schema.check(&json!({"a": 1})), Validity::Valid);
            assert!(matches!(schema.check(&json!({"a": 1, "b": 1})), Validity::Invalid(_)));
        }
    }

    #[test]
    fn a_pattern_that_backtracks_without_end_gives_an_answer() {
        let schema = Schema::new(json!({"pattern": "^(?=a)(a|aa|(?=a)a)+\\1$"}));
        assert!(matches!(schema.check(&json!("a".repeat(200) + "b")), Validity::Invalid(_)));
    }

    #[test]
    fn a_schema_that_is_broken_or_explodes_is_reported() {
        let twice = json!({"properties": {"a": {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}}});
        let deep = (0..100).fold(json!(1), |inner, _| json!({"a": inner}));
        assert_eq!(Schema::new(twice.clone()).check(&json!({"a": {"a": 1}})), Validity::Valid);
        for schema in [twice, json!({"type": "whatever"}), json!({"anyOf": [{"$ref": "#"}]})] {
            assert!(matches!(Schema::new(schema.clone()).check(&deep), Validity::Unchecked(_)), "{schema}");
        }
    }
}
