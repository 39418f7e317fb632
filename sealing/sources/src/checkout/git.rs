//! The real git, in a jail with the network and none of the user's settings, hooks or helpers.

use std::path::PathBuf;

use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{Error, Result};
use sealcask_protection::GitConfig;
use sealcask_tree::{Tree, read_folder};

use super::{TOP, secure_address};
use crate::address::Login;
use crate::base::CA_ROOTS;
use crate::host_settings::{expand_home, proxy_variables, variable};
use crate::{Sources, host_roots, programs, toolchain};

const PROGRAMS: [&str; 3] = ["git", "git:git-remote-http", "git:git-remote-https"];
const SETTINGS: &str = "[core]\nhooksPath = /dev/null\n[transfer]\nfsckObjects = true\n[maintenance]\nauto = false\n\
                        [http]\nlowSpeedLimit = 1\nlowSpeedTime = 60\n";

pub(super) fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The commit that `reference`, or the default branch, stands for, and its files.
pub(super) fn fetch(sources: &Sources, address: &str, reference: Option<&str>) -> Result<(String, Tree)> {
    sources.progress.status("fetching with git");
    let mut url = secure_address(&as_the_user_reaches(address))?;
    let login = Login::take_from(&mut url).or_else(|| sources.downloads.netrc().login(&url));
    // A header would follow a redirect to another host.
    let login =
        login.map(|it| format!("extraHeader = Authorization: {}\nfollowRedirects = false\n", it.authorization()));
    let git = Git {
        root: programs::root_with(sources, &PROGRAMS)?,
        repository: Scratch::new()?,
        files: Scratch::new()?,
        settings: SETTINGS.to_owned() + &login.unwrap_or_default(),
        protocols: format!("https:{}", url.scheme()),
    };
    let (url, reference) = (url.as_str(), reference.unwrap_or("HEAD"));
    let failed = |error: Error| {
        error
            .context(format!("cannot fetch `{reference}` of {address}"))
            .help("check the address and the branch, tag or commit; for a private repository, put a token in ~/.netrc")
    };
    git.run(&["init", "--quiet", "--template="])?;
    let revision = match git.run(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, reference]) {
        Ok(_) => "FETCH_HEAD",
        // Not every server gives a part of its history, or a commit by its id; none takes a shortened id.
        Err(error) => match git.run(&[
            "fetch",
            "--quiet",
            "--",
            url,
            "+refs/heads/*:refs/remotes/o/*",
            "+refs/tags/*:refs/tags/*",
        ]) {
            Ok(_) if reference.bytes().all(|byte| byte.is_ascii_hexdigit()) => reference,
            Ok(_) => git.run(&["fetch", "--quiet", "--", url, reference]).map(|_| "FETCH_HEAD").map_err(failed)?,
            Err(_) => return Err(failed(error)),
        },
    };
    let commit =
        git.run(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]).map_err(failed)?;
    let commit = commit.trim();
    if is_commit(reference) && !commit.eq_ignore_ascii_case(reference) {
        return Err(Error::mismatch(format!("{address} gives {commit} for the commit {reference}")));
    }
    let listing = git.run(&["ls-tree", "-r", "-l", commit])?;
    if let Some((_, path)) =
        listing.lines().filter(|line| line.starts_with("160000")).find_map(|line| line.split_once('\t'))
    {
        return Err(Error::refused(format!("the repository has the submodule `{path}`, which is not fetched"))
            .help("check it out with its submodules, and use `path:FOLDER`"));
    }
    let sizes = listing.lines().filter_map(|line| line.split_whitespace().nth(3)?.parse().ok());
    sealcask_manifests::bounds::check_file_count(listing.lines().count())?;
    sources.downloads.check_size(sizes.fold(0, u64::saturating_add))?;
    git.run(&["read-tree", "--reset", "-u", commit])?;
    Ok((commit.to_owned(), read_folder(git.files.path(), &TOP.parse()?, &sources.spool)?))
}

/// With the longest `url.BASE.insteadOf` of the user's applied, unless that leads to ssh or a folder.
fn as_the_user_reaches(address: &str) -> String {
    let usual = || {
        let folder = variable("XDG_CONFIG_HOME").map_or_else(|| expand_home("~/.config"), PathBuf::from);
        vec![folder.join("git/config"), expand_home("~/.gitconfig")]
    };
    let files = variable("GIT_CONFIG_GLOBAL").map_or_else(usual, |file| vec![file.into()]);
    let config = GitConfig::read([PathBuf::from("/etc/gitconfig")].into_iter().chain(files), &expand_home("~"));
    let rules =
        config.settings.iter().filter(|it| it.section == "url" && it.key == "insteadof" && it.conditions.is_empty());
    let fitting =
        rules.filter_map(|rule| Some((address.strip_prefix(rule.value.to_str()?)?, rule.subsection.as_ref()?)));
    let best = fitting
        .filter(|(_, base)| base.starts_with("http") || base.starts_with("git://"))
        .min_by_key(|(rest, _)| rest.len());
    best.map_or_else(|| address.to_owned(), |(rest, base)| format!("{base}{rest}"))
}

struct Git {
    root: Scratch,
    repository: Scratch,
    files: Scratch,
    settings: String,
    protocols: String,
}

impl Git {
    fn run(&self, words: &[&str]) -> Result<String> {
        let program = format!("{}/git", programs::BIN);
        let step = Step::new(&self.root, [&*program].iter().chain(words))
            .writable("/repository", &self.repository)
            .writable(TOP, &self.files)
            .working_folder(TOP)
            .file("/run/gitconfig", self.settings.as_str())
            .file(CA_ROOTS, host_roots::pem()?)
            .envs(proxy_variables())
            .envs([("GIT_DIR", "/repository"), ("GIT_WORK_TREE", TOP), ("GIT_CONFIG_GLOBAL", "/run/gitconfig")])
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_SSL_CAINFO", CA_ROOTS)])
            .envs([("GIT_ALLOW_PROTOCOL", &*self.protocols), ("PATH", programs::BIN)]);
        let output = if words[0] == "fetch" { step.with_network() } else { step }.run()?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => {
                Err(Error::other(format!("`git {}` failed", words[0])).with("output", toolchain::last_lines(&output)))
            }
        }
    }
}
