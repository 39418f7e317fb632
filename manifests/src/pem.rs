//! PEM as people paste it: indented, rewrapped, on one line, or with any line ends. RFC 7468 calls this lax parsing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::{Error, Result, text};

pub struct Block {
    pub label: String,
    pub bytes: Vec<u8>,
}

/// Every block in the file, of which there is at least one. An error never quotes the file: it may be a secret.
pub fn parse(bytes: &[u8]) -> Result<Vec<Block>> {
    let not_pem = || {
        Error::malformed("this is not a PEM key").help("a key starts with a line such as `-----BEGIN PUBLIC KEY-----`")
    };
    let text = text::decode(bytes).map_err(|_| not_pem())?.text;
    let blocks = text.split("-----BEGIN ").skip(1).map(parse_block).collect::<Result<Vec<_>>>()?;
    if blocks.is_empty() { Err(not_pem()) } else { Ok(blocks) }
}

fn parse_block(text: &str) -> Result<Block> {
    let damaged = |cause: &str| Error::malformed(format!("the PEM key {cause}")).help("copy the whole key again");
    let is_label = |label: &str| label.len() < 64 && !label.contains('\n');
    let (label, rest) =
        text.split_once("-----").filter(|(label, _)| is_label(label)).ok_or_else(|| damaged("has no label"))?;
    let (body, _) = rest.split_once(&format!("-----END {label}-----")).ok_or_else(|| damaged("has no END line"))?;
    if body.contains("Proc-Type:") {
        return Err(Error::malformed("the key has OpenSSL's legacy encryption, which sealcask does not read")
            .help("decrypt it with `openssl pkey`, and protect it again with `cosign import-key-pair`"));
    }
    let digits: String = body.split_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(digits).map_err(|_| damaged("is not valid base64"))?;
    Ok(Block { label: label.to_owned(), bytes })
}

pub fn encode(label: &str, bytes: &[u8]) -> String {
    let lines: String = bytes.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_and_surrounding_text_do_not_matter() {
        let clean = encode("X", &[9; 100]);
        for text in [clean.replace('\n', "\r\n"), clean.replace('\n', ""), clean.replace('\n', "\n\t ")] {
            assert_eq!(parse(format!("\u{feff}note\n{text}more").as_bytes()).unwrap()[0].bytes, [9; 100]);
        }
        assert!(parse(&clean.as_bytes()[..80]).is_err());
    }
}
