//! Disarming the images that a client would fetch as it renders a text: their addresses can carry data away.
//!
//! The `!` or `<` that starts one becomes a marker, and so becomes itself again when a model writes the text back.

use std::borrow::Cow;
use std::collections::BTreeSet;

use html5gum::{StartTag, Token, Tokenizer};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use sealcask_manifests::NetRule;
use url::Url;

use super::marker;

/// A parser's tree takes many times its text, so in a longer one all is disarmed that could start an image.
const MAX_PARSED_BYTES: usize = 2 << 20;
/// To disarm one image can bring another to light. After this many rounds, the rest is treated like a text too long.
const MAX_ROUNDS: usize = 6;
/// The parser may resolve no reference after it has expanded this much, and a client's would.
const MAX_EXPANDED_BYTES: usize = 100_000;
const IMAGE_TAGS: [&str; 6] = ["audio", "image", "img", "input", "source", "video"];
/// With these, any element shows an image.
const STYLING: [&str; 2] = ["background", "style"];

/// `text` without an image from outside `granted`. Adds to `count`.
pub fn disarm<'a>(text: &'a str, granted: &BTreeSet<NetRule>, count: &mut u64) -> Cow<'a, str> {
    let mut text = Cow::Borrowed(text);
    for round in 0..=MAX_ROUNDS {
        if candidates(&text).next().is_none() {
            break;
        }
        let is_parsed = round < MAX_ROUNDS && text.len() <= MAX_PARSED_BYTES;
        let starts = if is_parsed { Vec::from_iter(armed(&text, granted)) } else { candidates(&text).collect() };
        if starts.is_empty() {
            break;
        }
        *count += starts.len() as u64;
        let (mut marked, mut copied) = (String::new(), 0);
        for start in starts {
            marked.extend([&text[copied..start], &marker::for_character(text.as_bytes()[start].into())]);
            copied = start + 1;
        }
        text = Cow::Owned(marked + &text[copied..]);
    }
    text
}

fn candidates(text: &str) -> impl Iterator<Item = usize> {
    let is_candidate = |at: &usize| match &text.as_bytes()[*at..] {
        [b'!', next, ..] => *next == b'[',
        _ => tag_at(&text[*at..]).is_some_and(may_show_image),
    };
    memchr::memchr2_iter(b'!', b'<', text.as_bytes()).filter(is_candidate)
}

/// Clients differ on tables and on HTML, and what is code or a tag to one can be an image to another.
fn armed(text: &str, granted: &BTreeSet<NetRule>) -> BTreeSet<usize> {
    let without_html = text.contains('<').then(|| text.replace('<', "x"));
    let readings = [(text, Options::empty())].into_iter();
    let readings = readings.chain(text.contains('|').then_some((text, Options::ENABLE_TABLES)));
    let readings =
        readings.chain(text.contains("[^").then_some((text, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES)));
    let mut starts = BTreeSet::new();
    for (reading, options) in readings.chain(without_html.as_deref().map(|it| (it, Options::ENABLE_TABLES))) {
        // An HTML block, with spaces for the signs of the quotes and lists that it lies in.
        let mut block: Option<(usize, String)> = None;
        let mut expanded = 0;
        for (event, span) in Parser::new_ext(reading, options).into_offset_iter() {
            if let Event::Start(Tag::Link { dest_url, title, id, .. } | Tag::Image { dest_url, title, id, .. }) = &event
            {
                expanded += if id.is_empty() { 0 } else { dest_url.len() + title.len() };
            }
            if expanded >= MAX_EXPANDED_BYTES {
                return candidates(text).collect();
            }
            match event {
                Event::Start(Tag::Image { dest_url, .. }) if is_foreign(&dest_url, granted) => {
                    starts.extend([span.start])
                }
                Event::InlineHtml(html) if armed_tags(&html, granted).next().is_some() => {
                    starts.extend(text[span.clone()].match_indices('<').map(|(at, _)| span.start + at));
                }
                Event::Html(_) => {
                    let (start, html) = block.get_or_insert((span.start, String::new()));
                    html.extend(std::iter::repeat_n(' ', span.start.saturating_sub(*start + html.len())));
                    html.push_str(&text[span]);
                }
                Event::End(TagEnd::HtmlBlock) => {
                    let (start, html) = block.take().unwrap_or_default();
                    starts.extend(armed_tags(&html, granted).map(|at| start + at));
                }
                _ => {}
            }
        }
    }
    starts.retain(|start| matches!(text.as_bytes().get(*start), Some(b'!' | b'<')));
    starts
}

/// Each tag is read by itself, since sanitisers differ on where a comment or a `<textarea>` ends.
fn armed_tags(html: &str, granted: &BTreeSet<NetRule>) -> impl Iterator<Item = usize> {
    let is_armed = |tag: &str| match Tokenizer::new(tag).next() {
        Some(Ok(Token::StartTag(tag))) => fetches(&tag, granted),
        _ => true,
    };
    let is_start = move |at: &usize| tag_at(&html[*at..]).is_some_and(|tag| may_show_image(tag) && is_armed(tag));
    memchr::memchr_iter(b'<', html.as_bytes()).filter(is_start)
}

/// Up to where another may start, which keeps the work linear.
fn tag_at(html: &str) -> Option<&str> {
    let starts_tag =
        |at: &usize| html.as_bytes()[*at..].get(..2).is_some_and(|it| it[0] == b'<' && it[1].is_ascii_alphabetic());
    let end = || memchr::memchr_iter(b'<', html.as_bytes()).skip(1).find(starts_tag).unwrap_or(html.len());
    starts_tag(&0).then(|| &html[..end()])
}

fn may_show_image(tag: &str) -> bool {
    let mut words = tag.split(|it: char| !it.is_ascii_alphanumeric());
    let is_among = |word: &str, names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name));
    words.nth(1).is_some_and(|name| is_among(name, &IMAGE_TAGS)) || words.any(|word| is_among(word, &STYLING))
}

fn fetches(tag: &StartTag<()>, granted: &BTreeSet<NetRule>) -> bool {
    let is_image = IMAGE_TAGS.iter().any(|name| tag.name.as_slice() == name.as_bytes());
    tag.attributes.iter().any(|(name, value)| {
        let value = String::from_utf8_lossy(value);
        let any_piece = |signs: &str| {
            value.split(|it: char| it.is_whitespace() || signs.contains(it)).any(|it| is_foreign(it, granted))
        };
        match name.as_slice() {
            b"src" | b"href" | b"xlink:href" | b"poster" if is_image => is_foreign(&value, granted),
            b"srcset" if is_image => any_piece(","),
            b"background" => is_foreign(&value, granted),
            b"style" => value.contains('(') && (value.contains('\\') || any_piece("()\"'")),
            _ => false,
        }
    })
}

fn is_foreign(address: &str, granted: &BTreeSet<NetRule>) -> bool {
    const OWN: &str = "client.invalid";
    let url = Url::parse(address).or_else(|_| Url::parse(&format!("https://{OWN}"))?.join(address));
    // A renderer escapes a backslash, and a browser then reads another host than we would.
    let is_ambiguous = address.contains('\\') && address.contains('@');
    let Ok(url) = url else { return true };
    url.host_str().filter(|host| *host != OWN).is_some_and(|host| {
        let wanted = url.port_or_known_default().and_then(|port| format!("{host}:{port}").parse::<NetRule>().ok());
        let covers =
            |rule: &NetRule| wanted.iter().any(|it| rule.clone().by_usual_name().covers(&it.clone().by_usual_name()));
        is_ambiguous || !granted.iter().any(covers)
    }) || (is_ambiguous && address.contains("//"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::tokens::quote;

    fn disarmed(text: &str) -> String {
        disarm(text, &["ok.test:443".parse().unwrap()].into(), &mut 0).into_owned()
    }

    #[test]
    fn an_image_from_elsewhere_is_disarmed_and_comes_back_whole() {
        let images = [
            "![a](https://evil.test/?x)",
            "![a][r]\n\n[r]: <https://evil.test/a b>",
            "![r]\n\n[R]: //evil.test",
            "![a](&#104;ttps://evil.test) ![b](http:evil.test)",
            "![a](https://ok.test@evil.test)",
            "![a](https://ok.test\\@evil.test) ![a](https://ok.test\\\\@evil.test)",
            "![![a](https://evil.test)](https://evil.test/b)",
            "see <IMG alt='>' SRC=https://evil.test> here",
            "> <img\n> src='https://evil.test'>",
            "> a <img\n> src='https://evil.test'>",
            "<picture><source srcset='a.png 1x,https://evil.test 2x'></picture>",
            "<div title='<b' style='background:url(https://evil.test)'>",
            "x[^1]\n\n[^1]: ![a](https://evil.test)",
            &format!("{}![a][e]\n\n[x]: /{}\n[e]: //evil.test", "[x] ".repeat(101), "a".repeat(1000)),
            "<div>\n![a](https://evil.test)\n</div>",
            "<textarea><!--</textarea><img/src=//evil.test>-->",
            "a|b\n-|-\n`|![a](https://evil.test)`",
        ];
        for text in images {
            let safe = disarmed(text);
            assert!(!safe.contains("![") && armed(&safe, &BTreeSet::new()).is_empty() && safe != text, "{safe}");
            assert_eq!(marker::restore(&quote(&safe)).ok().unwrap(), quote(text));
        }
    }

    #[test]
    fn all_else_survives() {
        let texts = [
            "![a](https://ok.test/a.png) ![b](b.png) ![c](data:image/png;base64,AAAA) [link](https://evil.test)",
            "`![a](https://evil.test)`\n\n```\n<img src='https://evil.test'>\n```\n\n    ![a](https://evil.test)",
            "\\![a](https://evil.test) #![allow(x)] vec![1, 2] a <img b",
            "<p style='color:rgb(0,0,0)'><img src='logo.png' alt='https://evil.test'><a href='https://evil.test'>",
        ];
        texts.into_iter().for_each(|text| assert_eq!(disarmed(text), text));
    }

    #[test]
    fn what_is_too_long_to_parse_has_no_image_left() {
        assert!(!disarmed(&"`![a](b)` <img ".repeat(MAX_PARSED_BYTES / 10)).contains(['!', '<']));
    }
}
