//! The shell, the browser and the programs that a server's own code starts.

use std::collections::BTreeSet;

use memchr::memmem;
use sealcask_manifests::layout::RUNTIME;
use sealcask_manifests::programs::{Provider, provider_of};
use sealcask_manifests::{Browser, Lock, Manifest, Platform};

use super::{MAX_OWN_FILE_BYTES, holds, server_of};
use crate::Additions;

const STARTING_A_PROGRAM: [&str; 6] =
    ["child_process", "subprocess", "execa", "shutil.which", "cross-spawn", "os.system("];
#[rustfmt::skip]
const STARTING_A_SHELL: [&str; 14] = [
    "execSync(", "execSync)(", "execAsync(", "promisify(exec)", "{ exec }", "{ exec,", ", exec }", ".exec)(", "shell: true",
    "shell=True", "create_subprocess_shell(", "os.system(", "os.popen(", "/bin/sh",
];
/// The first word that these are given is a program.
#[rustfmt::skip]
const CALLS: [&str; 17] = [
    "spawn(", "spawnSync(", "execFile(", "execFileSync(", "execFileAsync(", "execSync(", "execAsync(", "execa(", "which(",
    "subprocess.run(", "Popen(", "check_output(", "check_call(", "subprocess.call(", "subprocess_exec(", "os.system(", " exec(",
];
const RUNNING_COMMANDS: [&str; 5] = ["run_command", "execute_command", "command execution", "run code", "execute code"];
/// Programs that servers drive, and that conda-forge has.
#[rustfmt::skip]
const PACKED: [&str; 18] = [
    "curl", "dot", "fd", "ffmpeg", "ffprobe", "gh", "git", "helm", "jq", "kubectl", "magick", "pandoc", "pdftotext",
    "psql", "rg", "sqlite3", "terraform", "tree",
];
/// These are everyday words too, so a tool's description tells nothing of them.
const PLAIN_WORDS: [&str; 3] = ["dot", "fd", "tree"];
/// These need a daemon, a device or a session of the host's.
const OF_THE_HOST: [&str; 9] = ["adb", "az", "docker", "gcloud", "osascript", "podman", "tmux", "xcodebuild", "xcrun"];
const DRIVING_GIT: [&str; 3] = ["gitpython", "simple-git", "pydriller"];
const DRIVING_CHROMIUM: [&str; 6] =
    ["chrome-launcher", "patchright", "playwright", "playwright-core", "puppeteer", "puppeteer-core"];
/// It needs a driver program of its own.
const DRIVING_OTHERWISE: [&str; 2] = ["selenium", "selenium-webdriver"];

pub(super) struct Started {
    pub(super) lacking: Additions,
    pub(super) runs_commands: bool,
    pub(super) obstacle: Option<String>,
}

/// Whether a package that the server depends on itself runs the `git` program.
pub(crate) fn drives_git(lock: &Lock) -> bool {
    let packages = lock.platforms.get(&Platform::HOST).into_iter().flat_map(|locked| &locked.packages);
    let mut direct = packages.filter(|package| package.purl == lock.server).flat_map(|package| &package.dependencies);
    direct.any(|purl| DRIVING_GIT.contains(&purl.name.as_str()))
}

impl Started {
    /// `words` are the names and descriptions of its tools, in lower case.
    pub(super) fn by(manifest: &Manifest, files: &[Vec<u8>], words: &str) -> Self {
        let says = |wanted: &str| {
            words.split(|it: char| !it.is_alphanumeric()).any(|word| word.trim_end_matches('s') == wanted)
        };
        let lacks = |program: &str| manifest.entry(&format!("{RUNTIME}/bin/{program}")).is_none();
        let starts_any =
            |file: &&Vec<u8>| file.len() <= MAX_OWN_FILE_BYTES && STARTING_A_PROGRAM.iter().any(|it| holds(file, it));
        let starting: Vec<&Vec<u8>> = files.iter().filter(starts_any).collect();
        let called: BTreeSet<&str> = starting.iter().flat_map(|file| called_in(file)).collect();
        let is_quoted = |program: &str| {
            let spellings =
                ['"', '\'', '`'].into_iter().flat_map(|quote| [quote, ' '].map(|end| format!("{quote}{program}{end}")));
            spellings.into_iter().any(|spelling| starting.iter().any(|file| holds(file, &spelling)))
        };
        let is_main_job = |program: &&str| !PLAIN_WORDS.contains(program) && says(program) && is_quoted(program);
        // Bare, it has done without a program that this machine lacks.
        let is_used = |program: &&str| is_main_job(program) || called.contains(program) && is_on_path(program);
        let packages = PACKED.into_iter().filter(is_used).filter(|program| lacks(program)).map(provider_of);
        let programs =
            packages.filter_map(|it| if let Provider::Package(name) = it { Some(name.to_owned()) } else { None });

        let speaks_of_commands =
            says("shell") || says("terminal") || RUNNING_COMMANDS.iter().any(|it| words.contains(it));
        let runs_commands = speaks_of_commands && !starting.is_empty();
        let starts_a_shell = starting.iter().any(|file| STARTING_A_SHELL.iter().any(|sign| holds(file, sign)))
            || called.iter().any(|program| provider_of(program) == Provider::Shell && *program != "which");

        let depends_on = |names: &[&str]| {
            server_of(manifest).is_some_and(|it| it.dependencies.iter().any(|purl| names.contains(&&*purl.name)))
        };
        let browses = ["browser", "screenshot", "navigate"].into_iter().any(says);
        // A bundler leaves no dependency to go by, but the names of Chrome's protocol stay.
        let holds_a_driver = || says("navigate") && files.iter().any(|file| holds(file, "Page.captureScreenshot"));
        let launches =
            || files.iter().any(|file| holds(file, ".launch(") || holds(file, ".launch_persistent_context("));
        let drives_chromium = depends_on(&DRIVING_CHROMIUM) && (browses || launches()) || holds_a_driver();

        let of_the_host: Vec<&str> = OF_THE_HOST.into_iter().filter(is_main_job).filter(|it| lacks(it)).collect();
        let obstacle = if !of_the_host.is_empty() {
            Some(format!(
                "it runs `{}`, which needs more of this machine than a jail gives",
                of_the_host.join("` and `")
            ))
        } else {
            (browses && !drives_chromium && depends_on(&DRIVING_OTHERWISE))
                .then(|| "it drives a browser with Selenium, whose driver no bundle holds".to_owned())
        };
        let lacking = Additions {
            shell: (starts_a_shell || runs_commands) && !manifest.has_shell(),
            browser: Some(Browser::Chromium).filter(|_| drives_chromium && lacks("chromium")),
            programs: programs.collect(),
        };
        Self { lacking, runs_commands, obstacle }
    }
}

/// The first word of each literal that one of [`CALLS`] is given first.
fn called_in(file: &[u8]) -> impl Iterator<Item = &str> {
    let ends = CALLS.iter().flat_map(|call| memmem::find_iter(file, call).map(|start| start + call.len()));
    ends.filter_map(|end| {
        let start =
            file[end..].iter().take(200).position(|byte| !byte.is_ascii_whitespace() && !b"[f".contains(byte))?;
        let literal = file[end + start..].split_first().filter(|(quote, _)| b"\"'`".contains(quote))?.1;
        str::from_utf8(literal.split(|byte| b"\"'` \n".contains(byte)).next()?).ok()?.rsplit('/').next()
    })
}

fn is_on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}
