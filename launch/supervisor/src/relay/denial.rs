//! Why a connection did not go through.

use std::fmt::{self, Display};

use sealcask_manifests::text::one_line;
use sealcask_manifests::{NetRule, shell};

/// A lookup or connection that was denied. It displays as one line that is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Denial {
    destination: String,
    reason: String,
    rule: Option<NetRule>,
}

impl Denial {
    pub(super) fn new(destination: impl Display, reason: impl Display) -> Self {
        let safe = |text: &dyn Display| one_line(&text.to_string()).into_owned();
        Self { destination: safe(&destination), reason: safe(&reason), rule: None }
    }

    pub(super) fn allowed_by(self, rule: NetRule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    pub(crate) fn problem(&self) -> String {
        format!("denied a connection to {}: {}", self.destination, self.reason)
    }

    /// What would allow it.
    pub(crate) fn rule(&self) -> Option<&NetRule> {
        self.rule.as_ref()
    }

    /// `host:port`, or the name alone for a lookup.
    pub(crate) fn destination(&self) -> &str {
        &self.destination
    }
}

impl Display for Denial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.problem())?;
        self.rule.iter().try_for_each(|rule| write!(out, "; allow it with `--net {}`", shell::word(rule)))
    }
}
