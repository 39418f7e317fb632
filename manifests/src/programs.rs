//! Which key of a spec gives a bundle the program of a given name.

/// The conda-forge packages that `shell = true` adds.
#[rustfmt::skip]
pub const WITH_A_SHELL: [&str; 11] =
    [SHELL, "coreutils", "diffutils", "findutils", "gawk", "grep", "gzip", "procps-ng", "sed", "tar", "which"];
pub const SHELL: &str = "bash";
pub const SHELL_PATH: &str = "/bin/sh";

#[rustfmt::skip]
const OF_A_SHELL: [&str; 44] = [
    "awk", "basename", "bash", "cat", "chmod", "cmp", "cp", "cut", "date", "df", "diff", "dirname", "du", "echo", "env",
    "find", "grep", "gzip", "head", "id", "kill", "ln", "ls", "mkdir", "mv", "ps", "pwd", "realpath", "rm", "sed", "sh",
    "sleep", "sort", "stat", "tail", "tar", "tee", "touch", "tr", "uniq", "wc", "which", "whoami", "xargs",
];
pub const BROWSERS: [&str; 6] =
    ["chrome", "chromium", "chromium-browser", "chromium-headless-shell", "google-chrome", "google-chrome-stable"];
/// Package managers, and the other shells.
#[rustfmt::skip]
const NEVER_PACKED: [&str; 18] = [
    "apt", "apt-get", "bun", "bunx", "conda", "dash", "fish", "ksh", "npm", "npx", "pip", "pip3", "pipx", "pnpm", "uv",
    "uvx", "yarn", "zsh",
];
/// Where conda-forge's package has another name than the program.
#[rustfmt::skip]
const PACKAGES: [(&str, &str); 12] = [
    ("docker", "docker-cli"), ("dot", "graphviz"), ("fd", "fd-find"), ("ffprobe", "ffmpeg"),
    ("helm", "kubernetes-helm"), ("kubectl", "kubernetes-client"), ("magick", "imagemagick"), ("node", "nodejs"),
    ("pdftotext", "poppler"), ("psql", "postgresql"), ("rg", "ripgrep"), ("sqlite3", "sqlite"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider<'a> {
    Shell,
    Browser,
    /// An entry of `programs`.
    Package(&'a str),
    Nobody,
}

pub fn provider_of(program: &str) -> Provider<'_> {
    let is_plain = program.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && program.starts_with(|first: char| first.is_ascii_alphanumeric());
    match PACKAGES.iter().find(|(name, _)| *name == program) {
        Some((_, package)) => Provider::Package(package),
        None if OF_A_SHELL.contains(&program) => Provider::Shell,
        None if BROWSERS.contains(&program) => Provider::Browser,
        None if is_plain && !NEVER_PACKED.contains(&program) => Provider::Package(program),
        None => Provider::Nobody,
    }
}
