//! The domains that an MCP App asks its client to let it reach. An app is the server's code, run outside the jail.

use std::borrow::Cow;
use std::collections::BTreeSet;

use memchr::memmem;
use sealcask_manifests::NetRule;
use serde_json::{Value, json};

use crate::wire::tokens::{self, Token};
use crate::wire::{Object, elements, write};

/// These lead nowhere.
const LOCAL_SOURCES: [&str; 2] = ["data:", "blob:"];

/// The definition of each domain that a content security policy in `json` names.
pub fn domains(json: &str) -> Vec<Value> {
    let mut found = BTreeSet::new();
    retain(json, |domain| found.insert(domain.to_owned()));
    found.iter().map(|domain| definition(domain)).collect()
}

pub(crate) fn definition(domain: &str) -> Value {
    json!({"name": domain})
}

/// `json` with only the domains that are allowed. A policy keeps nothing but lists of them.
pub(crate) fn retain(json: &str, mut is_allowed: impl FnMut(&str) -> bool) -> Cow<'_, str> {
    if !["csp", "CSP", "\\u00"].iter().any(|sign| memmem::find(json.as_bytes(), sign.as_bytes()).is_some()) {
        return Cow::Borrowed(json);
    }
    let (mut kept, mut copied) = (String::new(), 0);
    let mut path: Vec<Cow<'_, str>> = Vec::new();
    // Where the policy in hand starts, and the length of its path.
    let mut policy = None;
    for (token, span) in tokens::tokens(json) {
        if policy.is_none() && !matches!(token, Token::Key | Token::Close) && is_policy(&path) {
            policy = Some((span.start, path.len()));
        }
        match (token, path.last_mut()) {
            (Token::Open, _) => path.push(Cow::Borrowed("")),
            (Token::Close, _) => drop(path.pop()),
            (Token::Key, Some(key)) => *key = tokens::decode(&json[span.clone()]).text,
            _ => {}
        }
        if let Some((start, _)) = policy.take_if(|(_, depth)| *depth == path.len())
            && let Some(bounded) = bound(&json[start..span.end], &mut is_allowed)
        {
            kept.extend([&json[copied..start], &bounded]);
            copied = span.end;
        }
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(kept + &json[copied..]) }
}

/// The destination that `domain` stands for, unless it is more than one origin or one wildcard below a name.
pub(crate) fn destination(domain: &str) -> Option<NetRule> {
    // A client joins the domains into a header, in which any other character could start a source of its own.
    let is_plain = domain.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:/*[]%@".contains(&byte));
    let (scheme, rest) = domain.split_once("://").unwrap_or(("https", domain));
    let port = match scheme {
        "https" | "wss" => 443,
        "http" | "ws" => 80,
        _ => return None,
    };
    let host = rest.split('/').next().filter(|host| is_plain && *host != "public")?;
    host.parse().or_else(|_| format!("{host}:{port}").parse()).ok()
}

fn is_policy(path: &[Cow<'_, str>]) -> bool {
    let is_named = match path {
        [.., meta, ui, csp] if csp == "csp" => meta == "_meta" && ui == "ui",
        [.., meta, key] => meta == "_meta" && (key == "ui/csp" || key == "openai/widgetCSP"),
        _ => false,
    };
    is_named && !path.iter().any(|key| key == "structuredContent")
}

/// The policy with only what is allowed, if that is not all of it.
fn bound(policy: &str, is_allowed: &mut impl FnMut(&str) -> bool) -> Option<String> {
    let Some(lists) = Object::parse(policy) else { return (policy != "null").then(|| "{}".to_owned()) };
    let mut is_whole = true;
    let members = lists.members().filter(|(_, list)| *list != "null").map(|(key, list)| {
        let mut sources = elements(list).unwrap_or_else(|| vec!["null"]);
        sources.retain(|source| {
            let domain = source.starts_with('"').then(|| tokens::decode(source).text);
            let is_kept = domain.is_some_and(|domain| LOCAL_SOURCES.contains(&&*domain) || is_allowed(&domain));
            is_whole &= is_kept;
            is_kept
        });
        format!("{}:{}", tokens::quote(key), write::array(&sources))
    });
    let members = members.collect::<Vec<_>>().join(",");
    (!is_whole).then(|| format!("{{{members}}}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_is_found_in_any_place_and_spelling_but_not_in_data() {
        let json = r#"{"a":[{"_meta":{"ui":{"\u0063sp":{"x":["a","b",["b"],"data:"],"y":"b"},"z":"b"},"ui/csp":"b"}}],
            "_meta":{"openai/widgetCSP":{"x":["b"]}},"structuredContent":{"_meta":{"ui":{"csp":{"x":["c"]}}}}}"#;
        let bounded = json.replace(r#""b",["b"],"#, "").replace(r#""y":"b""#, r#""y":[]"#);
        let bounded = bounded.replace(r#""ui/csp":"b""#, r#""ui/csp":{}"#).replace(r#"["b"]"#, "[]");
        assert_eq!(retain(json, |domain| domain == "a"), bounded);
        assert_eq!(domains(json), [definition("a"), definition("b")]);
    }

    #[test]
    fn a_domain_stands_for_one_destination_or_none() {
        let rule = |domain| destination(domain).map(|rule| rule.to_string()).unwrap_or_default();
        assert_eq!(
            ["https://A.test/x", "ws://a.test", "*.a.test", "http://localhost:3000"].map(rule),
            ["a.test:443", "a.test:80", "*.a.test:443", "localhost:3000"]
        );
        for domain in ["*", "https:", "https://*", "public", "https://a.test/ *", "a.test/;", "https://a.test@b.test"] {
            assert_eq!(rule(domain), "", "{domain}");
        }
    }
}
