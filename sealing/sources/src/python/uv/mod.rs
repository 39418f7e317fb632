//! The real uv, in a jail with the network and nothing of the user's but index settings.
//!
//! It never builds: a project or a source archive is described to it by metadata that we supply.

mod answer;
mod config;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use jiff::Timestamp;
use pep508_rs::PackageName;
use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{Error, IoContext, LockedPackage, Origin, Platform, Result};
use sealcask_tree::{Node, Tree};

pub(super) use self::answer::Answer;
use super::index::{self, Indexes, variable};
use super::metadata::Metadata;
use super::requirement::{ECOSYSTEM, Release, Requirement};
use super::runtime::root_with;
use super::target::Target;
use crate::base::{self, CA_ROOTS};
use crate::{Sources, both, conda, host_roots};

pub(super) const VERSION: &str = "0.12.21";
const PREFIX: &str = "/cask/uv";
const WORK: &str = "/work";

#[rustfmt::skip]
const PASSED_VARIABLES: &[&str] = &[
    "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "all_proxy", "http_proxy", "https_proxy", "no_proxy",
    "UV_CONCURRENT_DOWNLOADS", "UV_HTTP_CONNECT_TIMEOUT", "UV_HTTP_RETRIES", "UV_HTTP_TIMEOUT",
];

/// What to resolve.
#[derive(Default)]
pub(super) struct Question {
    pub(super) requirements: Vec<Requirement>,
    pub(super) constraints: Vec<String>,
    pub(super) overrides: Vec<String>,
    pub(super) excluded: BTreeSet<PackageName>,
    /// Kept wherever they still fit.
    pub(super) preferred: Vec<Release>,
    /// Packages that come from the project, not from an index.
    pub(super) local: Vec<Metadata>,
    /// Packages that are taken as source archives, with the metadata of each version that has been looked at.
    pub(super) from_source: BTreeMap<PackageName, Vec<Metadata>>,
}

impl Question {
    pub(super) fn preferring(packages: &[LockedPackage]) -> Self {
        let published =
            packages.iter().filter(|package| package.purl.ecosystem == ECOSYSTEM && package.origin == Origin::Registry);
        Self { preferred: published.filter_map(|package| Release::of(&package.purl).ok()).collect(), ..Self::default() }
    }
}

pub(super) struct Uv<'a> {
    indexes: &'a Indexes<'a>,
    target: &'a Target,
    cut_off: Option<Timestamp>,
    root: Scratch,
    work: Scratch,
}

impl<'a> Uv<'a> {
    /// `python` is a runtime of the target's minor version for this machine, which uv insists on asking about itself.
    pub(super) fn new(
        indexes: &'a Indexes<'a>,
        target: &'a Target,
        python: &Tree,
        cut_off: Option<Timestamp>,
    ) -> Result<Self> {
        let sources = indexes.sources;
        let (base, program) = both(|| base::tree(sources, Platform::HOST), || indexes.uv())?;
        let root = root_with(&[&base, python, program])?;
        let uv = Self { indexes, target, cut_off, root, work: Scratch::new()? };
        uv.copy_local_indexes()?;
        Ok(uv)
    }

    pub(super) fn resolve(&self, question: &Question) -> Result<Answer> {
        let pins = self.work.path().join("pins.txt");
        let preferred = question.preferred.iter().map(|Release { name, version }| format!("{name}=={version}\n"));
        fs::write(&pins, preferred.collect::<String>()).cannot("write", &pins)?;

        self.indexes.sources.progress.status("resolving with uv");
        let mut step = Step::new(&self.root, self.command())
            .with_network()
            .writable(WORK, &self.work)
            .working_folder(WORK)
            .envs(PASSED_VARIABLES.iter().filter_map(|name| Some((*name, variable(name)?))))
            .envs([("SSL_CERT_FILE", CA_ROOTS), ("UV_NO_WRAP", "1"), ("NETRC", "/request/netrc")])
            .file(CA_ROOTS, host_roots::pem()?)
            .file("/request/netrc", self.indexes.logins.netrc.text.clone().into_bytes());
        if let Some(pem) = index::client_certificate()? {
            step = step.env("SSL_CLIENT_CERT", "/request/client.pem").file("/request/client.pem", pem);
        }
        for (path, bytes) in config::files(self.indexes, question)? {
            step = step.file(&path, bytes);
        }
        let output = step.run()?;
        let stderr = self.indexes.without_secrets(&String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            return Err(answer::failure(&stderr));
        }
        let warnings = stderr.lines().filter_map(|line| line.strip_prefix("warning: "));
        for misspelt_extra in warnings.filter(|warning| warning.contains("does not have an extra")) {
            self.indexes.sources.progress.warning(misspelt_extra);
        }
        Answer::parse(&String::from_utf8_lossy(&output.stdout), question)
    }

    fn command(&self) -> Vec<String> {
        let fixed = format!(
            "{PREFIX}/bin/uv pip compile {} --config-file {} --output-file pins.txt --cache-dir cache \
             --only-binary :all: --no-python-downloads --keyring-provider disabled \
             --no-header --annotation-style line --no-progress --color never",
            config::REQUEST,
            config::SETTINGS,
        );
        let mut command: Vec<String> = fixed.split_whitespace().map(str::to_owned).collect();
        command.push(format!("--python={}", self.target.interpreter()));
        command.push(format!("--python-version={}", self.target.python));
        command.push(format!("--python-platform={}", self.target.uv_platform()));
        command.extend(self.cut_off.map(|time| format!("--exclude-newer={time}")));
        command
    }

    fn copy_local_indexes(&self) -> Result<()> {
        for (number, index) in self.indexes.settings.indexes.iter().enumerate() {
            let Some(folder) = index::local_path(&index.url) else { continue };
            let copy = self.work.path().join(config::local_index(number));
            fs::create_dir(&copy).cannot("create", &copy)?;
            for file in index::files_in(&folder)? {
                let name = file.file_name().unwrap_or_default();
                if super::file_name::is_distribution(&name.to_string_lossy()) {
                    fs::copy(&file, copy.join(name)).cannot("copy", &file)?;
                }
            }
        }
        Ok(())
    }
}

pub(super) fn unpack(sources: &Sources) -> Result<Tree> {
    let packages = conda::solve(sources, &[&format!("uv =={VERSION}")], Platform::HOST, PREFIX)?;
    let is_used =
        |relative: &str| relative == "bin/uv" || (relative.starts_with("lib/lib") && relative.contains(".so"));
    let mut tree = Tree::default();
    conda::unpack_all(sources, &packages, is_used)?.into_iter().try_for_each(|part| tree.merge(part))?;
    Ok(tree)
}

/// The index that uv uses when none is set, as its own help text gives it. uv is not run for this.
pub(super) fn default_index(uv: &Tree) -> Result<String> {
    const LEAD: &str = "The default package index (by default: <";
    let program =
        uv.get(&format!("{PREFIX}/bin/uv")).and_then(Node::content).map(|program| program.bytes()).transpose()?;
    let address = program.as_deref().and_then(|bytes| {
        let rest = &bytes[memchr::memmem::find(bytes, LEAD.as_bytes())? + LEAD.len()..];
        String::from_utf8(rest[..memchr::memchr(b'>', rest)?].to_vec()).ok()
    });
    address.ok_or_else(|| Error::other("cannot tell which index uv uses by default").help("set UV_DEFAULT_INDEX"))
}
