//! The arguments of a sealed entry, as words to edit. What they mean is for `run` to say.

use std::ops::Range;
use std::str::FromStr;

use sealcask_manifests::{EnvGrant, Error, Result, text};
use sealcask_options::Flag;

use crate::credential::is_secret_variable;

/// What a grant is about. Of two grants about the same thing, the later replaces the earlier.
fn subject(flag: Flag, value: &str) -> (Flag, String) {
    match flag {
        Flag::READ | Flag::WRITE => (Flag::READ, value.trim_end_matches('/').to_owned()),
        Flag::ENV | Flag::SECRET | Flag::SECRET_ENV => (Flag::ENV, value.split('=').take(1).collect()),
        Flag::NET => (flag, value.to_ascii_lowercase()),
        _ if flag.is_repeatable() => (flag, value.to_owned()),
        _ => (flag, String::new()),
    }
}

/// `run [BUNDLE] FLAGS… [-- SERVER_ARGS…]`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunWords {
    own: Vec<String>,
    server: Option<Vec<String>>,
}

impl RunWords {
    pub(crate) fn new(server_args: Vec<String>) -> Self {
        Self { own: vec!["run".to_owned()], server: Some(server_args).filter(|args| !args.is_empty()) }
    }

    pub fn from_words(words: &[String]) -> Self {
        match words.iter().position(|word| word == "--") {
            Some(end) => Self { own: words[..end].to_vec(), server: Some(words[end + 1..].to_vec()) },
            None => Self { own: words.to_vec(), server: None },
        }
    }

    pub fn to_words(&self) -> Vec<String> {
        let server = self.server.iter().flat_map(|args| std::iter::once("--".to_owned()).chain(args.iter().cloned()));
        self.own.iter().cloned().chain(server).collect()
    }

    pub fn server_args(&self) -> &[String] {
        self.server.as_deref().unwrap_or_default()
    }

    /// Which of the earlier ones were secret is forgotten with them.
    pub fn set_server_args(&mut self, args: Vec<String>) {
        let marks =
            Vec::from_iter(self.grants().filter(|(flag, _)| *flag == Flag::SECRET_ARG).map(|(_, at)| at.to_owned()));
        marks.into_iter().for_each(|at| self.apply(&GrantChange::Remove(Flag::SECRET_ARG, at)));
        self.server = Some(args);
    }

    /// Everything between `run` and `--` but the bundle.
    pub fn flags(&self) -> Vec<String> {
        let bundle = self.bundle_index();
        self.own.iter().enumerate().skip(1).filter(|(index, _)| Some(*index) != bundle).map(|it| it.1.clone()).collect()
    }

    /// Names the bundle, in place of any that is named.
    pub fn pin(&mut self, reference: String) {
        match self.bundle_index() {
            Some(index) => self.own[index] = reference,
            None => self.own.insert(self.own.len().min(1), reference),
        }
    }

    /// Every option, in order, with an empty value for a flag that takes none.
    pub fn grants(&self) -> impl Iterator<Item = (Flag, &str)> {
        self.options().map(|(flag, value, _)| (flag, value))
    }

    /// Adds a grant, in place of any other about the same path, variable or destination.
    pub fn grant(&mut self, flag: Flag, value: &str) {
        if self.grants().any(|grant| grant == (flag, value)) {
            return;
        }
        let words = match flag.takes_value() {
            false => vec![flag.to_string()],
            true if value.starts_with('-') => vec![format!("{flag}={value}")],
            true => vec![flag.to_string(), value.to_owned()],
        };
        let place = self.find(flag, value).unwrap_or(self.own.len()..self.own.len());
        self.own.splice(place, words);
    }

    pub fn apply(&mut self, change: &GrantChange) {
        match change {
            GrantChange::Add(kind, value) => self.grant(*kind, value),
            GrantChange::Remove(kind, value) => {
                while let Some(place) = self.find(*kind, value) {
                    self.own.drain(place);
                }
            }
            GrantChange::NoNetwork => {
                let destinations = self.grants().filter(|(kind, _)| *kind == Flag::NET);
                let removals: Vec<_> =
                    destinations.map(|(kind, rule)| GrantChange::Remove(kind, rule.into())).collect();
                removals.iter().for_each(|removal| self.apply(removal));
            }
        }
    }

    fn find(&self, flag: Flag, value: &str) -> Option<Range<usize>> {
        let wanted = subject(flag, value);
        self.options().find(|(other, its_value, _)| subject(*other, its_value) == wanted).map(|(.., place)| place)
    }

    /// The one word that is neither a flag nor a flag's value.
    fn bundle_index(&self) -> Option<usize> {
        let is_value = |index: &usize| self.option_at(index - 1).is_some_and(|(.., place)| place.contains(index));
        (1..self.own.len()).find(|index| !self.own[*index].starts_with('-') && !is_value(index))
    }

    fn options(&self) -> impl Iterator<Item = (Flag, &str, Range<usize>)> {
        (0..self.own.len()).filter_map(|index| self.option_at(index))
    }

    fn option_at(&self, index: usize) -> Option<(Flag, &str, Range<usize>)> {
        let word = self.own[index].strip_prefix("--")?;
        let (name, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let flag = Flag::named(name)?;
        match attached.or((!flag.takes_value()).then_some("")) {
            Some(value) => Some((flag, value, index..index + 1)),
            None => Some((flag, self.own.get(index + 1)?, index..index + 2)),
        }
    }
}

/// The `GRANT` of `--grant ENTRY=GRANT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GrantChange {
    /// `write:PATH`, or as `run` spells it, `--write PATH`.
    Add(Flag, String),
    /// `no-write:PATH`
    Remove(Flag, String),
    /// `net:none`
    NoNetwork,
}

impl FromStr for GrantChange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bare = text.trim().trim_start_matches('-');
        let (name, value) = bare.split_once([':', '=', ' ']).unwrap_or((bare, ""));
        let removed = name.strip_prefix("no-").and_then(Flag::named);
        let Some(flag) = removed.or(Flag::named(name)) else {
            let error = Error::usage(format!("`{name}` is not a kind of grant"));
            return Err(match text::nearest(name.trim_start_matches("no-"), Flag::names()) {
                Some(known) => error.help(format!("did you mean `{known}`?")),
                None => error.help("write `read:PATH`, `write:PATH`, `net:HOST:PORT`, `env:NAME` or `secret-env:NAME`"),
            });
        };
        match (flag, value.trim(), removed.is_some()) {
            (Flag::NET, "none", _) | (Flag::NET, "", true) => Ok(Self::NoNetwork),
            (_, value, true) => Ok(Self::Remove(flag, value.to_owned())),
            (_, value, false) => check_value(flag, value).map(|()| Self::Add(flag, value.to_owned())),
        }
    }
}

fn check_value(flag: Flag, value: &str) -> Result<()> {
    flag.check(value)?;
    match value.parse() {
        Ok(EnvGrant { name, value: Some(value) }) if flag == Flag::ENV && is_secret_variable(name.as_str(), &value) => {
            Err(Error::usage(format!("the value of {name} looks like a credential, and would be on a command line"))
                .help(format!("set it in the entry's `env`, and grant `secret-env:{name}`")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(args: &str, changes: &[&str]) -> String {
        let mut args = RunWords::from_words(&shlex::split(args).unwrap());
        changes.iter().for_each(|change| args.apply(&change.parse().unwrap()));
        args.to_words().join(" ")
    }

    #[test]
    fn a_grant_replaces_its_like_and_leaves_other_flags_and_the_servers_alone() {
        let args = "run a --write=/p/ --no-sampling --env K --net a.test:1 -- --write /p";
        assert_eq!(
            changed(args, &["read:/p", "--secret-env K", "net=b.test:2", "no-net:a.test:1"]),
            "run a --read /p --no-sampling --secret-env K --net b.test:2 -- --write /p"
        );
        assert_eq!(changed(args, &["net:a.test:1", "write:/p/"]), args);
        assert_eq!(changed("run a --net a.test:1 --net=public", &["net:none"]), "run a");
    }

    #[test]
    fn the_pin_replaces_the_bundle_and_no_flags_value() {
        for flags in ["--instance notes", "--deny-tool notes --no-sampling", "--cwd=notes", "--ephemeral"] {
            let mut words = RunWords::from_words(&shlex::split(&format!("run {flags} notes -- notes")).unwrap());
            words.pin("notes@1".to_owned());
            assert_eq!(words.to_words().join(" "), format!("run {flags} notes@1 -- notes"));
        }
    }

    #[test]
    fn a_misspelt_grant_is_an_error() {
        for (grant, expected) in [
            ("wirte:/p", "did you mean `write`"),
            ("net:a.test", "not a network rule"),
            ("read", "needs a value"),
            ("env:TOKEN=hunter2", "secret-env:TOKEN"),
        ] {
            let error = grant.parse::<GrantChange>().unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
