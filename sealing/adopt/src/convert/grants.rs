//! `--grant ENTRY=GRANT`, read and written.

use sealcask_clients::GrantChange;
use sealcask_manifests::{Error, ErrorKind, Result, shell, text};
use sealcask_options::Flag;

/// An entry's name may hold `=` too, so the longest of `names` that fits is the one that is meant.
pub(super) fn parse(written: &str, names: &[&str]) -> Result<(String, GrantChange)> {
    let splits = written.rmatch_indices('=').map(|(at, _)| (&written[..at], &written[at + 1..]));
    if let Some((entry, grant)) = splits.into_iter().find(|(entry, _)| names.contains(entry)) {
        return Ok((entry.to_owned(), grant.parse().map_err(|error: Error| error.with_kind(ErrorKind::Usage))?));
    }
    let Some((unknown, _)) = written.split_once('=') else {
        return Err(Error::usage("`--grant` names no entry").help("write ENTRY=GRANT, as in `files=read:~/notes`"));
    };
    let error = Error::usage(format!("`--grant` names `{unknown}`, and no local entry has that name"));
    Err(match text::nearest(unknown, names.iter().copied()) {
        Some(name) => error.help(format!("did you mean `{name}`?")),
        None => error.help("`sealcask adopt --dry-run` lists the entries"),
    })
}

/// The flag, fit to be pasted into a shell.
pub(super) fn spell(entry: &str, flag: Flag, value: &str) -> String {
    format!(
        "--grant {}",
        shell::word(format_args!("{entry}={}{}{value}", flag.name(), if value.is_empty() { "" } else { ":" }))
    )
}
