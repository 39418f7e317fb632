//! Which server's results may lead to a call of which other server's tools.

use std::collections::BTreeSet;
use std::str::FromStr;

use derive_more::Display;
use sealcask_manifests::{Error, Name, Result};
use wildmatch::WildMatch;

/// `source::target::tool`, each a name or a glob.
#[derive(Display, Clone, Debug, PartialEq, Eq)]
#[display("{source}::{target}::{tool}")]
pub struct Route {
    source: String,
    target: String,
    tool: String,
}

impl Route {
    /// The route's source or target, if it matches none of `servers`.
    pub fn unknown_server<'a>(&self, servers: impl Iterator<Item = &'a Name> + Clone) -> Option<&str> {
        let is_unknown = |pattern: &&String| !servers.clone().any(|server| matches(pattern, server.as_str()));
        [&self.source, &self.target].into_iter().find(is_unknown).map(String::as_str)
    }

    fn covers(&self, wanted: &Self) -> bool {
        matches(&self.source, &wanted.source)
            && matches(&self.target, &wanted.target)
            && matches(&self.tool, &wanted.tool)
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    WildMatch::new(pattern).matches(name)
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.splitn(3, "::").map(str::trim).collect::<Vec<_>>()[..] {
            [source, target, tool] if ![source, target, tool].contains(&"") => {
                Ok(Self { source: source.to_owned(), target: target.to_owned(), tool: tool.to_owned() })
            }
            _ => Err(Error::malformed(format!("`{text}` is not a route"))
                .help("write `source::target::tool`, with `*` for any")),
        }
    }
}

/// Remembers whose words have reached the client. They stay in the model's context, so nothing is ever forgotten.
#[derive(Debug)]
pub struct Router {
    routes: Vec<Route>,
    heard: BTreeSet<Name>,
}

impl Router {
    pub fn new(routes: Vec<Route>) -> Self {
        Self { routes, heard: BTreeSet::new() }
    }

    pub fn heard_from(&mut self, server: &Name) {
        self.heard.insert(server.clone());
    }

    /// The servers whose words could be behind a call to `target`.
    pub fn sources(&self, target: &Name) -> impl Iterator<Item = &Name> {
        self.heard.iter().filter(move |source| *source != target)
    }

    /// The routes that the call needs and does not have.
    pub fn missing(&self, target: &Name, tool: &str) -> Vec<Route> {
        self.sources(target)
            .map(|source| Route { source: source.to_string(), target: target.to_string(), tool: tool.to_owned() })
            .filter(|wanted| !self.routes.iter().any(|route| route.covers(wanted)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_needs_a_route_from_every_other_server_that_was_heard() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let mut router =
            Router::new(["files::parser::extract", "parser::*::*"].map(|route| route.parse().unwrap()).into());
        let missing = |router: &Router, target, tool| {
            router.missing(&name(target), tool).iter().map(Route::to_string).collect::<Vec<_>>()
        };
        assert!(missing(&router, "mail", "send").is_empty());
        router.heard_from(&name("files"));
        router.heard_from(&name("parser"));
        assert!(missing(&router, "files", "write").is_empty() && missing(&router, "parser", "extract").is_empty());
        assert_eq!(missing(&router, "parser", "other"), ["files::parser::other"]);
        assert_eq!(missing(&router, "mail", "send"), ["files::mail::send"]);
    }
}
