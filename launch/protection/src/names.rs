//! The names that are protected at any depth. Case is ignored, as some file systems ignore it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sealcask_places::client_configs;

use crate::Reason;

/// Read-only, with all in them.
#[rustfmt::skip]
pub(crate) const RUN_CODE: &[&str] = &[
    ".git", ".husky", ".pre-commit-config.yaml", "lefthook.yml",
    ".claude", ".codex", ".continue", ".cursor", ".gemini", ".kiro", ".opencode", ".roo", ".windsurf",
    ".devcontainer", ".devcontainer.json", ".direnv", ".idea", ".vscode", ".zed",
];

/// One of two parts must start with a name of [`RUN_CODE`], or its folder could be renamed from over it.
#[rustfmt::skip]
const SECRETS: &[&str] = &[
    ".env", ".envrc", ".dev.vars", ".git-credentials", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".aws", ".ssh",
    ".claude/settings.local.json", ".roo/mcp.json", "opencode.json", "opencode.jsonc",
];

/// `.env.local` holds secrets, and `.env.example` shows which.
const EXAMPLES: [&str; 6] = ["example", "examples", "sample", "template", "dist", "schema"];

/// Clients' configs hold the tokens of other servers.
pub(crate) fn secrets() -> impl Iterator<Item = &'static str> {
    SECRETS.iter().chain(client_configs::PROJECT).copied()
}

/// The first part of `relative` that holds secrets, or else that runs code.
pub(crate) fn protected_part(relative: &Path) -> Option<(PathBuf, Reason)> {
    let parts: Vec<&OsStr> = relative.iter().collect();
    let holds_secrets = |end: &usize| {
        let (name, above) = (parts[*end], parts[..*end].last());
        // A Python environment may be a folder named `.env`.
        if is_dotenv(name) {
            return *end + 1 == parts.len();
        }
        secrets().any(|secret| match secret.split_once('/') {
            Some((folder, file)) => {
                name.eq_ignore_ascii_case(file) && above.is_some_and(|above| above.eq_ignore_ascii_case(folder))
            }
            None => name.eq_ignore_ascii_case(secret),
        })
    };
    let runs_code = |end: &usize| RUN_CODE.iter().any(|name| parts[*end].eq_ignore_ascii_case(name));
    let (end, reason) = ((0..parts.len()).find(holds_secrets).map(|end| (end, Reason::HoldsSecrets)))
        .or_else(|| (0..parts.len()).find(runs_code).map(|end| (end, Reason::RunsCode)))?;
    Some((parts[..=end].iter().collect(), reason))
}

fn is_dotenv(name: &OsStr) -> bool {
    let mut words = name.as_encoded_bytes().split(|byte| *byte == b'.');
    let is = |word: &[u8], other: &str| word.eq_ignore_ascii_case(other.as_bytes());
    words.next() == Some(b"")
        && words.next().is_some_and(|word| is(word, "env"))
        && !words.any(|word| EXAMPLES.iter().any(|example| is(word, example)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_count_at_any_depth_and_in_any_case() {
        let found = |path: &str| protected_part(Path::new(path));
        for hidden in [".env", "a/b/.ENV.local", "a/.Cursor/MCP.json", ".envrc"] {
            assert_eq!(found(hidden), Some((hidden.into(), Reason::HoldsSecrets)));
        }
        assert_eq!(found("a/.GIT/hooks/x"), Some(("a/.GIT".into(), Reason::RunsCode)));
        for open in [".env.example", ".env.local.sample", ".env/bin/python", ".environment", "mcp.json", ".github", ""]
        {
            assert_eq!(found(open), None, "{open}");
        }
    }

    #[test]
    fn no_secret_lies_in_a_folder_that_could_be_renamed() {
        for (folder, file) in secrets().filter_map(|secret| secret.split_once('/')) {
            assert!(RUN_CODE.contains(&folder) && !file.contains('/'), "{folder}/{file}");
        }
    }
}
