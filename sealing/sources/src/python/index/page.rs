//! A project's page on an index, as JSON (PEP 691) or HTML (PEP 503).

use std::collections::BTreeMap;
use std::path::Path;

use html5gum::{StartTag, Token, Tokenizer};
use jiff::Timestamp;
use sealcask_manifests::{Checksum, Error, Result, Sha256};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

/// One file on a page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub(super) file_name: String,
    pub(super) url: Url,
    pub(super) sha256: Option<Sha256>,
    pub(super) size: Option<u64>,
    pub(super) uploaded: Option<Timestamp>,
    pub(super) requires_python: Option<String>,
    pub(super) is_yanked: bool,
    /// Where its attestations are (PEP 740).
    pub(super) provenance: Option<Url>,
}

impl Link {
    pub(super) fn to_file(path: &Path) -> Option<Self> {
        Some(Self {
            file_name: path.file_name()?.to_str()?.to_owned(),
            url: Url::from_file_path(path).ok()?,
            sha256: None,
            size: None,
            uploaded: None,
            requires_python: None,
            is_yanked: false,
            provenance: None,
        })
    }
}

#[derive(Deserialize)]
struct JsonPage {
    files: Vec<JsonFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct JsonFile {
    filename: String,
    url: String,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
    size: Option<u64>,
    upload_time: Option<String>,
    requires_python: Option<String>,
    yanked: Option<Value>,
    provenance: Option<Value>,
}

/// `address` is the page's own, against which relative links are resolved.
pub(super) fn parse(bytes: &[u8], address: &Url) -> Result<Vec<Link>> {
    let text = String::from_utf8_lossy(bytes);
    let mut links =
        if text.trim_start().starts_with('{') { parse_json(&text, address)? } else { parse_html(&text, address) };
    // A page must not point at this machine's files.
    links.retain(|link| matches!(link.url.scheme(), "http" | "https"));
    Ok(links)
}

fn parse_json(json: &str, address: &Url) -> Result<Vec<Link>> {
    let page: JsonPage = serde_json::from_str(json)
        .map_err(|cause| Error::malformed("the index sent a page that cannot be read").with("cause", cause))?;
    let links = page.files.into_iter().filter_map(|file| {
        Some(Link {
            url: address.join(&file.url).ok()?,
            sha256: file.hashes.get("sha256").and_then(|digits| sha256(digits)),
            size: file.size,
            uploaded: file.upload_time.and_then(|time| time.parse().ok()),
            requires_python: file.requires_python,
            is_yanked: file.yanked.is_some_and(|yanked| yanked != false),
            provenance: file.provenance.and_then(|it| address.join(it.as_str()?).ok()),
            file_name: file.filename,
        })
    });
    Ok(links.collect())
}

fn parse_html(html: &str, address: &Url) -> Vec<Link> {
    let tags = |wanted: &'static [u8]| {
        Tokenizer::new(html).flatten().filter_map(move |token| match token {
            Token::StartTag(tag) if tag.name.as_slice() == wanted => Some(tag),
            _ => None,
        })
    };
    let attribute =
        |tag: &StartTag<()>, name: &str| String::from_utf8(tag.attributes.get(name.as_bytes())?.to_vec()).ok();
    let base = tags(b"base").find_map(|tag| address.join(&attribute(&tag, "href")?).ok());
    let links = tags(b"a").filter_map(|tag| {
        let mut url = base.as_ref().unwrap_or(address).join(&attribute(&tag, "href")?).ok()?;
        let sha256 = url.fragment().and_then(|fragment| sha256(fragment.strip_prefix("sha256=")?));
        url.set_fragment(None);
        Some(Link {
            file_name: crate::address::file_name(&url)?,
            url,
            sha256,
            size: attribute(&tag, "data-size").and_then(|size| size.parse().ok()),
            uploaded: attribute(&tag, "data-upload-time").and_then(|time| time.parse().ok()),
            requires_python: attribute(&tag, "data-requires-python"),
            is_yanked: attribute(&tag, "data-yanked").is_some(),
            provenance: attribute(&tag, "data-provenance").and_then(|it| address.join(&it).ok()),
        })
    });
    links.collect()
}

fn sha256(digits: &str) -> Option<Sha256> {
    digits.parse().ok().map(|Checksum(sha256)| sha256)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_a_page_give_the_same_links() {
        let hash = Sha256::of(b"").hex();
        let html = format!(
            "<abbr href=no><!-- <a href=no.zip> --><A data-requires-python='>=3.10,&lt;4' data-yanked\n HREF=\"../../f/a-1%2Bx.zip?b=1&amp;c=&#x32;#sha256={hash}\">a</a>"
        );
        let json = format!(
            r#"{{"files": [{{"filename": "a-1+x.zip", "url": "/f/a-1%2Bx.zip?b=1&c=2", "hashes": {{"sha256": "{hash}"}},
                "requires-python": ">=3.10,<4", "yanked": "broken"}}]}}"#
        );
        let links = |page: &str| parse(page.as_bytes(), &"https://a.test/simple/a/".parse().unwrap()).unwrap();
        assert_eq!(links(&html), links(&json));
        assert_eq!(links(&html)[0].url.as_str(), "https://a.test/f/a-1%2Bx.zip?b=1&c=2");
    }
}
