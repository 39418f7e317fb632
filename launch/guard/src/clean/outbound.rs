//! Finding credentials in what a model is about to hand to a server that has network.

use memchr::memmem;
use percent_encoding::percent_decode_str;
use sealcask_manifests::token_formats;

use super::secrets::{PRIVATE_KEY, Secrets, is_common};
use crate::wire::tokens::{self, Token};

const OF_ANOTHER: &str = "a secret of another server in this gateway";

#[derive(Default)]
pub struct Outbound {
    /// All that the server was given. To hand it any of that again tells it nothing.
    own: Vec<Vec<u8>>,
    others: Secrets,
}

impl Outbound {
    pub fn new<'a>(own: impl Iterator<Item = &'a [u8]>, others: impl Iterator<Item = (&'a str, &'a [u8])>) -> Self {
        let own = Vec::from_iter(own.map(<[u8]>::to_vec));
        let others = others.filter(|(_, value)| !is_common(value) && !own.iter().any(|it| it == value));
        Self { others: Secrets::new(others.map(|(_, value)| (OF_ANOTHER, value))), own }
    }

    /// The kind of the first credential in `json` that is not the server's own.
    pub(crate) fn find(&self, json: &str) -> Option<&'static str> {
        tokens::tokens(json).find_map(|(token, span)| match token {
            Token::Key | Token::String => self.find_in(&tokens::decode(&json[span]).text),
            Token::Scalar => self.find_in(&json[span]),
            Token::Open | Token::Close => None,
        })
    }

    fn find_in(&self, text: &str) -> Option<&'static str> {
        let is_foreign = |found: &[u8]| self.own.iter().all(|own| memmem::find(own, found).is_none());
        let secrets = self.others.find(text.as_bytes(), "");
        if let Some((_, name)) = secrets.into_iter().find(|(span, _)| is_foreign(&text.as_bytes()[span.clone()])) {
            return Some(if name == PRIVATE_KEY { "a private key" } else { OF_ANOTHER });
        }
        let text = percent_decode_str(text).decode_utf8_lossy();
        token_formats::find(&text).find(|(span, _)| is_foreign(text[span.clone()].as_bytes())).map(|(_, kind)| kind)
    }
}
