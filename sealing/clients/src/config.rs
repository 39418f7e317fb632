//! A client's config file: its entries, and the same file with other command lines.

use std::path::{Path, PathBuf};

use sealcask_manifests::text::{self, Decoded};
use sealcask_manifests::{Error, Result};

use crate::document::{Node, Syntax, Unparsable};
use crate::entry::{CommandLine, Entry, Finder};
use crate::{edit, mask};

#[derive(Clone, Debug)]
pub struct Config {
    path: PathBuf,
    decoded: Decoded,
    syntax: Syntax,
    root: Node,
    entries: Vec<Entry>,
}

impl Config {
    /// `path` tells the syntax and names the file in errors. It is not read.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Unparsable> {
        let in_file = |Unparsable { line, error }| Unparsable { line, error: error.in_file(path) };
        let decoded = text::decode(bytes).map_err(|error| in_file(Unparsable { line: 1, error }))?;
        let syntax = Syntax::of(path, &decoded.text);
        let root = syntax.parse(&decoded.text).map_err(in_file)?;
        let mut finder = Finder::new(&decoded.text);
        finder.search(&root);
        // Claude Code's plugins leave out the key. In a file of general settings, `command` has other uses.
        if path.file_name().is_some_and(|name| name == ".mcp.json" || name == "mcp.json") {
            finder.take_bare_servers(&root);
        }
        Ok(Self { path: path.to_owned(), decoded, syntax, root, entries: finder.finish() })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The file's bytes, in the encoding that it had.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.decoded.encode(&self.decoded.text)
    }

    /// This config with new command lines for the local entries at these indexes. Every other byte stays.
    pub fn rewrite(&self, changes: &[(usize, CommandLine)]) -> Result<Self> {
        let mut edits = Vec::new();
        for (index, command_line) in changes {
            let local = self.entries.get(*index).and_then(Entry::local).ok_or_else(|| self.cannot_rewrite())?;
            edits.extend(edit::set_command_line(&self.decoded.text, self.syntax, local, command_line));
        }
        let bytes = self.decoded.encode(&edit::apply(&self.decoded.text, edits));
        // Reading the result back means that a spelling nobody foresaw cannot damage the file.
        let rewritten = Self::parse(&self.path, &bytes).map_err(|_| self.cannot_rewrite())?;
        let mut expected = self.command_lines();
        for (index, command_line) in changes {
            expected[*index] = Some(command_line);
        }
        if rewritten.command_lines() == expected { Ok(rewritten) } else { Err(self.cannot_rewrite()) }
    }

    /// The text with nothing left that could be a secret, and every line where it was.
    ///
    /// Only the command lines of the entries at `shown` keep their values, less what looks like a credential.
    pub fn masked_text(&self, shown: &[usize]) -> String {
        let shown = shown.iter().filter_map(|index| self.entries.get(*index)?.local());
        mask::masked(&self.decoded.text, self.syntax, &self.root, shown)
    }

    fn command_lines(&self) -> Vec<Option<&CommandLine>> {
        self.entries.iter().map(|entry| entry.local().map(|local| &local.command_line)).collect()
    }

    fn cannot_rewrite(&self) -> Error {
        Error::other("the config cannot be edited in place")
            .in_file(&self.path)
            .help("give each entry a `command` and an `args` list of its own")
    }
}
