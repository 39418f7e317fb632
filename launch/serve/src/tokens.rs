//! The token file. Only the tokens' hashes are kept, so looking one up tells nothing of the others.

use std::collections::BTreeMap;
use std::path::Path;

use sealcask_manifests::{Error, Result, Sha256, text};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 64;
/// For an address that other machines can reach.
pub(crate) const MIN_TOKEN_BYTES: usize = 16;

/// Each holder's name.
pub(crate) type Tokens = BTreeMap<Sha256, String>;

pub(crate) fn read(path: &Path, min_bytes: usize) -> Result<Tokens> {
    sealcask_host::check_mode_alone(path)?;
    parse(&sealcask_places::read_bounded(path, MAX_FILE_BYTES)?, min_bytes).map_err(|error| error.in_file(path))
}

/// No error quotes a line.
fn parse(bytes: &[u8], min_bytes: usize) -> Result<Tokens> {
    let (text, mut tokens) = (text::decode(bytes)?.text.replace("\r\n", "\n"), Tokens::new());
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let flaw = |what: &str| {
            Error::malformed(what)
                .with("at", format!("line {number}"))
                .help("write `NAME TOKEN` or `TOKEN`; `openssl rand -hex 32` makes one")
        };
        let words = Vec::from_iter(line.split_whitespace().take_while(|word| !word.starts_with('#')));
        let (name, token) = match words[..] {
            [] => continue,
            [token] => (format!("line-{number}"), token),
            // A name goes into the log, so it must not be a token that was written first.
            [name, token] if name.len() > token.len().min(MAX_NAME_BYTES) => {
                return Err(flaw("a name is longer than its token, or than 64 bytes"));
            }
            [name, token] => (name.to_owned(), token),
            _ => return Err(flaw("a line has more than a name and a token")),
        };
        // RFC 6750 section 2.1.
        if !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte)) {
            return Err(flaw("a token has a character that is no ASCII letter or digit, and none of `-._~+/=`"));
        }
        if token.len() < min_bytes {
            return Err(flaw(&format!(
                "a token is shorter than the {min_bytes} characters that an address beyond loopback takes"
            )));
        }
        if tokens.insert(Sha256::of(token.as_bytes()), name).is_some() {
            return Err(flaw("a token is there twice, so its holders would share a jail"));
        }
    }
    if tokens.is_empty() {
        return Err(Error::malformed("the token file has no token").help("`openssl rand -hex 32` makes one"));
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_the_same_tokens_however_it_was_saved() {
        let clean = parse(b"# team\nann token-of-ann\n\nsecond-token\n", 0).unwrap();
        assert_eq!(clean[&Sha256::of(b"second-token")], "line-4");
        for saved in [
            "\u{feff}# team\r\nann\ttoken-of-ann \r\n\r\nsecond-token",
            "# team\rann\u{a0}token-of-ann # hers\r\rsecond-token\r",
        ] {
            assert_eq!(parse(saved.as_bytes(), 0).unwrap(), clean);
        }
    }

    #[test]
    fn no_refusal_repeats_a_token() {
        for text in [
            "hush-hush-hush-hush ann",
            "a b hush",
            "\"hush-hush-hush-hush\"",
            "hush",
            "hush-hush-hush-hush\nhush-hush-hush-hush",
        ] {
            assert!(!parse(text.as_bytes(), MIN_TOKEN_BYTES).unwrap_err().summary().contains("hush"), "{text}");
        }
    }
}
