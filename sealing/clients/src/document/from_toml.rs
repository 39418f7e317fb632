//! TOML, whether a table is spelt with a header, with dotted keys or inline.

use sealcask_manifests::text::line_and_column;
use sealcask_manifests::{Error, toml_file};
use serde::de::IgnoredAny;
use toml_edit::{Document, Item, TableLike, TomlError};

use super::{Member, Node, Unparsable, Value};

pub(super) fn parse(text: &str) -> Result<Node, Unparsable> {
    let document = Document::parse(text).map_err(|cause| malformed(text, &cause))?;
    Ok(item(text, document.as_item()))
}

fn item(text: &str, toml: &Item) -> Node {
    let headed = |table: &toml_edit::Table| Node {
        span: table.span().unwrap_or_default(),
        value: Value::Table { members: members(text, table), has_braces: false },
    };
    match toml {
        Item::Value(inline) => value(text, inline),
        Item::Table(table) => headed(table),
        Item::ArrayOfTables(tables) => {
            Node { span: tables.span().unwrap_or_default(), value: Value::List(tables.iter().map(headed).collect()) }
        }
        Item::None => Node { span: 0..0, value: Value::Null },
    }
}

fn value(text: &str, toml: &toml_edit::Value) -> Node {
    let span = toml.span().unwrap_or_default();
    let value = match toml {
        toml_edit::Value::String(string) => Value::Scalar(string.value().clone()),
        toml_edit::Value::Array(array) => Value::List(array.iter().map(|element| value(text, element)).collect()),
        toml_edit::Value::InlineTable(table) => Value::Table { members: members(text, table), has_braces: true },
        _ => Value::Scalar(text[span.clone()].to_owned()),
    };
    Node { span, value }
}

fn members(text: &str, table: &dyn TableLike) -> Vec<Member> {
    let member = |(key, toml): (&str, &Item)| Member {
        key: key.to_owned(),
        key_span: table.key(key).and_then(toml_edit::Key::span).unwrap_or_default(),
        node: item(text, toml),
    };
    table.iter().map(member).collect()
}

fn malformed(text: &str, cause: &TomlError) -> Unparsable {
    let (line, _) = line_and_column(text.as_bytes(), cause.span().unwrap_or_default().start);
    let explained = toml_file::parse::<IgnoredAny>(text.as_bytes(), "the config").err();
    let error = explained.unwrap_or_else(|| Error::malformed("the config is malformed").with("cause", cause.message()));
    Unparsable { line, error }
}
