//! The dotenv files that `envFile` names.

use sealcask_manifests::{Result, text};

/// The variables that the file sets.
///
/// Clients read these files with different libraries, so every line that one of them would take for an assignment
/// counts, even inside another's quoted value.
pub fn parse_env_file(bytes: &[u8]) -> Result<Vec<(String, String)>> {
    let text = text::decode(bytes)?.text;
    let mut variables = Vec::new();
    let mut rest = text.as_str();
    while !rest.is_empty() {
        variables.extend(assignment(rest));
        rest = rest.split_once(['\n', '\r']).map_or("", |(_, next)| next);
    }
    Ok(variables)
}

/// The assignment on the first line of `text`. A quoted value may run on over later lines.
fn assignment(text: &str) -> Option<(String, String)> {
    let sign = text.find(['=', ':', '\n', '\r']).filter(|sign| text[*sign..].starts_with(['=', ':']))?;
    let name = match text[..sign].split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return None,
    };
    let value = text[sign + 1..].trim_start_matches([' ', '\t']);
    // The last line of a key in base64 ends in `=`, and must not be copied anywhere as a name.
    let is_padding = value.trim_start_matches('=').split(['\n', '\r']).next().is_some_and(str::is_empty);
    if name.starts_with('#') || (is_padding && name.contains(|character: char| character.is_ascii_lowercase())) {
        return None;
    }
    let quoted = ['"', '\'', '`'].into_iter().find_map(|quote| value.strip_prefix(quote)?.split_once(quote));
    let value = match quoted {
        Some((inner, _)) if value.starts_with('"') => inner.replace("\\n", "\n"),
        Some((inner, _)) => inner.to_owned(),
        None => value.split(['\n', '\r']).next()?.split(" #").next()?.trim().to_owned(),
    };
    Some((name.to_owned(), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_assignment_counts() {
        let file = "\u{feff}# A=0\r\nexport B = \"x y\" # c\r\nC='1\nabc=\n'\nD: 2 # c\nnot one\rE=";
        let variables = parse_env_file(file.as_bytes()).unwrap();
        let variables: Vec<(&str, &str)> = variables.iter().map(|(name, value)| (&**name, &**value)).collect();
        assert_eq!(variables, [("B", "x y"), ("C", "1\nabc=\n"), ("D", "2"), ("E", "")]);
    }
}
