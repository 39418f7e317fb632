//! Telling a call what the jail denied to its server, where that may be why it ended as it did.

use std::collections::BTreeMap;

use super::Guard;

const MAX_KEPT: usize = 5;
const MAX_SEARCHED_BYTES: usize = 4096;

#[rustfmt::skip]
const OF_NETWORK: [&str; 19] = [
    "connect", "econn", "eai_again", "enotfound", "getaddrinfo", "fetch", "network", "resol", "socket", "host", "dns",
    "timeout", "timed out", "unavailable", "unreachable", "http", "request", "name or service", "authent",
];
const OF_FILES: [&str; 9] =
    ["enoent", "eacces", "erofs", "eisdir", "file", "folder", "directory", "path", "permission denied"];

#[rustfmt::skip]
const OF_LOGINS: [&str; 14] = [
    "auth", "401", "403", "credential", "password", "token", "signature", "api key", "api_key", "apikey", "forbidden",
    "denied", "login", "secret",
];
const OF_FAILURES: [&str; 7] = ["error", "fail", "unable", "could not", "cannot", "econn", "refused"];
const OF_REFUSED_LOGINS: [&str; 6] = ["401", "403", "unauthori", "forbidden", "invalid", "denied"];
/// A longer result that speaks of errors and tokens is more likely about them than one itself.
const MAX_COMPLAINT_BYTES: usize = 1000;
const OF_PROGRAMS: [&str; 5] = ["spawn", "command", "executable", "not installed", "not available"];

/// How a call ended, with the JSON of what the server said.
#[derive(Clone, Copy)]
pub(super) enum Ending<'a> {
    NoReply,
    Failed(&'a str),
    Succeeded(&'a str),
}

#[derive(Default)]
pub(super) struct Denials {
    recent: Vec<Denial>,
    stand_ins: BTreeMap<String, StandIn>,
}

struct StandIn {
    advice: String,
    /// During the calls in hand.
    was_sent: bool,
}

struct Denial {
    advice: String,
    subject: Subject,
    is_during_call: bool,
}

#[derive(Clone, Copy)]
enum Subject {
    Connection,
    Path,
    Program,
    Request,
}

impl Guard {
    /// `advice` names the destination and the grant.
    pub fn connection_denied(&mut self, advice: &str) {
        self.note_denial(advice, Subject::Connection);
    }

    /// `advice` names the path and the grant.
    pub fn path_denied(&mut self, advice: &str) {
        self.note_denial(advice, Subject::Path);
    }

    /// `advice` names the program that could not be started.
    pub fn program_denied(&mut self, advice: &str) {
        self.note_denial(advice, Subject::Program);
    }

    /// `advice` says what became of something that the server sent or asked for.
    pub fn request_affected(&mut self, advice: &str) {
        self.note_denial(advice, Subject::Request);
    }

    /// `advice` is for a call that fails to log in without the real value of `secret` having been sent.
    pub fn has_stand_in(&mut self, secret: &str, advice: String) {
        self.denials.stand_ins.insert(secret.to_owned(), StandIn { advice, was_sent: false });
    }

    pub fn secret_was_sent(&mut self, secret: &str) {
        self.denials.stand_ins.get_mut(secret).into_iter().for_each(|stand_in| stand_in.was_sent = true);
    }

    fn note_denial(&mut self, advice: &str, subject: Subject) {
        let is_during_call = self.has_calls();
        let denials = &mut self.denials.recent;
        denials.retain(|known| known.advice != advice);
        denials.drain(..denials.len().saturating_sub(MAX_KEPT - 1));
        denials.push(Denial { advice: advice.to_owned(), subject, is_during_call });
    }

    /// They are kept while another call is running, since they may be its.
    pub(super) fn take_denials(&mut self, ending: Ending<'_>) -> Option<String> {
        let notes = self.denials.recent.iter().filter(|denial| denial.explains(ending));
        let mut notes: Vec<String> = notes.map(|denial| denial.advice.clone()).collect();
        if notes.is_empty() {
            let unsent = self.denials.stand_ins.values().filter(|it| !it.was_sent && ending.may_be_for_a_login());
            notes.extend(unsent.map(|stand_in| stand_in.advice.clone()));
        }
        if !self.has_calls() {
            self.denials.stand_ins.values_mut().for_each(|stand_in| stand_in.was_sent = false);
            self.denials.recent.retain(|denial| !notes.contains(&denial.advice));
            self.denials.recent.iter_mut().for_each(|denial| denial.is_during_call = false);
        }
        (!notes.is_empty()).then(|| notes.join("; "))
    }
}

impl Ending<'_> {
    fn may_be_for_a_login(self) -> bool {
        match self {
            Self::NoReply => true,
            Self::Failed(said) => mentions(said, &OF_LOGINS),
            Self::Succeeded(said) => {
                let is_failure = || mentions(said, &OF_FAILURES) || mentions(said, &OF_REFUSED_LOGINS);
                said.len() < MAX_COMPLAINT_BYTES && mentions(said, &OF_LOGINS) && is_failure()
            }
        }
    }
}

impl Denial {
    /// Servers check for updates and send statistics, and many report a failure as an ordinary result.
    fn explains(&self, ending: Ending<'_>) -> bool {
        match (ending, self.subject) {
            (Ending::NoReply, _) | (Ending::Failed(_), Subject::Path) => true,
            (_, Subject::Request) => self.is_during_call || ending.may_be_for_a_login(),
            (Ending::Failed(said), Subject::Program) => self.is_during_call || mentions(said, &OF_PROGRAMS),
            (Ending::Succeeded(_), Subject::Path | Subject::Program) => self.is_during_call,
            (Ending::Failed(said), Subject::Connection) if mentions(said, &OF_FILES) => {
                !mentions(said, &["enoent", "no such file"]) && self.is_during_call && mentions(said, &OF_NETWORK)
            }
            (Ending::Failed(said), Subject::Connection) => self.is_during_call || mentions(said, &OF_NETWORK),
            (Ending::Succeeded(said), Subject::Connection) => {
                let is_failure = mentions(said, &OF_FAILURES);
                self.is_during_call && (is_failure || said.len() < 200 && mentions(said, &["no ", "[]", "enotfound"]))
            }
        }
    }
}

fn mentions(said: &str, words: &[&str]) -> bool {
    let start = said[..said.floor_char_boundary(MAX_SEARCHED_BYTES)].to_ascii_lowercase();
    words.iter().any(|word| start.contains(word))
}
