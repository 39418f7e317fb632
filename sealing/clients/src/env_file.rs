//! The dotenv files that `envFile` names.

use sealcask_manifests::{Result, text};

use crate::credential::is_credential_name;

#[derive(Clone, Default)]
pub struct EnvFile {
    /// What it sets, where a quoted value may run over many lines.
    pub variables: Vec<(String, String)>,
    /// What the lines inside such values would set. VS Code reads each line on its own.
    pub within_values: Vec<(String, String)>,
}

impl EnvFile {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes)?.text.replace("\r\n", "\n").replace('\r', "\n");
        let (mut file, mut offset, mut value_end) = (Self::default(), 0, 0);
        for line in text.split('\n') {
            if offset < value_end {
                file.within_values.extend(assignment(line).map(|(name, value, _)| (name, value)));
            } else if let Some((name, value, rest)) = assignment(&text[offset..]) {
                file.variables.push((name, value));
                value_end = text.len() - rest.len();
            }
            offset += line.len() + 1;
        }
        Ok(file)
    }
}

/// The name and the value that `text` starts with, and what follows them.
fn assignment(text: &str) -> Option<(String, String, &str)> {
    let sign = text.find(['=', ':', '\n']).filter(|sign| !text[*sign..].starts_with('\n'))?;
    let name = match text[..sign].split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if !name.starts_with('#') => name,
        _ => return None,
    };
    let written = text[sign + 1..].trim_start_matches([' ', '\t']);
    let (value, rest) = quoted(written).unwrap_or_else(|| {
        let (value, rest) = written.split_at(written.find(['#', '\n']).unwrap_or(written.len()));
        (value.trim().to_owned(), rest)
    });
    // The last line of an unquoted key in base64 ends in `=`, and must not be copied anywhere as a name.
    let is_word = name.contains('_') || (is_credential_name(name) && name.chars().all(char::is_alphabetic));
    let is_padding = value.trim_start_matches('=').is_empty() && name.contains(char::is_lowercase) && !is_word;
    (!is_padding).then(|| (name.to_owned(), value, rest))
}

fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let ends_the_line = |end: &usize| {
        text[end + 1..].trim_start_matches([' ', '\t']).chars().next().is_none_or(|next| "#\n".contains(next))
    };
    let mut ends = text.match_indices(quote).map(|(end, _)| end).skip(1);
    let end = ends.find(|end| !text[..*end].ends_with('\\')).filter(ends_the_line)?;
    let inner = &text[1..end];
    Some((
        if quote == '"' { inner.replace("\\n", "\n").replace("\\r", "\r") } else { inner.to_owned() },
        &text[end + 1..],
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(variables: &[(String, String)]) -> Vec<(&str, &str)> {
        variables.iter().map(|(name, value)| (&**name, &**value)).collect()
    }

    #[test]
    fn every_spelling_of_an_assignment_counts() {
        let text = "\u{feff}# A=0\r\nexport B = \"x # y\" # c\r\nC=/data\t# c\nD: 2#c\nnot one\rE=\napi_key=\nQUJD1a==\nF=\"a\\\"b\"";
        let expected = [("B", "x # y"), ("C", "/data"), ("D", "2"), ("E", ""), ("api_key", ""), ("F", "a\\\"b")];
        assert_eq!(pairs(&EnvFile::parse(text.as_bytes()).unwrap().variables), expected);
    }

    #[test]
    fn the_lines_of_a_quoted_value_are_kept_apart_from_the_variables() {
        let file = EnvFile::parse(b"KEY='one\r\nPart: two\r\nLD_PRELOAD=x\r\n'\r\nA='open\nB='closed'").unwrap();
        assert_eq!(
            pairs(&file.variables),
            [("KEY", "one\nPart: two\nLD_PRELOAD=x\n"), ("A", "'open"), ("B", "closed")]
        );
        assert_eq!(pairs(&file.within_values), [("Part", "two"), ("LD_PRELOAD", "x")]);
    }
}
