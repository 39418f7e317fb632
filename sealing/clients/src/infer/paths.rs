//! The files and folders that an entry names. A grant keeps the entry's own spelling.

use std::path::Path;

use sealcask_manifests::catalog::PathUse;
use sealcask_options::Flag;

use super::{Evidence, Inferred};
use crate::Reason;
use crate::credential::is_credential_name;

const FOLDER_PLACEHOLDERS: [&str; 8] = [
    "{env:HOME}",
    "${workspaceFolder",
    "${workspaceRoot}",
    "${userHome}",
    "${HOME}",
    "${env:HOME}",
    "$HOME",
    "${CLAUDE_PROJECT_DIR",
];
/// A database writes a journal beside its file.
const DATABASE_ENDINGS: [&str; 5] = [".db", ".db3", ".duckdb", ".sqlite", ".sqlite3"];
const DATA_ENDINGS: [&str; 9] = [".csv", ".json", ".jsonl", ".log", ".md", ".toml", ".txt", ".yaml", ".yml"];
/// How the name of a flag or variable that takes a path ends.
const PATH_WORDS: [&str; 5] = ["dir", "directory", "file", "folder", "path"];
#[rustfmt::skip]
const STATE_WORDS: [&str; 14] = [
    "cache", "db", "download", "downloads", "log", "logs", "memory", "out", "output", "persist", "state", "storage",
    "store", "tmpdir",
];
/// The jail has its own.
const SYSTEM_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// What inference asks of this machine.
pub trait Disk {
    /// `None` if nothing is at `path`.
    fn is_folder(&self, path: &Path) -> Option<bool>;
    /// Whether a launch would accept `--write` on `path`.
    fn may_write(&self, path: &Path) -> bool;
    /// The name of each entry of a folder, and whether it is a socket.
    fn list(&self, folder: &Path) -> Vec<(String, bool)>;
    /// `None` if nothing is at `path`.
    fn read(&self, path: &Path) -> sealcask_manifests::Result<Option<Vec<u8>>>;
}

pub(super) struct PathGrants<'a> {
    evidence: &'a Evidence<'a>,
    grants: Vec<(Flag, String)>,
    missing: Vec<String>,
    notes: Vec<String>,
}

impl<'a> PathGrants<'a> {
    pub(super) fn new(evidence: &'a Evidence<'a>) -> Self {
        Self { evidence, grants: Vec::new(), missing: Vec::new(), notes: Vec::new() }
    }

    /// Grants the path, or the list of paths, that the flag or variable `name` is set to.
    pub(super) fn consider(&mut self, name: &str, value: &str) -> Result<(), Reason> {
        // After three slashes, SQLAlchemy reads a relative path and others an absolute one.
        let absolute =
            value.strip_prefix("sqlite://").filter(|path| !path.starts_with("//") && self.evidence.exists(path));
        let relative = || ["file://", "sqlite:///"].iter().find_map(|scheme| value.strip_prefix(scheme));
        let value = absolute.or_else(relative).unwrap_or(value);
        let value = socket_folder_in(value).unwrap_or(value);
        let as_list = |separator: char| {
            Some(value.split(separator).map(str::trim).collect::<Vec<_>>())
                .filter(|parts| parts.iter().all(|part| is_spelt_as_path(part)) && !self.evidence.exists(value))
        };
        let spellings = [',', ':', ';'].into_iter().filter_map(as_list).max_by_key(Vec::len).unwrap_or(vec![value]);
        for spelling in spellings {
            if is_credential_name(name) && !is_database(spelling) {
                // A key in base64 can start with a slash, so only one that exists is taken for a file.
                if is_spelt_as_path(spelling) && self.evidence.exists(spelling) {
                    self.grants.push((Flag::READ, spelling.to_owned()));
                }
            } else if self.is_literal_placeholder(spelling) {
                self.notes
                    .push(format!("this client does not expand `{spelling}`, so the server gets those very words"));
            } else if is_spelt_as_path(spelling) || self.names_something(spelling) {
                self.grant(name, spelling)?;
            } else if is_relative_output(name, spelling) && !self.evidence.surroundings.has_placeholder(spelling) {
                self.missing.push(spelling.to_owned());
            }
        }
        Ok(())
    }

    pub(super) fn finish(self, inferred: &mut Inferred) {
        for (kind, spelling) in &self.grants {
            inferred.args.grant(*kind, spelling);
        }
        let is_relative = |spelling: &String| !self.expanded(spelling).starts_with(['/', '~']);
        if self.grants.iter().map(|(_, spelling)| spelling).chain(&self.missing).any(is_relative) {
            inferred.args.grant(Flag::CWD, ".");
        }
        inferred.missing = self.missing;
        inferred.notes.extend(self.notes);
    }

    fn is_literal_placeholder(&self, spelling: &str) -> bool {
        spelling.starts_with('$') && is_spelt_as_path(spelling) && self.expanded(spelling).starts_with('$')
    }

    /// Whether a plain word, or a placeholder, stands for something that is there or for a database to be made.
    fn names_something(&self, spelling: &str) -> bool {
        let is_word = !spelling.is_empty() && !spelling.contains("://") && !self.expanded(spelling).is_empty();
        is_word && (self.evidence.exists(spelling) || is_database(spelling))
    }

    fn grant(&mut self, name: &str, spelling: &str) -> Result<(), Reason> {
        let Evidence { surroundings, disk, path_use, .. } = self.evidence;
        let is_written = *path_use != PathUse::Read || is_database(spelling) || names_state(name);
        let kind = if is_written { Flag::WRITE } else { Flag::READ };
        // A path below a workspace that is not known yet cannot be looked at.
        let Some(path) = surroundings.resolve_path(spelling) else {
            self.grants.push((kind, spelling.to_owned()));
            return Ok(());
        };
        let is_written_file = kind == Flag::WRITE && path.extension().is_some();
        match disk.is_folder(&path) {
            _ if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) => {}
            Some(false) if is_written_file && is_database(spelling) => self.grant_folder_of(spelling, &path)?,
            Some(true) if self.grant_parts_of(name, spelling, &path) => {}
            None if is_written_file && path.parent().is_some_and(|parent| disk.is_folder(parent).is_some()) => {
                self.grant_folder_of(spelling, &path)?;
            }
            // With nothing of it here but `/`, it is likelier the path of a URL. The jail's `/` refuses a write.
            None if path.ancestors().any(|above| above.parent().is_some() && disk.is_folder(above).is_some()) => {
                self.missing.push(spelling.to_owned());
            }
            None => self.notes.push(format!("`{spelling}` does not exist, so it is not granted")),
            Some(_) => self.grants.push((kind, spelling.to_owned())),
        }
        if *path_use == PathUse::WriteWithGit && disk.is_folder(&path.join(".git")).is_some() {
            self.grants.push((Flag::WRITE, format!("{}/.git", spelling.trim_end_matches('/'))));
        }
        Ok(())
    }

    /// Tells whether the folder is one of which a server needs only some entries: its sockets, or all but a token.
    fn grant_parts_of(&mut self, name: &str, spelling: &str, folder: &Path) -> bool {
        let lower = name.to_ascii_lowercase();
        let is_for_sockets =
            ["host", "socket", "sock", "url", "uri", "dsn"].iter().any(|it| lower.contains(it)) || name.is_empty();
        if self.evidence.is_shared || !is_for_sockets && name != "HF_HOME" {
            return false;
        }
        let entries = self.evidence.disk.list(folder);
        let is_wanted = |(entry, is_socket): &&(String, bool)| match name {
            "HF_HOME" => !entry.contains("token") || entry.contains("tokenizer"),
            "" => *is_socket && entry.starts_with(".s.PGSQL."),
            _ => *is_socket,
        };
        let kind = if name == "HF_HOME" { Flag::WRITE } else { Flag::READ };
        let before = self.grants.len();
        let folder = spelling.trim_end_matches('/');
        self.grants.extend(entries.iter().filter(is_wanted).map(|(entry, _)| (kind, format!("{folder}/{entry}"))));
        self.missing.extend((name == "HF_HOME" && self.grants.len() == before).then(|| format!("{folder}/hub")));
        name == "HF_HOME" || self.grants.len() > before
    }

    fn grant_folder_of(&mut self, spelling: &str, path: &Path) -> Result<(), Reason> {
        let folder = match spelling.rsplit_once('/') {
            Some((folder, file)) if !file.contains('}') => Some(folder),
            None if !self.evidence.surroundings.has_placeholder(spelling) => Some("."),
            _ => None,
        };
        let folder = folder.filter(|_| path.parent().is_some_and(|parent| self.evidence.disk.may_write(parent)));
        let folder = folder.ok_or_else(|| {
            format!(
                "it makes files beside `{spelling}`, whose folder cannot be granted; give that file a folder of its own"
            )
        })?;
        self.notes.push(format!("it makes files beside `{spelling}`, so that folder is granted"));
        self.grants.push((Flag::WRITE, folder.to_owned()));
        Ok(())
    }

    fn expanded(&self, spelling: &str) -> String {
        self.evidence.surroundings.expand_or(spelling, "/")
    }
}

pub(super) fn is_spelt_as_path(value: &str) -> bool {
    matches!(value, "." | ".." | "~")
        || ["/", "./", "../", "~/"].iter().chain(&FOLDER_PLACEHOLDERS).any(|start| value.starts_with(start))
            && !value.starts_with("${workspaceFolderBasename}")
}

/// As in `MEMORY_FILE_PATH` and `--output-dir`: what it names is the server's to write.
fn names_state(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_state = |word: &str| STATE_WORDS.contains(&word);
    name.starts_with("xdg_") || name.split(['-', '_']).any(is_state)
}

/// As in `postgresql:///db?host=/run/postgresql`.
fn socket_folder_in(address: &str) -> Option<&str> {
    let query = address.split_once("://")?.1.split_once('?')?.1;
    query.split('&').find_map(|pair| pair.strip_prefix("host=")).filter(|host| host.starts_with('/'))
}

/// As in `--store notes.json` and `OUTPUT_DIR=reports`.
fn is_relative_output(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let takes_a_path =
        PATH_WORDS.iter().any(|word| name.strip_suffix(word).is_some_and(|rest| rest.ends_with(['-', '_'])));
    let is_name = value.starts_with(char::is_alphabetic) || value.starts_with('.');
    let is_name = is_name
        && !value.contains([':', '*'])
        && !["true", "false", "none"].contains(&value.to_ascii_lowercase().as_str());
    is_name && (takes_a_path || is_database(value) || DATA_ENDINGS.iter().any(|ending| value.ends_with(ending)))
}

fn is_database(spelling: &str) -> bool {
    DATABASE_ENDINGS.iter().any(|ending| spelling.ends_with(ending))
}
