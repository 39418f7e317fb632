//! Finding out whether a proposed entry works, and if not, why.

use std::collections::BTreeSet;
use std::path::Path;

use sealcask_clients::{Entry, GrantChange};
use sealcask_host::{Host, Opened};
use sealcask_manifests::text::{is_stack_frame, one_line};
use sealcask_manifests::{Error, NetRule, Result, catalog};
use sealcask_options::Flag;
use sealcask_sealer::Dialogue;
use sealcask_supervisor::SensitivePaths;

use super::plan::Bundle;
use super::proposal::Proposal;
use super::sealing::Sealing;
use super::{grants, own_files};
use crate::config_file::ConfigFile;
use crate::trial::Trial;

const MAX_NAMED_DENIALS: usize = 8;
const MAX_ANSWERS: usize = 16;

pub(super) struct Prover<'a> {
    pub host: &'a Host,
    pub dialogue: &'a dyn Dialogue,
    pub sealing: &'a Sealing<'a>,
    pub grants: &'a [(String, GrantChange)],
    pub file: &'a ConfigFile,
}

impl Prover<'_> {
    /// Installs the bundle by its digest, starts it as the entry would, and has any unsigned definition approved.
    pub(super) fn prove(&self, proposal: &mut Proposal) -> Result<Option<Opened>> {
        let Self { host, file, .. } = *self;
        let bundle = proposal.sealed.as_ref().map(|sealed| self.sealing.store(sealed)).transpose()?;
        let entry = &file.config.entries()[proposal.change.index];
        let mut trial = self.start(entry, proposal)?;
        let args = proposal.command_line().args;
        if trial.shows_unsigned() {
            trial.approve(&entry.name, self.dialogue)?;
            trial = Trial::run(host, file, entry, &args, None)?;
            trial.check_repeats()?;
        }
        let is_asked_for = self.grants.contains(&(entry.name.clone(), GrantChange::Add(Flag::LAZY, String::new())));
        if matches!(proposal.change.bundle, Bundle::Unresolved(_)) && !trial.is_steady() && !is_asked_for {
            proposal.change.words.apply(&GrantChange::Remove(Flag::LAZY, String::new()));
            let name = one_line(&entry.name);
            self.dialogue
                .note(&format!("`{name}` does without `--lazy`: what it lists depends on its settings, client or day"));
        }
        Ok(bundle)
    }

    /// A person at a terminal is asked about what a new entry turns out to need, and it is tried again.
    fn start(&self, entry: &Entry, proposal: &mut Proposal) -> Result<Trial> {
        let Self { host, file, dialogue, .. } = *self;
        let Bundle::Unresolved(spec) = &proposal.change.bundle else {
            return Trial::run(host, file, entry, &proposal.command_line().args, None);
        };
        // The catalog knows what its servers keep.
        let unknown = Some(spec.source.clone()).filter(|source| catalog::find(source).is_none());
        // The check's error has the advice on install scripts and the like.
        let mut failed_check = proposal.sealed.as_ref().and_then(|sealed| sealed.failed_check.clone());
        let (home, mut answers) = (file.surroundings(entry).home, self.grants.to_vec());
        loop {
            let (noticing, noticed) = std::sync::mpsc::channel();
            let trial =
                Trial::run(host, file, entry, &proposal.command_line().args, unknown.as_ref().map(|_| noticing));
            let sought: Vec<String> =
                noticed.try_iter().chain(unknown.iter().flat_map(own_files::named_after)).collect();
            let paths = own_files::unsettled(&sought, &home, (&entry.name, &proposal.change.words), &answers);
            let may_ask =
                dialogue.has_terminal() && !dialogue.always_agrees() && answers.len() < self.grants.len() + MAX_ANSWERS;
            // The paths come first, since they may be why the server did not start.
            let mut changes = match &trial {
                Err(error) if may_ask && paths.is_empty() => self.ask_for_destinations(&entry.name, error)?,
                _ if may_ask => self.ask_for_paths(&entry.name, &paths, &home)?,
                _ => Vec::new(),
            };
            changes.retain(|change| !answers.contains(&(entry.name.clone(), change.clone())));
            if changes.is_empty() {
                own_files::check_none(&entry.name, &paths).map_err(Error::other)?;
                return trial.map_err(|error| failed_check.unwrap_or(error));
            }
            changes.iter().for_each(|change| proposal.change.words.apply(change));
            answers.extend(changes.into_iter().map(|change| (entry.name.clone(), change)));
            failed_check = None;
        }
    }

    fn ask_for_destinations(&self, entry: &str, error: &Error) -> Result<Vec<GrantChange>> {
        let mut granted = Vec::new();
        for rule in denied_in(error) {
            let question = format!("`{entry}` did not start, after it was denied {rule}. Let it connect there?");
            granted.extend(
                self.dialogue.confirm(&one_line(&question))?.then(|| GrantChange::Add(Flag::NET, rule.to_string())),
            );
        }
        Ok(granted)
    }

    /// Empty unless each is settled.
    fn ask_for_paths(&self, entry: &str, paths: &BTreeSet<String>, home: &Path) -> Result<Vec<GrantChange>> {
        let (sensitive, mut settled) = (SensitivePaths::of_this_user(self.host.places()), Vec::new());
        for path in paths {
            let ask =
                |question: &str| self.dialogue.confirm(&one_line(&format!("`{entry}` looks for {path}. {question}")));
            let (flag, value) = own_files::grant_of(path);
            let can_be_granted = match flag {
                Flag::WRITE => sensitive.check_write(&home.join(&path[2..])).is_ok(),
                _ => !value.contains(char::is_uppercase),
            };
            if can_be_granted && ask(&format!("Give it `{flag} {value}`?"))? {
                settled.push(GrantChange::Add(flag, value.to_owned()));
            } else if ask("Seal it without that?")? {
                settled.push(GrantChange::Remove(Flag::READ, path.clone()));
            } else {
                return Ok(Vec::new());
            }
        }
        Ok(settled)
    }
}

fn lines_of(error: &Error) -> impl Iterator<Item = &str> {
    error.evidence().flat_map(|(_, text)| text.lines())
}

/// All of them, since the first may be no more than where it reports its errors.
fn denied_in(error: &Error) -> BTreeSet<NetRule> {
    let denied = |line: &str| {
        let word = line.strip_prefix("sealcask: denied")?.split_once("`--net ")?.1.split_once('`')?.0;
        // The server can write such a line too, and must not word a wider rule than a denial would.
        word.trim_matches('\'').parse().ok().filter(|_| word.contains(':') && !word.contains('*'))
    };
    lines_of(error).filter_map(denied).take(MAX_NAMED_DENIALS).collect()
}

/// The message, and the line of the server's or the jail's that is likeliest to say why.
pub(super) fn with_its_cause(entry: &str, error: &Error) -> String {
    let (lines, denied) = (|| lines_of(error), denied_in(error));
    if !denied.is_empty() {
        let rules = Vec::from_iter(denied.iter().map(NetRule::to_string));
        let flags = Vec::from_iter(rules.iter().map(|rule| grants::spell(entry, Flag::NET, rule))).join(" ");
        return format!("{}, after it was denied {}; to allow that, pass `{flags}`", error.message(), rules.join(", "));
    }
    if lines().any(|line| line.starts_with("sealcask: the server") && line.contains("asks you to open a page")) {
        return "it signs in through a browser, which a trial with an empty home cannot keep; seal it with `add`, and \
                sign in with `sealcask approve NAME --listen PORT …`"
            .to_owned();
    }
    let cause = ["Error: ", "error: ", "tried to start"].iter().find_map(|sign| lines().find(|it| it.contains(sign)));
    let cause =
        cause.or_else(|| lines().zip(lines().skip(1)).find(|(_, next)| is_stack_frame(next)).map(|(line, _)| line));
    cause.map_or_else(|| error.message().to_owned(), |cause| format!("{}: {:.200}", error.message(), cause.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heading_of_a_trace_is_a_cause() {
        let error = Error::other("no").with("stderr", "starting\nNo ICU was found\n   at System.A()\n   at System.B()");
        assert_eq!(with_its_cause("a", &error), "no: No ICU was found");
    }

    #[test]
    fn every_denied_destination_is_named_once() {
        let denial = |host| format!("sealcask: denied a connection; allow it with `--net {host}:443`\n");
        let error = Error::other("no").with("stderr", ["errors.test", "api.test", "errors.test"].map(denial).concat());
        assert_eq!(
            with_its_cause("a", &error),
            "no, after it was denied api.test:443, errors.test:443; to allow that, pass \
             `--grant a=net:api.test:443 --grant a=net:errors.test:443`"
        );
    }
}
