//! The real uv, in a jail with the network and nothing of the user's but index settings.
//!
//! It never builds: a project or a source archive is described to it by metadata that we supply.

mod answer;
mod config;
mod question;

use std::fs;

use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{Error, IoContext, Platform, Result};
use sealcask_tree::Tree;

pub(super) use self::answer::Answer;
use self::config::WORK;
pub(super) use self::question::Question;
use super::cut_offs::CutOffs;
use super::index::{self, Indexes, Offer};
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
    cut_offs: &'a CutOffs,
    root: Scratch,
    work: Scratch,
}

struct Outcome {
    answer: Result<Answer>,
    /// Whether uv passed over a file for having no date.
    lacks_dates: bool,
}

impl<'a> Uv<'a> {
    /// `python` is a runtime of the target's minor version for this machine, which uv insists on asking about itself.
    pub(super) fn new(
        indexes: &'a Indexes<'a>,
        target: &'a Target,
        python: &Tree,
        cut_offs: &'a CutOffs,
    ) -> Result<Self> {
        let sources = indexes.sources;
        let (base, program) = parallel::both(|| base::tree(sources, Platform::HOST), || indexes.uv())?;
        let root = root_with(&[&base, python, program])?;
        let uv = Self { indexes, target, cut_offs, root, work: Scratch::new()? };
        uv.copy_local_indexes()?;
        Ok(uv)
    }

    /// Where the cut-off may be in the way, the answer without it shows which packages to look at.
    pub(super) fn resolve(&self, question: &Question) -> Result<Answer> {
        loop {
            let Outcome { answer, lacks_dates } = self.run(question, Some(self.cut_offs))?;
            if (answer.is_ok() && !lacks_dates) || self.cut_offs.general.is_none() {
                return answer;
            }
            let at_any_age = match self.run(question, None)?.answer {
                Ok(at_any_age) => at_any_age,
                Err(error) => return answer.or(Err(error)),
            };
            let releases = at_any_age.published(question);
            let files = parallel::each(&releases, |release| self.indexes.offers(&release.name, |_| true))?;
            let undated = Vec::from_iter(self.cut_offs.spare_undated(&files).iter().map(ToString::to_string));
            if undated.is_empty() {
                return answer.map_err(|error| self.too_new_in_lock(question, &releases, &files).unwrap_or(error));
            }
            let warning =
                format!("the index gives no upload dates, so the age of these is unknown: {}", undated.join(", "));
            self.indexes.sources.progress.warning(&warning);
        }
    }

    /// No older release will do for these, and a lower age would let in every other young one too.
    fn too_new_in_lock(&self, question: &Question, releases: &[&Release], files: &[Vec<Offer>]) -> Option<Error> {
        let is_locked = |release: &Release| question.locked.iter().any(|pin| pin.name == release.name);
        let young = releases.iter().zip(files).filter(|(release, files)| {
            let mut own = files.iter().filter(|file| file.name.release == ***release).peekable();
            is_locked(release) && own.peek().is_some() && own.all(|file| self.cut_offs.exclude(file))
        });
        let (labels, settings): (Vec<String>, Vec<String>) =
            young.map(|(release, _)| (release.purl().label(), format!("{} = false", release.name))).unzip();
        (!labels.is_empty() && self.cut_offs.before.is_none()).then(|| {
            Error::refused(format!("the project's lockfile pins what is too new to be sealed: {}", labels.join(", ")))
                .help(format!(
                    "wait, lock an older release, or trust that alone with this line under [tool.uv]:\n\
                 exclude-newer-package = {{ {} }}",
                    settings.join(", ")
                ))
        })
    }

    fn run(&self, question: &Question, cut_offs: Option<&CutOffs>) -> Result<Outcome> {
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
        for (path, bytes) in config::files(self.indexes, question, cut_offs)? {
            step = step.file(&path, bytes);
        }
        let output = step.run()?;
        let stderr = self.indexes.without_secrets(&String::from_utf8_lossy(&output.stderr));
        let lacks_dates = stderr.contains(answer::LACKS_DATE);
        if !output.status.success() {
            return Ok(Outcome { answer: Err(answer::explain(&stderr, self.cut_offs.as_of)), lacks_dates });
        }
        let warnings = stderr.lines().filter_map(|line| line.strip_prefix("warning: "));
        for misspelt_extra in warnings.filter(|warning| warning.contains("does not have an extra")) {
            self.indexes.sources.progress.warning(misspelt_extra);
        }
        Ok(Outcome { answer: Answer::parse(&String::from_utf8_lossy(&output.stdout), question), lacks_dates })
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
