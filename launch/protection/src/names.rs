//! The names that are protected at any depth. Case is ignored, as some file systems ignore it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sealcask_places::client_configs::CLIENTS;

use crate::Reason;

/// Read-only, with all in them.
#[rustfmt::skip]
pub(crate) const RUN_CODE: &[&str] = &[
    ".git", ".husky", ".pre-commit-config.yaml", "lefthook.yml",
    ".claude", ".claude-plugin", ".cline", ".codex", ".continue", ".copilot", ".cursor", ".gemini", ".junie", ".kiro",
    ".opencode", ".roo", ".windsurf", "gemini-extension.json",
    ".devcontainer", ".devcontainer.json", ".direnv", ".idea", ".vscode", ".zed",
];

/// It holds a client's config and much else, so only the folder itself is kept in place.
pub(crate) const UNMOVABLE: &str = ".github";

/// One of several parts must start with a name that cannot be moved, or its folder could be renamed from over it.
#[rustfmt::skip]
const SECRETS: &[&str] = &[
    ".env", ".envrc", ".dev.vars", ".git-credentials", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".aws", ".ssh",
    ".claude/settings.local.json", ".roo/mcp.json", ".claude.json", "mcp-config.json", "cline_mcp_settings.json",
];

/// `.env.local` holds secrets, and `.env.example` shows which.
const EXAMPLES: [&str; 6] = ["example", "examples", "sample", "template", "dist", "schema"];

/// Clients' configs hold the tokens of other servers.
pub(crate) fn secrets() -> impl Iterator<Item = &'static str> {
    SECRETS.iter().chain(CLIENTS.iter().flat_map(|client| client.project).filter(|path| !path.contains('*'))).copied()
}

/// The first part of `relative` that holds secrets, or else that runs code.
pub(crate) fn protected_part(relative: &Path) -> Option<(PathBuf, Reason)> {
    let parts: Vec<&OsStr> = relative.iter().collect();
    let holds_secrets = |end: &usize| {
        let name = parts[*end];
        // A Python environment may be a folder named `.env`.
        if is_dotenv(name) {
            return *end + 1 == parts.len();
        }
        secrets().any(|secret| {
            let mut upward = parts[..=*end].iter().rev();
            secret.rsplit('/').all(|wanted| upward.next().is_some_and(|part| part.eq_ignore_ascii_case(wanted)))
        })
    };
    let runs_code = |end: &usize| RUN_CODE.iter().any(|name| parts[*end].eq_ignore_ascii_case(name));
    let (end, reason) = ((0..parts.len()).find(holds_secrets).map(|end| (end, Reason::HoldsSecrets)))
        .or_else(|| (0..parts.len()).find(runs_code).map(|end| (end, Reason::RunsCode)))?;
    Some((parts[..=end].iter().collect(), reason))
}

/// Whether a grant of `path` would lift a protection that goes by name.
pub fn is_protected(path: &Path, is_written: bool) -> bool {
    let mut folders = secrets().filter_map(|secret| Some(secret.split_once('/')?.0));
    folders.any(|folder| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(folder)))
        || protected_part(path).is_some_and(|(_, reason)| is_written || reason == Reason::HoldsSecrets)
}

/// Whether programs name so what they will rename to one of `files`.
pub(crate) fn is_draft<'a>(name: &OsStr, mut files: impl Iterator<Item = &'a OsStr>) -> bool {
    let name = name.to_string_lossy();
    let is_numbered = |file: &OsStr| {
        let rest = name.split_once(&*file.to_string_lossy()).map(|(_, rest)| rest);
        rest.is_some_and(|rest| {
            let number = rest.split(|it: char| !it.is_ascii_digit()).find(|digits| !digits.is_empty());
            let is_date = |digits: &str| digits.starts_with("20") && matches!(digits.len(), 4 | 8 | 14);
            rest.len() > 4 && number.is_some_and(|digits| !is_date(digits)) && !rest.contains("bak")
        })
    };
    let words = name.to_ascii_lowercase();
    let is_marked = words.replace(".tmpl", "").contains("tmp")
        || [".temp", ".new", ".part", ".swp", "~"].iter().any(|end| words.ends_with(end));
    is_marked || files.any(is_numbered)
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
    fn a_rotated_log_or_a_template_is_no_draft() {
        let is = |name: &str| is_draft(name.as_ref(), [OsStr::new("a.log")].into_iter());
        assert_eq!(["a.log.tmp", ".tmpX1b2", "a.log.3141592653"].map(is), [true; 3]);
        assert_eq!(["a.log.1", "a.log.2026-12-29", "a.log-20261229", "page.tmpl"].map(is), [false; 4]);
    }

    #[test]
    fn no_secret_lies_in_a_folder_that_could_be_renamed() {
        for (folder, file) in secrets().filter_map(|secret| secret.split_once('/')) {
            assert!(RUN_CODE.contains(&folder) || folder == UNMOVABLE && !file.contains('/'), "{folder}/{file}");
        }
    }
}
