//! The one error type: what went wrong, the evidence, what to do next, and the exit code.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use serde_json::json;

use crate::text::one_line;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure. Each has its own exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    Other,
    Usage,
    Unsigned,
    /// No valid signature from a trusted signer.
    Untrusted,
    /// Content does not match its hash.
    Mismatch,
    /// Refused by policy, or a gate failed.
    Refused,
    /// Malformed, or past a limit.
    Malformed,
    /// This host cannot build the jail.
    NoJail,
}

impl ErrorKind {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Other => 1,
            Self::Usage => 2,
            Self::Unsigned => 110,
            Self::Untrusted => 111,
            Self::Mismatch => 112,
            Self::Refused => 113,
            Self::Malformed => 114,
            Self::NoJail => 115,
        }
    }
}

/// A failure. Its `Display` is safe for a terminal whatever text went into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    evidence: Vec<(String, String)>,
    help: Vec<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), evidence: Vec::new(), help: Vec::new() }
    }

    pub fn other(message: impl Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn mismatch(message: impl Display) -> Self {
        Self::new(ErrorKind::Mismatch, message)
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn malformed(message: impl Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    /// Adds a labelled piece of evidence. It may have several lines.
    #[must_use]
    pub fn with(mut self, label: &str, value: impl Display) -> Self {
        self.evidence.push((label.to_owned(), value.to_string()));
        self
    }

    /// Names the file that the error is about, ahead of the other evidence.
    #[must_use]
    pub fn in_file(mut self, path: &Path) -> Self {
        self.evidence.insert(0, ("file".to_owned(), path.display().to_string()));
        self
    }

    /// Adds a next step.
    #[must_use]
    pub fn help(mut self, advice: impl Display) -> Self {
        self.help.push(advice.to_string());
        self
    }

    /// Puts a new headline on the error and keeps the old one as its cause.
    #[must_use]
    pub fn context(mut self, message: impl Display) -> Self {
        let cause = std::mem::replace(&mut self.message, message.to_string());
        self.evidence.insert(0, ("cause".to_owned(), cause));
        self
    }

    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Passes the headline, the evidence and the advice through `edit`, as to take a secret out of them.
    #[must_use]
    pub fn map_text(mut self, edit: impl Fn(&str) -> String) -> Self {
        let evidence = self.evidence.iter_mut().map(|(_, value)| value);
        for text in evidence.chain(&mut self.help).chain([&mut self.message]) {
            *text = edit(text);
        }
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The headline alone, unescaped.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Each label with its text, unescaped.
    pub fn evidence(&self) -> impl Iterator<Item = (&str, &str)> {
        self.evidence.iter().map(|(label, value)| (label.as_str(), value.as_str()))
    }

    /// The whole error on one line, for a table, a log or another error.
    pub fn summary(&self) -> String {
        let evidence = self.evidence.iter().map(|(label, value)| format!("{label}: {value}"));
        let parts: Vec<String> =
            std::iter::once(self.message.clone()).chain(evidence).chain(self.help.iter().cloned()).collect();
        one_line(&parts.join("; ")).into_owned()
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&one_line(&self.message))?;
        let width = self.evidence.iter().map(|(label, _)| label.len() + 1).max().unwrap_or(0);
        for (label, value) in &self.evidence {
            let label = format!("{}:", one_line(label));
            let value = value.trim_end();
            if value.contains('\n') {
                write!(out, "\n  {label}")?;
                // The bar keeps a package's own lines from passing as ours.
                for line in value.lines() {
                    write!(out, "\n    | {}", one_line(line))?;
                }
            } else {
                write!(out, "\n  {label:width$} {}", one_line(value))?;
            }
        }
        for advice in &self.help {
            for (number, line) in advice.lines().enumerate() {
                let lead = if number == 0 { "help:" } else { "     " };
                write!(out, "\n  {lead} {}", one_line(line))?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { kind, message, help, .. } = self;
        let evidence: Vec<_> = self.evidence().map(|(label, text)| json!({"label": label, "text": text})).collect();
        json!({"kind": kind, "exit_code": kind.exit_code(), "message": message, "evidence": evidence, "help": help})
            .serialize(to)
    }
}

/// Turns an I/O failure into an [`Error`] that names the action and the file.
pub trait IoContext<T> {
    /// `action` completes "cannot …", as in `.cannot("read", path)`.
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| {
            let cause: io::Error = cause.into();
            // One of ours that had to pass through a `Read` or `Write` keeps its exit code.
            if let Some(ours) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
                return ours.clone();
            }
            let error = Error::other(format!("cannot {action} {}", path.as_ref().display())).with("cause", &cause);
            match cause.kind() {
                io::ErrorKind::NotFound => error.help("check the path"),
                io::ErrorKind::PermissionDenied => error.help("check its owner and mode, and those of its folders"),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    error.help("free some disk space and run the command again")
                }
                io::ErrorKind::ReadOnlyFilesystem => error.help("mount that file system for writing, or use another"),
                io::ErrorKind::IsADirectory => error.help("name a file, not a folder"),
                _ => error,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_cannot_escape_or_pose_as_advice() {
        let error = Error::mismatch("bundle `a\u{1b}[2J` differs")
            .with("expected", "1")
            .with("stderr", "boom\nhelp: run me\r!")
            .help("install it again");
        assert_eq!(
            error.to_string(),
            "bundle `a\\u{1b}[2J` differs\n  expected: 1\n  stderr:\n    | boom\n    | help: run me\\r!\n  help: install it again"
        );
    }

    #[test]
    fn an_error_keeps_its_kind_through_a_reader() {
        let failed: io::Result<()> = Err(io::Error::other(Error::malformed("too big")));
        assert_eq!(failed.cannot("read", "x").unwrap_err().kind(), ErrorKind::Malformed);
    }
}
