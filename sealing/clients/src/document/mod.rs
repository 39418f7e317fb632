//! JSONC and TOML as one tree, in which every value knows its bytes.

mod from_json;
mod from_toml;
pub(crate) mod front_matter;

use std::ops::Range;
use std::path::Path;

use sealcask_manifests::Error;

pub(crate) type Span = Range<usize>;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub span: Span,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// In the file's order, with any repeated key. A TOML table that is not inline has no braces.
    Table {
        members: Vec<Member>,
        has_braces: bool,
    },
    List(Vec<Node>),
    /// A string's value, or a number or boolean as it is written.
    Scalar(String),
    Null,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub key: String,
    pub key_span: Span,
    pub node: Node,
}

/// A file that cannot be parsed. The error never quotes it.
#[derive(Debug)]
pub struct Unparsable {
    pub line: usize,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Json,
    Toml,
}

impl Syntax {
    pub(crate) fn of(path: &Path, text: &str) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("toml") => Self::Toml,
            Some("json" | "jsonc") => Self::Json,
            _ if text[Self::Json.skip_trivia(text, 0)..].starts_with('{') => Self::Json,
            _ => Self::Toml,
        }
    }

    pub(crate) fn parse(self, text: &str) -> Result<Node, Unparsable> {
        match self {
            Self::Json => from_json::parse(text),
            Self::Toml => from_toml::parse(text),
        }
    }

    pub(crate) fn quote(self, text: &str) -> String {
        let json = serde_json::Value::from(text).to_string();
        match self {
            Self::Json => json,
            // TOML reads JSON's escapes, and forbids one more character.
            Self::Toml => json.replace('\u{7f}', "\\u007f"),
        }
    }

    /// The length of the comment that `text` starts with.
    pub(crate) fn comment_length(self, text: &str) -> Option<usize> {
        let opener = if self == Self::Json { "//" } else { "#" };
        if text.starts_with(opener) {
            return Some(text.find(['\r', '\n']).unwrap_or(text.len()));
        }
        let block = text.strip_prefix("/*").filter(|_| self == Self::Json)?;
        Some(block.find("*/").map_or(text.len(), |end| end + "/**/".len()))
    }

    /// The first offset from `offset` on that is neither white space nor in a comment.
    pub(crate) fn skip_trivia(self, text: &str, offset: usize) -> usize {
        let mut rest = text[offset..].trim_start();
        while let Some(length) = self.comment_length(rest) {
            rest = rest[length..].trim_start();
        }
        text.len() - rest.len()
    }
}

impl Node {
    /// Empty for anything but a table.
    pub(crate) fn members(&self) -> &[Member] {
        match &self.value {
            Value::Table { members, .. } => members,
            _ => &[],
        }
    }

    /// Some clients match keys in any case, so a `Command` must not go unseen. A null counts as absent.
    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        let is_set = |member: &&Member| !matches!(member.node.value, Value::Null);
        self.members().iter().filter(is_set).find(|member| member.key.eq_ignore_ascii_case(key))
    }

    pub(crate) fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// Whether any value in it is the name of a program that fetches servers.
    pub(crate) fn names_a_launcher(&self) -> bool {
        match &self.value {
            Value::Table { members, .. } => {
                members.iter().any(|member| member.key != "hooks" && member.node.names_a_launcher())
            }
            Value::List(elements) => elements.iter().any(Self::names_a_launcher),
            Value::Scalar(word) => ["npx", "uvx", "bunx", "pipx"].contains(&word.as_str()),
            Value::Null => false,
        }
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self.value, Value::Table { .. })
    }
}
