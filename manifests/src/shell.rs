//! Text as one word of a command that the user may paste.

use std::fmt::Display;

use crate::text::one_line;

/// A POSIX shell reads the result as exactly `text`, also after [`one_line`].
pub fn word(text: impl Display) -> String {
    let text = text.to_string();
    let is_plain = |character: char| character.is_alphanumeric() || "%+,-./:=@_".contains(character);
    if one_line(&text) != text {
        let escaped = |byte: u8| {
            if is_plain(byte.into()) && byte.is_ascii() { char::from(byte).into() } else { format!("\\{byte:03o}") }
        };
        format!("$'{}'", text.bytes().map(escaped).collect::<String>())
    } else if text.chars().all(is_plain) && !text.is_empty() && !text.starts_with('=') {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Like [`word`], for a file's name, which must not be taken for a flag.
pub fn file(path: impl Display) -> String {
    let path = path.to_string();
    word(if path.starts_with('-') { format!("./{path}") } else { path })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_word_back_and_does_nothing_else() {
        for text in
            ["a.cask", "", "My Server", "x; exit 3 #", "it's $(exit) `exit`", "~/*", "a\nb\u{1b}1\u{202e}é", "!!"]
        {
            let line = format!("printf '<%s>' {}", one_line(&word(text)));
            let printed = std::process::Command::new("bash").args(["-c", &line]).output().unwrap().stdout;
            assert_eq!(String::from_utf8(printed).unwrap(), format!("<{text}>"));
        }
        assert_eq!([word("files=net:a.test:443"), file("-a.cask")], ["files=net:a.test:443", "./-a.cask"]);
    }
}
