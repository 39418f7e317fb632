//! Cutting a long result down to the host's budget.

use sealcask_manifests::ByteSize;

use super::schema::{Schema, Validity};
use crate::wire::tokens::{self, Token, quote};
use crate::wire::{Object, elements, write};

/// No string in `structuredContent` is cut shorter than this, since short ones are names and codes.
const MIN_STRING_BYTES: usize = 32;

/// A tool's result within the budget, or `None` if it already is.
///
/// `content` and `structuredContent` each get the whole budget, since they usually say the same thing.
pub(crate) fn cut_call(result: &Object<'_>, budget: ByteSize, output: Option<&Schema>) -> Option<String> {
    let limit = usize::try_from(budget.0).unwrap_or(usize::MAX);
    let blocks = result.get("content").and_then(elements).unwrap_or_default();
    let structured = result.get("structuredContent").filter(|json| json.len() > limit);
    let cut = cut_blocks(&blocks, limit);
    if cut.is_none() && structured.is_none() {
        return None;
    }
    let mut blocks = cut.unwrap_or_else(|| blocks.into_iter().map(str::to_owned).collect());
    blocks.push(write::note(notice(budget)));
    let content = write::array(&blocks);
    let result = result.clone().with("content", &content);
    let is_valid = |json: &String| output.is_none_or(|schema| !matches!(schema.check(json), Validity::Invalid(_)));
    Some(match structured.map(|json| cut_strings(json, limit).filter(is_valid)) {
        None => result.to_string(),
        Some(Some(shorter)) => result.with("structuredContent", &shorter).to_string(),
        // Clients reject a success without the structure that the tool promises.
        Some(None) if output.is_some() => result.without("structuredContent").with("isError", "true").to_string(),
        Some(None) => result.without("structuredContent").to_string(),
    })
}

/// The result of `resources/read` within the budget, or `None` if it already is.
pub(crate) fn cut_resource(result: &Object<'_>, budget: ByteSize) -> Option<String> {
    let contents = elements(result.get("contents")?)?;
    let mut kept = cut_blocks(&contents, usize::try_from(budget.0).ok()?)?;
    let uri = Object::parse(contents[0]).and_then(|first| first.get("uri")).unwrap_or("\"sealcask:note\"");
    kept.push(format!(
        r#"{{"uri":{uri},"mimeType":"text/plain","text":{}}}"#,
        quote(&format!("sealcask: {}", notice(budget)))
    ));
    Some(result.clone().with("contents", &write::array(&kept)).to_string())
}

fn notice(budget: ByteSize) -> String {
    format!("this result was cut (truncated) to the host's budget of {budget}; ask for less at a time")
}

/// The blocks that fit, the last of them perhaps in part, or `None` if all do. Text counts by its own length.
fn cut_blocks(blocks: &[&str], limit: usize) -> Option<Vec<String>> {
    let (mut kept, mut left) = (Vec::new(), limit);
    for json in blocks {
        let block = Object::parse(json).unwrap_or_default();
        let resource = block.object("resource");
        let text = block.string("text").or_else(|| resource.string("text"));
        if let Some(rest) = left.checked_sub(text.as_ref().map_or(json.len(), |text| text.len())) {
            kept.push((*json).to_owned());
            left = rest;
            continue;
        }
        if let Some(text) = text.filter(|_| left > 0) {
            let start = quote(&text[..text.floor_char_boundary(left)]);
            kept.push(if block.get("text").is_some() {
                block.with("text", &start).to_string()
            } else {
                block.with("resource", &resource.with("text", &start).to_string()).to_string()
            });
        }
        return Some(kept);
    }
    None
}

/// `json` with its longest strings shortened until it fits, if that is enough.
fn cut_strings(json: &str, limit: usize) -> Option<String> {
    let mut shorter = json.to_owned();
    let mut longest = limit;
    while shorter.len() > limit {
        longest = Some(longest * 3 / 4).filter(|longest| *longest >= MIN_STRING_BYTES)?;
        let cut = tokens::rewrite(&shorter, |token, spelt| {
            let text = (token == Token::String && spelt.len() > longest).then(|| tokens::decode(spelt).text)?;
            (text.len() > longest).then(|| format!("{}…", &text[..text.floor_char_boundary(longest)]))
        });
        shorter = cut.into_owned();
    }
    Some(shorter)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::to_value;
    use serde_json::{Value, json};

    fn cut(result: &Value, output: Option<Value>) -> Option<Value> {
        let text =
            cut_call(&Object::parse(&result.to_string()).unwrap(), ByteSize(101), output.map(Schema::new).as_ref());
        text.map(|text| to_value(&text).unwrap())
    }

    #[test]
    fn text_is_cut_between_characters_and_later_blocks_go() {
        let text = |text: &str| json!({"type": "text", "text": text});
        assert_eq!(cut(&json!({"content": [text(&"a".repeat(101))]}), None), None);
        let result = cut(&json!({"content": [text(&"é".repeat(60)), text("more")]}), None).unwrap();
        assert_eq!(result["content"][0], text(&"é".repeat(50)));
        assert!(result["content"][1]["text"].as_str().unwrap().contains("was cut"));
        assert_eq!(result["content"].as_array().unwrap().len(), 2);
    }

    #[test]
    fn structured_content_stays_valid_or_the_result_becomes_an_error() {
        let schema = json!({"required": ["page"]});
        let shortened = cut(&json!({"structuredContent": {"page": "a".repeat(500)}}), Some(schema.clone())).unwrap();
        assert!(shortened["structuredContent"].to_string().len() <= 101 && shortened.get("isError").is_none());
        let dropped = cut(&json!({"structuredContent": {"page": vec![1; 500]}}), Some(schema)).unwrap();
        assert!(dropped.get("structuredContent").is_none() && dropped["isError"] == true);
    }
}
