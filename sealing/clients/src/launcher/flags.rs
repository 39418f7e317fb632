//! Reading a launcher's own flags, by a table of what each means.

use sealcask_manifests::CutOff;

use super::Reason;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    /// Takes no value, and has no bearing on what runs.
    Harmless,
    /// Takes a value, and has no bearing on what runs.
    HarmlessValue,
    Package,
    With,
    Python,
    Before,
    AllowBuild,
    Registry,
    Directory,
    Project,
    /// The command is a script, or a module, whatever it looks like.
    Script,
    Module,
    /// A spec cannot say the same. The text completes "`--flag` …".
    Unsupported(&'static str),
}

pub(super) const OWN_REGISTRY: Meaning =
    Meaning::Unsupported("names a registry; put that in your npm or uv settings and remove the flag");
pub(super) const SHELL: Meaning = Meaning::Unsupported("runs a line of shell, and what that starts cannot be told");
pub(super) const LOCAL_ONLY: Meaning = Meaning::Unsupported("runs only a copy that is already installed");
pub(super) const LOCAL_FILES: Meaning =
    Meaning::Unsupported("depends on files of this machine; seal a project with `sealcask add path:…`");

/// Each row has a flag's spellings, separated by spaces.
pub(super) type Table = [(&'static str, Meaning)];

/// What the flags so far have asked for.
pub(super) struct Flags {
    pub launcher: &'static str,
    tables: &'static [&'static Table],
    pub packages: Vec<String>,
    pub with: Vec<String>,
    pub python: Option<String>,
    pub before: Option<CutOff>,
    pub allow_build: Vec<String>,
    pub registry: Option<String>,
    pub directory: Option<String>,
    pub project: Option<String>,
    /// [`Meaning::Script`] or [`Meaning::Module`].
    pub kind: Option<Meaning>,
}

impl Flags {
    pub(super) fn new(launcher: &'static str, tables: &'static [&'static Table]) -> Self {
        let (packages, with, allow_build, directory, project, kind) = Default::default();
        Self {
            launcher,
            tables,
            packages,
            with,
            python: None,
            before: None,
            allow_build,
            registry: None,
            directory,
            project,
            kind,
        }
    }

    /// Reads flags up to the first other word or `--`, and returns what follows them.
    pub(super) fn read<'a>(&mut self, mut words: &'a [String]) -> Result<&'a [String], Reason> {
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| word.starts_with('-')) {
            if word == "--" {
                return Ok(rest);
            }
            words = self.read_one(word, rest)?;
        }
        Ok(words)
    }

    /// Like [`Self::read`], and splits off the first word after the flags.
    pub(super) fn read_to_command<'a>(&mut self, words: &'a [String]) -> Result<(&'a str, &'a [String]), Reason> {
        let (command, args) =
            self.read(words)?.split_first().ok_or(format!("`{}` is given nothing to run", self.launcher))?;
        Ok((command, args))
    }

    /// Reads the flag `word`, and returns `rest` less any value that it took from there.
    pub(super) fn read_one<'a>(&mut self, word: &str, mut rest: &'a [String]) -> Result<&'a [String], Reason> {
        let (flag, attached, meaning) = self.look_up(word)?;
        let mut value = || match attached {
            Some(value) => Ok(value.to_owned()),
            None => rest.split_off_first().cloned().ok_or(format!("`{} {flag}` has no value", self.launcher)),
        };
        match meaning {
            Meaning::Harmless => {}
            Meaning::HarmlessValue => drop(value()?),
            Meaning::Package => self.packages.push(value()?),
            Meaning::With => self.with.push(value()?),
            Meaning::Python => self.python = Some(value()?),
            Meaning::Registry => self.registry = Some(value()?),
            Meaning::Directory => self.directory = Some(value()?),
            Meaning::Project => self.project = Some(value()?),
            Meaning::Script | Meaning::Module => self.kind = Some(meaning),
            Meaning::AllowBuild => self.allow_build.push(value()?),
            Meaning::Before => {
                let not_a_date = |_| format!("`{} {flag}` is given something other than a date", self.launcher);
                self.before = Some(value()?.parse().map_err(not_a_date)?);
            }
            Meaning::Unsupported(why) => return Err(format!("`{} {flag}` {why}", self.launcher)),
        }
        Ok(rest)
    }

    /// The flag in `word`, any value attached to it, and its meaning.
    fn look_up<'a>(&self, word: &'a str) -> Result<(&'a str, Option<&'a str>, Meaning), Reason> {
        let with_value = |(flag, value): (&'a str, &'a str)| {
            let meaning = self
                .meaning_of(flag)
                .filter(|meaning| !matches!(meaning, Meaning::Harmless | Meaning::Script | Meaning::Module))?;
            Some((flag, Some(value), meaning))
        };
        let whole = self.meaning_of(word).map(|meaning| (word, None, meaning));
        let found = whole.or_else(|| word.split_once('=').and_then(with_value));
        // uv and pipx read `-p3.12`. For npm, that would be a row of one-letter flags.
        let takes_joined = self.launcher.starts_with("uv") || self.launcher.starts_with("pipx");
        let found = found.or_else(|| word.split_at_checked(2).filter(|_| takes_joined).and_then(with_value));
        found.ok_or_else(|| {
            let flag = word.split(['=', ' ']).next().unwrap_or_default();
            format!("`{}` is given the unknown flag `{flag}`", self.launcher)
        })
    }

    fn meaning_of(&self, flag: &str) -> Option<Meaning> {
        let mut rows = self.tables.iter().copied().flatten();
        rows.find(|(spellings, _)| spellings.split(' ').any(|known| known == flag)).map(|(_, meaning)| *meaning)
    }
}
