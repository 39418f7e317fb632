//! Asking the user for what a bundle needs. Only an answer grants anything.

use std::path::Path;

use sealcask_clients::RunWords;
use sealcask_manifests::about::VALUE;
use sealcask_manifests::{EnvGrant, Error, IoContext, Manifest, Need, NeedKind, Result, SecretSource, text};
use sealcask_options::Flag;
use sealcask_places::{Access, ensure_private_folder, expand_tilde, path_as_text, write_atomically};
use sealcask_sealer::Sealer;

#[derive(Default)]
pub struct Answers {
    grants: Vec<(Flag, String)>,
    args: Vec<String>,
    /// Whether any is the user's own, and not a default.
    pub(crate) is_chosen: bool,
    /// The required needs that nobody has answered.
    pub unmet: Vec<Need>,
}

impl Answers {
    /// Refuses, before any long work, what `--set` cannot mean.
    pub fn check(needs: &[Need], given: &[EnvGrant]) -> Result<()> {
        for grant in given {
            let names = || needs.iter().map(|need| need.name.as_str());
            let need = needs.iter().find(|need| need.name == grant.name).ok_or_else(|| {
                let guess = text::nearest(grant.name.as_str(), names()).map(|name| format!("did you mean `{name}`?"));
                Error::usage(format!("the server has no need named `{}`", grant.name))
                    .help(guess.unwrap_or_else(|| format!("its needs are: {}", Vec::from_iter(names()).join(", "))))
            })?;
            if need.kind == NeedKind::Secret
                && grant.value.as_deref().is_some_and(|it| SecretSource::referred_to_by(it).is_none())
            {
                return Err(Error::usage("a secret on the command line would stay in the shell's history").help(
                    format!(
                        "write `--set {0}` to take it from your variable {0}, or `--set {0}=keyring:KEY`",
                        need.name
                    ),
                ));
            }
            if !need.multiple && given.iter().filter(|other| other.name == grant.name).count() > 1 {
                return Err(Error::usage(format!("`{}` takes one value", need.name)));
            }
            checked(need, &value_of(grant)?)?;
        }
        Ok(())
    }

    pub fn gather(sealer: &Sealer, manifest: &Manifest, given: &[EnvGrant]) -> Result<Self> {
        let (mut answers, needs) = (Self::default(), manifest.about().needs);
        Self::check(&needs, given)?;
        for need in needs {
            let stated = given.iter().filter(|grant| grant.name == need.name);
            let mut values = stated.map(|grant| checked(&need, &value_of(grant)?)).collect::<Result<Vec<_>>>()?;
            if values.is_empty() && !sealer.dialogue().always_agrees() {
                values = ask(sealer, &need)?;
            }
            answers.is_chosen |= !values.is_empty();
            values.extend(need.default.clone().filter(|_| values.is_empty()));
            match values.first() {
                Some(first) => {
                    answers.add(&need, first, &values, &sealer.host().places().secrets_of(&manifest.name))?
                }
                None => answers.unmet.extend((!need.optional).then_some(need)),
            }
        }
        Ok(answers)
    }

    /// Takes the place of the server's earlier arguments, if there are new ones.
    pub(crate) fn apply(&self, words: &mut RunWords) {
        if !self.args.is_empty() {
            words.set_server_args(self.args.clone());
        }
        self.grants.iter().for_each(|(flag, value)| words.grant(*flag, value));
    }

    pub(crate) fn gives(&self, variable: &str) -> bool {
        self.grants.iter().any(|(_, value)| value.split_once('=').is_some_and(|(name, _)| name == variable))
    }

    fn add(&mut self, need: &Need, first: &str, values: &[String], secrets: &Path) -> Result<()> {
        let flag = if need.kind == NeedKind::Write { Flag::WRITE } else { Flag::READ };
        self.grants.extend(values.iter().filter(|_| need.is_folder()).map(|path| (flag, path.clone())));
        for (word, holds_answer) in need.arguments(values) {
            self.args.push(word);
            let is_secret = holds_answer && need.kind == NeedKind::Secret;
            self.grants.extend(is_secret.then(|| (Flag::SECRET_ARG, self.args.len().to_string())));
        }
        for (name, template) in need.variables() {
            let value = template.replace(VALUE, first);
            self.grants.push(match need.kind {
                // After `--secret-env`, the publisher's own text would name a file or a command.
                _ if !template.contains(VALUE) => (Flag::ENV, format!("{name}={template}")),
                NeedKind::Secret if template != VALUE || SecretSource::referred_to_by(first).is_none() => {
                    let file = secrets.join(name.as_str());
                    ensure_private_folder(secrets)
                        .and_then(|()| write_atomically(&file, value.as_bytes(), Access::Private))?;
                    (Flag::SECRET_ENV, format!("{name}={}", path_as_text(&file)?))
                }
                NeedKind::Secret => (Flag::SECRET_ENV, format!("{name}={value}")),
                _ => (Flag::ENV, format!("{name}={value}")),
            });
        }
        Ok(())
    }
}

fn value_of(EnvGrant { name, value }: &EnvGrant) -> Result<String> {
    let unset = || Error::usage(format!("`--set {name}` takes your variable {name}, which is not set"));
    value.clone().or_else(|| std::env::var(name.as_str()).ok()).filter(|value| !value.is_empty()).ok_or_else(unset)
}

/// An empty line passes it over, or ends a list. A path that is not there is asked for again.
fn ask(sealer: &Sealer, need: &Need) -> Result<Vec<String>> {
    let (dialogue, mut values) = (sealer.dialogue(), Vec::new());
    dialogue.note(&format!("It needs {need}"));
    while values.is_empty() || need.multiple {
        let hint = if values.is_empty() {
            need.default.as_deref().unwrap_or("Enter to leave it out")
        } else {
            "another, or Enter"
        };
        let answer = dialogue.ask(&format!("{} [{hint}]:", need.name), need.kind == NeedKind::Secret)?;
        let Some(answer) = answer.filter(|answer| !answer.is_empty()) else { break };
        match checked(need, &answer) {
            Err(error) if dialogue.has_terminal() => dialogue.failure(&error),
            value => values.push(value?),
        }
    }
    Ok(values)
}

fn checked(need: &Need, value: &str) -> Result<String> {
    if Need::is_safe_in_a_config(value) && !need.is_safe_with(value) {
        return Err(Error::refused(format!(
            "with that answer, `{}` would name a variable, file or secret of yours",
            need.name
        ))
        .help("tell its publisher"));
    }
    if need.is_folder() {
        let path = expand_tilde(value.as_ref()).unwrap_or_else(|| value.into());
        return path_as_text(&path.canonicalize().cannot("open", &path)?);
    }
    let variables = need.variables();
    let is_whole = need.args.iter().chain(variables.values()).all(|text| text == VALUE || !text.contains(VALUE));
    if need.kind == NeedKind::Secret && !is_whole && SecretSource::referred_to_by(value).is_some() {
        return Err(Error::usage(format!(
            "`{}` is only part of a value, so it cannot come from the keyring",
            need.name
        ))
        .help("give the secret itself"));
    }
    Ok(value.to_owned())
}
