//! One thing that a scan found.

use clap::ValueEnum;
use derive_more::Display;
use sealcask_manifests::{Name, Purl};
use serde::{Deserialize, Serialize, Serializer};

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[display(rename_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Malicious,
    Vulnerable,
    Eval,
    Vm,
    Worker,
    Shell,
    PackageManager,
    #[value(alias = "license")]
    #[serde(alias = "license")]
    Licence,
    NoProvenance,
}

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[display(rename_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Advisories,
    OwnCode,
    DependencyCode,
    Licences,
    Provenance,
}

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    #[value(alias = "moderate")]
    Medium,
    High,
    Critical,
}

impl Kind {
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Malicious => "A package is known to be malicious",
            Self::Vulnerable => "A package has a known vulnerability",
            Self::Eval => "Text that is not a literal is run as code",
            Self::Vm => "A vm context is handed `process` or `require`",
            Self::Worker => "A Worker has no resource limits",
            Self::Shell => "A shell command is built by interpolation",
            Self::PackageManager => "A package manager is started at run time",
            Self::Licence => "A package's licence is not among those allowed",
            Self::NoProvenance => "A package has no verified provenance",
        }
    }

    /// The parts of a scan that can find it.
    pub fn parts(self) -> &'static [Part] {
        match self {
            Self::Malicious | Self::Vulnerable => &[Part::Advisories],
            Self::Licence => &[Part::Licences],
            Self::NoProvenance => &[Part::Provenance],
            _ => &[Part::OwnCode, Part::DependencyCode],
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub kind: Kind,
    pub part: Part,
    #[serde(serialize_with = "as_label")]
    pub package: Purl,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// How many places of a dependency it stands for. `file` and `line` are the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoke: Option<String>,
}

impl Finding {
    pub(crate) fn new(kind: Kind, part: Part, package: &Purl, message: impl ToString) -> Self {
        let (bundle, id, aliases, severity, file, line, count, revoke) = Default::default();
        let (package, message) = (package.clone(), message.to_string());
        Self { kind, part, package, message, bundle, id, aliases, severity, file, line, count, revoke }
    }

    pub(crate) fn sentence(&self) -> String {
        let id = self.id.iter().map(|id| format!(" {id}"));
        let severity = self.severity.iter().map(|severity| format!(" ({severity})"));
        let more =
            self.count.filter(|count| *count > 1).map(|count| format!(", in {count} places")).unwrap_or_default();
        format!("{}{}: {}{more}", self.package.label(), String::from_iter(id.chain(severity)), self.message)
    }
}

fn as_label<S: Serializer>(package: &Purl, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&package.label())
}
