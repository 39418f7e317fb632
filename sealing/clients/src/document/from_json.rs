//! JSON with comments and trailing commas, which is the most that any client reads.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, ast, parse_to_ast};
use sealcask_manifests::Error;
use sealcask_manifests::text::line_and_column;

use super::{Member, Node, Span, Unparsable, Value};

const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn parse(text: &str) -> Result<Node, Unparsable> {
    let collect = CollectOptions { comments: CommentCollectionStrategy::Separate, tokens: false };
    let readable = without_lone_surrogates(text);
    let parsed = parse_to_ast(&readable, &collect, &JSONC)
        .map_err(|cause| malformed(text, cause.range().start, cause.kind()))?;
    // Clients disagree on whether these end a comment, so an entry could hide behind one.
    let comments = parsed.comments.iter().flat_map(|map| map.values()).flat_map(|comments| comments.iter());
    let mut line_comments = comments.filter(|comment| matches!(comment, ast::Comment::Line(_)));
    if let Some(comment) = line_comments.find(|comment| comment.text().contains(['\u{2028}', '\u{2029}'])) {
        return Err(malformed(text, comment.start(), "a comment holds a line break other than LF or CRLF"));
    }
    match &parsed.value {
        None => Ok(Node { span: 0..0, value: Value::Table { members: Vec::new(), has_braces: false } }),
        Some(root @ ast::Value::Object(_)) => Ok(node(root)),
        Some(other) => Err(malformed(text, other.start(), "it is not a JSON object")),
    }
}

/// JavaScript writes half of a cut emoji as `\ud83d`. The stand-in is as long, so every span still fits the real text.
fn without_lone_surrogates(text: &str) -> String {
    let unit_at = |offset: usize| u16::from_str_radix(text.get(offset..offset + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut readable, mut offset) = (text.to_owned(), 0);
    while let Some(escape) = text.as_bytes().get(offset..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\'))
    {
        offset += escape;
        offset += match (unit_at(offset), unit_at(offset + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                readable.replace_range(offset..offset + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    readable
}

fn node(json: &ast::Value<'_>) -> Node {
    let member = |property: &ast::ObjectProp<'_>| Member {
        key: property.name.as_str().to_owned(),
        key_span: span(&property.name),
        node: node(&property.value),
    };
    let value = match json {
        ast::Value::Object(object) => {
            Value::Table { members: object.properties.iter().map(member).collect(), has_braces: true }
        }
        ast::Value::Array(array) => Value::List(array.elements.iter().map(node).collect()),
        ast::Value::StringLit(string) => Value::Scalar(string.value.to_string()),
        ast::Value::NumberLit(number) => Value::Scalar(number.value.to_owned()),
        ast::Value::BooleanLit(boolean) => Value::Scalar(boolean.value.to_string()),
        ast::Value::NullKeyword(_) => Value::Null,
    };
    Node { span: span(json), value }
}

fn span(ranged: &impl Ranged) -> Span {
    ranged.start()..ranged.end()
}

fn malformed(text: &str, offset: usize, cause: impl std::fmt::Display) -> Unparsable {
    let (line, column) = line_and_column(text.as_bytes(), offset);
    let error = Error::malformed("the config is malformed")
        .with("at", format!("line {line}, column {column}"))
        .with("cause", cause);
    let advice = if text.lines().nth(line - 1).is_some_and(|culprit| culprit.contains(['“', '”'])) {
        "that line has typographic quotes; type straight ones (\")"
    } else {
        "correct it and run the command again"
    };
    Unparsable { line, error: error.help(advice) }
}
