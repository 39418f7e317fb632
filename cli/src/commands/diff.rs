//! `diff`: what changed between two bundles or locks.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use sealcask_host::BundleRef;
use sealcask_manifests::{Error, Lock, Result};
use sealcask_review::{ChangeKind, Diff, Snapshot};
use sealcask_sealer::{anywhere, read_lock};
use sealcask_verifier::Image;

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct DiffArgs {
    /// A lock, or a bundle: a file, an installed name or an oci:// reference
    old: String,
    /// The same, for the new side
    new: String,
    /// Exit 113 on a change of these kinds
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kind_parser())]
    fail_on: Vec<&'static [ChangeKind]>,
    #[arg(long, value_enum, default_value_t = Format::Text, group = "form", conflicts_with = "json")]
    format: Format,
    /// Report as Markdown, for a pull request
    #[arg(long, group = "form", conflicts_with = "json")]
    markdown: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

/// Each word stands for one kind, and `any` for all of them.
fn kind_parser() -> impl TypedValueParser<Value = &'static [ChangeKind]> {
    static ALL: &[ChangeKind] = &ChangeKind::ALL;
    let names = ALL.iter().map(|kind| kind.name()).chain(["any"]);
    PossibleValuesParser::new(names).map(|name| ALL.chunks(1).find(|one| one[0].name() == name).unwrap_or(ALL))
}

impl DiffArgs {
    pub(super) fn run(self) -> Result<()> {
        let (old, new) = (Side::open(&self.old)?, Side::open(&self.new)?);
        let diff = sealcask_review::diff(&old.snapshot(), &new.snapshot());
        match self.format {
            _ if output::is_json() => output::report_json(&diff)?,
            _ if self.markdown => output::report(diff.to_markdown())?,
            Format::Text => output::report(diff.to_text())?,
            Format::Markdown => output::report(diff.to_markdown())?,
            Format::Json => output::report_json(&diff)?,
        }
        self.gate(&diff)
    }

    fn gate(&self, diff: &Diff) -> Result<()> {
        let gated = self.fail_on.concat();
        let found: Vec<&str> =
            diff.kinds().iter().filter(|kind| gated.contains(kind)).map(|kind| kind.name()).collect();
        if found.is_empty() {
            return Ok(());
        }
        Err(Error::refused("there are changes that `--fail-on` names")
            .with("kinds", found.join(", "))
            .help("have someone review them"))
    }
}

enum Side {
    Lock(Box<Lock>),
    Bundle(Image),
}

impl Side {
    fn open(text: &str) -> Result<Self> {
        let named = if text.ends_with(".lock") { BundleRef::File(text.into()) } else { text.parse()? };
        match anywhere::resolve(&named)? {
            BundleRef::File(path) if is_lock(&path) => Ok(Self::Lock(Box::new(read_lock(&path)?))),
            bundle => Ok(Self::Bundle(anywhere::open(&bundle, None, &Terminal::default().dialogue())?.image)),
        }
    }

    fn snapshot(&self) -> Snapshot<'_> {
        match self {
            Self::Lock(lock) => lock.as_ref().into(),
            Self::Bundle(image) => image.manifest().into(),
        }
    }
}

/// Goes by the content, since `git show` gives a lock any name, or a pipe for one. A bundle is a tar in a file.
fn is_lock(path: &Path) -> bool {
    match path.metadata() {
        Ok(found) if found.is_file() => {
            let mut start = Vec::new();
            let is_read = File::open(path).and_then(|file| file.take(262).read_to_end(&mut start)).is_ok();
            is_read && !start.ends_with(b"ustar") && path.extension().is_none_or(|extension| extension != "cask")
        }
        found => found.is_ok_and(|found| !found.is_dir()),
    }
}
