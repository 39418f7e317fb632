//! The arguments of a sealed entry, as words to edit. What they mean is for `run` to say.

use std::ops::Range;
use std::str::FromStr;

use sealcask_manifests::{EnvGrant, Error, NetRule, Result, SecretGrant, text};

use crate::credential::is_secret_variable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrantKind {
    Read,
    Write,
    Net,
    Env,
    Secret,
    SecretEnv,
    SecretArg,
    Cwd,
    Instance,
    AllowSensitive,
}

const FLAGS: [(&str, GrantKind); 10] = [
    ("read", GrantKind::Read),
    ("write", GrantKind::Write),
    ("net", GrantKind::Net),
    ("env", GrantKind::Env),
    ("secret-env", GrantKind::SecretEnv),
    ("secret-arg", GrantKind::SecretArg),
    ("secret", GrantKind::Secret),
    ("cwd", GrantKind::Cwd),
    ("instance", GrantKind::Instance),
    ("allow-sensitive", GrantKind::AllowSensitive),
];

impl GrantKind {
    fn flag(self) -> String {
        FLAGS.iter().filter(|(_, kind)| *kind == self).map(|(name, _)| format!("--{name}")).collect()
    }

    /// What a grant is about. Of two grants about the same thing, the later replaces the earlier.
    fn subject(self, value: &str) -> (Self, String) {
        match self {
            Self::Read | Self::Write => (Self::Read, value.trim_end_matches('/').to_owned()),
            Self::Env | Self::Secret | Self::SecretEnv => (Self::Env, value.split('=').take(1).collect()),
            Self::Net | Self::SecretArg => (self, value.to_ascii_lowercase()),
            Self::Cwd | Self::Instance | Self::AllowSensitive => (self, String::new()),
        }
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

    /// Everything between `run` and `--`.
    pub fn flags(&self) -> &[String] {
        self.own.get(1..).unwrap_or_default()
    }

    /// Names the bundle, in place of the word `old` if that is there.
    pub fn pin(&mut self, old: Option<&str>, new: String) {
        match self.own.iter_mut().find(|word| Some(word.as_str()) == old) {
            Some(word) => *word = new,
            None => self.own.insert(self.own.len().min(1), new),
        }
    }

    /// Every grant, in order, with an empty value for a flag that takes none.
    pub fn grants(&self) -> impl Iterator<Item = (GrantKind, &str)> {
        (0..self.own.len()).filter_map(|index| self.grant_at(index)).map(|(kind, value, _)| (kind, value))
    }

    /// Adds a grant, in place of any other about the same path, variable or destination.
    pub fn grant(&mut self, kind: GrantKind, value: &str) {
        if self.grants().any(|grant| grant == (kind, value)) {
            return;
        }
        let words = match kind {
            GrantKind::AllowSensitive => vec![kind.flag()],
            _ if value.starts_with('-') => vec![format!("{}={value}", kind.flag())],
            _ => vec![kind.flag(), value.to_owned()],
        };
        let place = self.find(kind, value).unwrap_or(self.own.len()..self.own.len());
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
                let destinations = self.grants().filter(|(kind, _)| *kind == GrantKind::Net);
                let removals: Vec<_> =
                    destinations.map(|(kind, rule)| GrantChange::Remove(kind, rule.into())).collect();
                removals.iter().for_each(|removal| self.apply(removal));
            }
        }
    }

    fn find(&self, kind: GrantKind, value: &str) -> Option<Range<usize>> {
        let mut grants = (0..self.own.len()).filter_map(|index| self.grant_at(index));
        grants.find(|(other, its_value, _)| other.subject(its_value) == kind.subject(value)).map(|(.., place)| place)
    }

    fn grant_at(&self, index: usize) -> Option<(GrantKind, &str, Range<usize>)> {
        let word = self.own[index].strip_prefix("--")?;
        let (name, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let (_, kind) = FLAGS.iter().find(|(known, _)| *known == name)?;
        match attached.or((*kind == GrantKind::AllowSensitive).then_some("")) {
            Some(value) => Some((*kind, value, index..index + 1)),
            None => Some((*kind, self.own.get(index + 1)?, index..index + 2)),
        }
    }
}

/// The `GRANT` of `--grant ENTRY=GRANT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GrantChange {
    /// `write:PATH`, or as `run` spells it, `--write PATH`.
    Add(GrantKind, String),
    /// `no-write:PATH`
    Remove(GrantKind, String),
    /// `net:none`
    NoNetwork,
}

impl FromStr for GrantChange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bare = text.trim().trim_start_matches('-');
        let (name, value) = bare.split_once([':', '=', ' ']).unwrap_or((bare, ""));
        let (is_removal, name) = name.strip_prefix("no-").map_or((false, name), |name| (true, name));
        let Some((_, kind)) = FLAGS.iter().find(|(known, _)| *known == name) else {
            let error = Error::usage(format!("`{name}` is not a kind of grant"));
            return Err(match text::nearest(name, FLAGS.map(|(known, _)| known)) {
                Some(known) => error.help(format!("did you mean `{known}`?")),
                None => error.help("write `read:PATH`, `write:PATH`, `net:HOST:PORT`, `env:NAME` or `secret-env:NAME`"),
            });
        };
        match (kind, value.trim()) {
            (GrantKind::Net, "none") => Ok(Self::NoNetwork),
            (GrantKind::Net, "") if is_removal => Ok(Self::NoNetwork),
            (_, value) if is_removal => Ok(Self::Remove(*kind, value.to_owned())),
            (_, value) => check_value(*kind, value).map(|()| Self::Add(*kind, value.to_owned())),
        }
    }
}

fn check_value(kind: GrantKind, value: &str) -> Result<()> {
    match kind {
        GrantKind::AllowSensitive if value.is_empty() => Ok(()),
        GrantKind::AllowSensitive => Err(Error::usage("`allow-sensitive` takes no value")),
        _ if value.is_empty() => Err(Error::usage(format!("`{}` needs a value", kind.flag()))),
        GrantKind::Net => value.parse::<NetRule>().map(drop),
        GrantKind::Secret | GrantKind::SecretEnv => value.parse::<SecretGrant>().map(drop),
        GrantKind::Env => match value.parse()? {
            EnvGrant { name, value: Some(value) } if is_secret_variable(name.as_str(), &value) => Err(Error::usage(
                format!("the value of {name} looks like a credential, and would be on a command line"),
            )
            .help(format!("set it in the entry's `env`, and grant `secret-env:{name}`"))),
            _ => Ok(()),
        },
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
