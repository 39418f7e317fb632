//! What a client puts in place of `${…}`. The results are for trying and checking an entry, never for writing one.

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use sealcask_places::client_configs::Dialect;

/// The circumstances in which a client starts an entry.
#[derive(Clone, Debug)]
pub struct Surroundings {
    pub dialect: Dialect,
    pub home: PathBuf,
    /// The open project, where the config says which that is.
    pub workspace: Option<PathBuf>,
    /// The folder that the entry starts in, if that is known.
    pub cwd: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
}

enum Piece<'a> {
    Text(&'a str),
    /// What is between the braces.
    Placeholder(&'a str),
}

impl Surroundings {
    pub fn has_placeholder(&self, text: &str) -> bool {
        self.pieces(text).iter().any(|piece| matches!(piece, Piece::Placeholder(_)))
    }

    /// The user's variables that the client would put into `text`.
    pub fn variables_in<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let knowing_none = Self { variables: BTreeMap::new(), workspace: Some("/".into()), ..self.clone() };
        let names = self.pieces(text).into_iter().filter_map(|piece| match piece {
            Piece::Placeholder(placeholder) => placeholder.split(":-").next(),
            Piece::Text(_) => None,
        });
        let is_variable = move |name: &&str| {
            !name.starts_with("input:") && *name != "workspaceFolderBasename" && knowing_none.value_of(name).is_none()
        };
        names.filter(is_variable).map(|name| name.strip_prefix("env:").unwrap_or(name))
    }

    /// `None` if a value is known only to the client, as that of `${input:id}` is.
    pub fn expand(&self, text: &str) -> Option<String> {
        let value = |piece| match piece {
            Piece::Text(text) => Some(text.to_owned()),
            Piece::Placeholder(name) => self.value_of(name),
        };
        self.pieces(text).into_iter().map(value).collect()
    }

    /// Like [`Self::expand`], with `stand_in` for each value that is not known.
    pub fn expand_or(&self, text: &str, stand_in: &str) -> String {
        let value = |piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Placeholder(name) => self.value_of(name).unwrap_or_else(|| stand_in.to_owned()),
        };
        self.pieces(text).into_iter().map(value).collect()
    }

    /// The absolute path that `text` names for the entry's program.
    pub fn resolve_path(&self, text: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.expand(text)?);
        match path.strip_prefix("~") {
            Ok(below) => Some(self.home.join(below)),
            Err(_) if path.is_absolute() => Some(path),
            Err(_) => Some(self.cwd.as_ref()?.join(path)),
        }
    }

    fn value_of(&self, placeholder: &str) -> Option<String> {
        let (name, default) = placeholder.split_once(":-").map_or((placeholder, None), |(a, b)| (a, Some(b)));
        let value = match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" | "workspaceRoot" | "workspacePath" | "CLAUDE_PROJECT_DIR" => {
                self.workspace.as_ref().and_then(|folder| folder.to_str())
            }
            "workspaceFolderBasename" => self.workspace.as_ref().and_then(|folder| folder.file_name()?.to_str()),
            "userHome" | "HOME" => self.home.to_str(),
            "pathSeparator" | "/" => Some("/"),
            variable => self.variables.get(variable).map(String::as_str),
        };
        value.filter(|value| !value.is_empty() || default.is_none()).or(default).map(str::to_owned)
    }

    fn pieces<'a>(&self, text: &'a str) -> Vec<Piece<'a>> {
        let mut pieces = Vec::new();
        let mut rest = text;
        let sign = if self.dialect == Dialect::BareBraces { "{" } else { "$" };
        while let Some((before, after)) = rest.split_once(sign) {
            pieces.push(Piece::Text(before));
            let placeholder = self.placeholder_at(after);
            pieces.push(placeholder.map_or(Piece::Text(sign), |(name, _)| Piece::Placeholder(name)));
            rest = placeholder.map_or(after, |(_, rest)| rest);
        }
        pieces.push(Piece::Text(rest));
        pieces
    }

    /// The placeholder that follows a `$`, and the text after it.
    fn placeholder_at<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let is_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
        match (self.dialect, text.strip_prefix('{')) {
            (Dialect::BareBraces, _) => {
                text.split_once('}').filter(|_| text.starts_with("env:") || text.starts_with("file:"))
            }
            (Dialect::Literal, _) | (Dialect::Braces | Dialect::Variables, None) => None,
            (Dialect::Variables | Dialect::Shell, Some(braced)) => {
                let is_an_editors = |name: &str| {
                    ["workspaceFolder", "workspaceRoot", "userHome", "input:"].iter().any(|it| name.starts_with(it))
                };
                braced.split_once('}').filter(|(name, _)| !is_an_editors(name))
            }
            (_, Some(braced)) => braced.split_once('}'),
            (Dialect::Shell, None) => {
                Some(text.split_at(text.find(|character| !is_name(character)).unwrap_or(text.len())))
                    .filter(|(name, _)| !name.is_empty())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn surroundings(dialect: Dialect) -> Surroundings {
        let variables = BTreeMap::from([("V".to_owned(), "v".to_owned())]);
        Surroundings { dialect, home: "/h".into(), workspace: Some("/w".into()), cwd: Some("/w".into()), variables }
    }

    #[test]
    fn each_dialect_expands_only_its_own_placeholders() {
        let text = "$V ${V} ${env:V} ${U:-d} ${workspaceFolder} $ ${";
        assert_eq!(surroundings(Dialect::Literal).expand(text).unwrap(), text);
        assert_eq!(surroundings(Dialect::Braces).expand(text).unwrap(), "$V v v d /w $ ${");
        assert_eq!(surroundings(Dialect::Shell).expand(text).unwrap(), "v v v d ${workspaceFolder} $ ${");
        assert_eq!(surroundings(Dialect::BareBraces).expand("{env:V} {a} ${V}").unwrap(), "v {a} ${V}");
    }

    #[test]
    fn a_value_that_only_the_client_knows_is_not_guessed() {
        let braces = surroundings(Dialect::Braces);
        assert_eq!(braces.resolve_path("${input:dir}/a"), None);
        assert_eq!(braces.expand_or("${input:dir}/a", "x"), "x/a");
        assert_eq!(braces.resolve_path("~/a"), Some("/h/a".into()));
    }
}
