//! The real uv, in a jail with the network and nothing of the user's but index settings.
//!
//! It never builds: a project or a source archive is described to it by metadata that we supply.

mod answer;
mod config;
mod question;

use std::fs;

use jiff::Timestamp;
use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{IoContext, Platform, Result};
use sealcask_tree::Tree;

pub(super) use self::answer::Answer;
use self::config::WORK;
pub(super) use self::question::Question;
use super::index::{self, Indexes};
use super::requirement::Release;
use super::runtime::root_with;
use super::target::Target;
use super::uv_program::PREFIX;
use crate::base::{self, CA_ROOTS};
use crate::host_settings::variable;
use crate::{host_roots, parallel};

#[rustfmt::skip]
const PASSED_VARIABLES: &[&str] = &[
    "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "all_proxy", "http_proxy", "https_proxy", "no_proxy",
    "UV_CONCURRENT_DOWNLOADS", "UV_HTTP_CONNECT_TIMEOUT", "UV_HTTP_RETRIES", "UV_HTTP_TIMEOUT",
];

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
        let (base, program) = parallel::both(|| base::tree(sources, Platform::HOST), || indexes.uv())?;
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
            .file("/request/netrc", self.indexes.sources.downloads.netrc().text.as_str());
        if let Some(pem) = index::client_certificate()? {
            step = step.env("SSL_CLIENT_CERT", "/request/client.pem").file("/request/client.pem", pem);
        }
        for (path, bytes) in config::files(self.indexes, question)? {
            step = step.file(&path, bytes);
        }
        let output = step.run()?;
        let stderr = self.indexes.without_secrets(&String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            return Err(answer::explain(&stderr));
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
