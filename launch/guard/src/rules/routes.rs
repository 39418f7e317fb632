//! Which server's results may lead to a call of which other server's tools.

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

/// The routes that a call of `tool` lacks, when the client has heard from `sources`.
///
/// If `is_address`, it is a resource's. The model writes that, and could make it fit a glob that is meant for tools.
pub fn missing_routes(routes: &[Route], sources: &[Name], target: &Name, tool: &str, is_address: bool) -> Vec<Route> {
    let has_scheme = |pattern: &str| pattern.split(['*', '?']).next().is_some_and(|start| start.contains(':'));
    let usable = || routes.iter().filter(|route| !is_address || route.tool == "*" || has_scheme(&route.tool));
    let wanted = sources.iter().map(|source| Route {
        source: source.to_string(),
        target: target.to_string(),
        tool: tool.to_owned(),
    });
    wanted.filter(|wanted| !usable().any(|route| route.covers(wanted))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_needs_a_route_from_every_other_server_that_was_heard() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let routes =
            ["files::parser::ex*", "files::parser::note://*", "parser::*::*"].map(|route| route.parse().unwrap());
        let missing = |target, tool, is_address| {
            let missing = missing_routes(&routes, &[name("files"), name("parser")], &name(target), tool, is_address);
            Vec::from_iter(missing.iter().map(Route::to_string))
        };
        assert!(missing("parser", "extract", false).is_empty() && missing("parser", "note://a", true).is_empty());
        assert_eq!(missing("parser", "other", false), ["files::parser::other"]);
        assert_eq!(missing("parser", "extract://secret", true), ["files::parser::extract://secret"]);
        assert_eq!(missing("mail", "send", false), ["files::mail::send"]);
    }
}
