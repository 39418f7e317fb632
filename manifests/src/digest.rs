//! Hashes, each written as `algorithm:hex`.

use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use sha2::Digest as _;

use crate::{Error, Result, serde_as_string};

fn parse_hex<const N: usize>(text: &str, algorithm: &str) -> Result<[u8; N]> {
    text.strip_prefix(algorithm)
        .and_then(|rest| rest.strip_prefix(':'))
        .and_then(|digits| decode_lower_hex(digits.as_bytes()))
        .ok_or_else(|| {
            Error::malformed(format!("`{text}` is not a digest"))
                .help(format!("write `{algorithm}:` and {} lower-case hex digits", N * 2))
        })
}

/// Takes no branch on a digit, unlike `hex`: every launch reads two hashes for each file.
fn decode_lower_hex<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
    let is_hex = digits.iter().fold(true, |all, digit| all & (digit.is_ascii_digit() | (b'a'..=b'f').contains(digit)));
    let value = |digit: u8| (digit & 0xf) + 9 * (digit >> 6);
    (is_hex && digits.len() == 2 * N)
        .then(|| std::array::from_fn(|at| value(digits[2 * at]) << 4 | value(digits[2 * at + 1])))
}

macro_rules! digest_type {
    ($type:ident, $algorithm:literal, $hash:expr) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub [u8; 32]);

        impl $type {
            pub fn of(bytes: &[u8]) -> Self {
                Self($hash(bytes).into())
            }

            /// The digits, without the algorithm.
            pub fn hex(&self) -> String {
                hex::encode(self.0)
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                parse_hex(text, $algorithm).map(Self)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut digits = [0; 64];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
                out.write_str(concat!($algorithm, ":"))?;
                out.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, out)
            }
        }

        serde_as_string!($type);
    };
}

digest_type!(Sha256, "sha256", sha2::Sha256::digest);
digest_type!(Blake3, "blake3", blake3::hash);

/// The hash that pins a package's archive. Only strong algorithms can be expressed.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[display("{}:{}", self.algorithm(), self.hex())]
pub enum Integrity {
    Sha256(Sha256),
    Sha512([u8; 64]),
}

impl Integrity {
    pub fn algorithm(&self) -> &'static str {
        match self {
            Self::Sha256(_) => "sha256",
            Self::Sha512(_) => "sha512",
        }
    }

    pub fn hex(&self) -> String {
        match self {
            Self::Sha256(digest) => digest.hex(),
            Self::Sha512(bytes) => hex::encode(bytes),
        }
    }
}

impl FromStr for Integrity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with("sha512:") {
            parse_hex(text, "sha512").map(Self::Sha512)
        } else {
            text.parse().map(Self::Sha256)
        }
    }
}

serde_as_string!(Integrity);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_has_one_spelling() {
        let text = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(Sha256::of(b"abc"), text.parse().unwrap());
        for other in [
            &text[7..],
            &text[..70],
            &text.replace("ba78", "BA78"),
            &text.replace("ba78", "ga78"),
            &text.replace("sha256", "blake3"),
        ] {
            assert!(other.parse::<Sha256>().is_err(), "{other}");
        }
    }
}
