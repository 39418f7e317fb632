//! Binding a secret to the destinations that may get it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::credential::{random_pieces, within, words_of};
use crate::{Error, NetRule, Result, VariableName, serde_as_string, token_formats};

pub type SecretHosts = BTreeMap<VariableName, BTreeSet<NetRule>>;

const UNBOUND: &str = "none";
/// A shorter stand-in, or value, would turn up in requests and replies by chance.
pub const MIN_HIDDEN: usize = 8;
/// What is named so is as a rule signed with, sent in a body or a path, or no matter of HTTP.
#[rustfmt::skip]
const NOT_IN_A_HEADER: [&str; 22] = [
    "aws", "client", "connection", "consumer", "cookie", "credentials", "discord", "dsn", "encryption", "license", "pass",
    "passwd", "password", "private", "refresh", "secret", "session", "signing", "tavily", "telegram", "uri", "url",
];
const IN_A_HEADER: [&str; 7] = ["apikey", "auth", "authorization", "bearer", "key", "pat", "token"];
/// These do not say which service a name is about.
#[rustfmt::skip]
const OF_ANY_SERVICE: [&str; 18] = [
    "access", "account", "address", "api", "base", "bot", "com", "endpoint", "header", "host", "mcp", "my", "personal",
    "server", "service", "uri", "url", "user",
];

/// `NAME=HOST:PORT`, or `NAME=none` for a secret that the server is to have itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretHost {
    pub name: VariableName,
    pub host: Option<NetRule>,
}

/// Where a server is known to connect.
#[derive(Clone, Debug)]
pub struct KnownHost {
    /// The variable or flag that names it, if one does.
    pub label: String,
    pub rule: NetRule,
    pub is_web: bool,
}

impl KnownHost {
    pub fn unlabelled(rule: NetRule) -> Self {
        const OF_DATABASES: [u16; 7] = [1433, 3306, 5432, 5672, 6379, 7687, 27017];
        let is_web = match rule.clone().by_usual_name() {
            NetRule::To { host, port } if host.to_string() == "localhost" => !OF_DATABASES.contains(&port),
            NetRule::To { port, .. } => port % 1000 == 443,
            NetRule::Public => false,
        };
        Self { label: String::new(), rule, is_web }
    }
}

impl FromStr for SecretHost {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = |what: &str| {
            Error::malformed(what).help("write NAME=HOST:PORT, as in `API_TOKEN=api.example.com:443`, or NAME=none")
        };
        let (name, host) = text.split_once('=').ok_or_else(|| malformed("it names no destination"))?;
        // It is not shown, because it may be the secret itself.
        let rule = || host.parse().ok().filter(|rule| *rule != NetRule::Public);
        let host =
            (host != UNBOUND).then(|| rule().ok_or_else(|| malformed("what follows the `=` is not a HOST:PORT")));
        Ok(Self { name: name.parse()?, host: host.transpose()? })
    }
}

impl fmt::Display for SecretHost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.name, self.host.as_ref().map_or(UNBOUND.to_owned(), NetRule::to_string))
    }
}

serde_as_string!(SecretHost);

pub fn listed(bound: &SecretHosts) -> impl Iterator<Item = SecretHost> {
    bound
        .iter()
        .flat_map(|(name, hosts)| hosts.iter().map(|it| SecretHost { name: name.clone(), host: Some(it.clone()) }))
}

/// What the host says of a secret replaces all that the bundle does.
pub fn in_force(signed: &SecretHosts, stated: &[SecretHost]) -> SecretHosts {
    let mut bound = signed.clone();
    bound.retain(|name, _| stated.iter().all(|it| it.name != *name));
    for SecretHost { name, host } in stated {
        host.iter().for_each(|host| bound.entry(name.clone()).or_default().extend([host.clone()]));
    }
    bound
}

/// The hosts that the secret `name` is for. None if that is in doubt, or if it is unlikely to go in a header.
pub fn likely(name: &str, known: &[KnownHost]) -> BTreeSet<NetRule> {
    let service = |text: &str| {
        let is_telling = |word: &String| !OF_ANY_SERVICE.contains(&&**word) && !IN_A_HEADER.contains(&&**word);
        BTreeSet::from_iter(words_of(text).into_iter().filter(is_telling))
    };
    let (words, own) = (words_of(name), service(name));
    let is_related = |host: &&KnownHost| !own.is_disjoint(&service(&format!("{} {}", host.label, host.rule)));
    let mut hosts = Vec::from_iter(known.iter().filter(is_related));
    if hosts.is_empty() && known.iter().all(|it| it.rule == known[0].rule) {
        hosts.extend(known.iter().filter(|host| own.is_empty() || service(&host.label).is_empty()));
    }
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&&**word));
    let is_fit = has(&IN_A_HEADER) && !has(&NOT_IN_A_HEADER) && hosts.iter().all(|host| host.is_web);
    hosts.into_iter().filter(|_| is_fit).map(|host| host.rule.clone()).collect()
}

/// The parts of `value` that a stand-in replaces. The rest, such as `Bearer ghp_`, is no secret, and servers check it.
///
/// `None` if a part is too short, or holds what no header can.
pub fn hidden_parts(value: &str) -> Option<Vec<Range<usize>>> {
    let first_word = value.split(' ').next().unwrap_or_default().to_ascii_lowercase();
    let is_header = value.contains(' ') && (["basic", "bearer"].contains(&&*first_word) || first_word.ends_with(':'));
    let mut parts =
        if is_header || value.starts_with('{') || value.contains("://") { within("", value) } else { vec![] };
    parts.extend(parts.is_empty().then_some(value));
    parts.extend(random_pieces(value));
    let start_of = |part: &str| part.as_ptr().addr() - value.as_ptr().addr();
    let mut spans = Vec::from_iter(parts.into_iter().map(|part| start_of(part)..start_of(part) + part.len()));
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    let hidden = |span: Range<usize>| {
        let part = Some(&value[span]).filter(|part| part.bytes().all(|byte| (b' '..=b'~').contains(&byte)))?;
        let part = part[public_start(part)..].trim_matches(|it: char| !it.is_ascii_alphanumeric());
        (part.bytes().filter(u8::is_ascii_alphanumeric).count() >= MIN_HIDDEN)
            .then(|| start_of(part)..start_of(part) + part.len())
    };
    spans.into_iter().map(hidden).collect()
}

fn public_start(token: &str) -> usize {
    if let Some((scheme, rest)) = token.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        return scheme.len() + 1 + public_start(rest);
    }
    // Servers read a JWT's claims, and it is worth nothing without its signature.
    if let ([_, _, signature], true) = (&token.split('.').collect::<Vec<_>>()[..], token.starts_with("eyJ")) {
        return token.len() - signature.len();
    }
    let is_label = |word: &&str| {
        let label = word.strip_suffix(['-', '_']).filter(|label| label.len() <= 7);
        label.is_some_and(|label| label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()))
    };
    let labels: usize = token.split_inclusive(['-', '_']).take(3).take_while(is_label).map(str::len).sum();
    let labels = if random_pieces(&token[labels..]).next().is_some() { labels } else { 0 };
    labels.max(token_formats::prefix_of(token).len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_no_secret_stays() {
        let random = "4eC39HqLyjWDarjtT1zdp7dc";
        let hidden = |value: &str| {
            hidden_parts(value).map(|spans| Vec::from_iter(spans.into_iter().map(|span| value[span].to_owned())))
        };
        let around =
            ["ghp_@", "re_v1_@", "Bearer @", "eyJhb.eyJzd.@", r#"{"Authorization":"Bearer ntn_@","V":"2022"}"#];
        for value in around.map(|form| form.replace('@', random)) {
            assert_eq!(hidden(&value), Some(vec![random.to_owned()]), "{value}");
        }
        for whole in ["correct-horse-battery-staple", &format!("ab/cd+{random}/ef"), &format!("two words {random}")] {
            assert_eq!(hidden(whole), Some(vec![whole.to_owned()]));
        }
        for unfit in ["hunter2", "ghp_abc", "пароль-12345678", "first line\nsecond line", "postgres://app:pw@db/x"]
        {
            assert_eq!(hidden(unfit), None, "{unfit}");
        }
    }

    #[test]
    fn a_secret_is_bound_only_to_its_own_service() {
        let host =
            |label: &str, rule: &str, is_web| KnownHost { label: label.into(), rule: rule.parse().unwrap(), is_web };
        let known = [host("GRAFANA_URL", "g.test:443", true), host("", "api.linear.app:443", true)];
        let bound = |name, known| Vec::from_iter(likely(name, known).iter().map(NetRule::to_string)).join(" ");
        assert_eq!(bound("GRAFANA_API_KEY", &known), "g.test:443");
        assert_eq!(bound("LINEAR_TOKEN", &known), "api.linear.app:443");
        assert_eq!(bound("API_TOKEN", &known[..1]), "g.test:443");
        for name in ["OPENAI_API_KEY", "GRAFANA_PASSWORD", "GRAFANA_SECRET_KEY"] {
            assert_eq!(bound(name, &known[..1]), "");
        }
        assert_eq!(bound("API_TOKEN", &known), "");
        assert_eq!(bound("REDIS_TOKEN", &[host("REDIS_URL", "db.test:6379", false)]), "");
    }
}
