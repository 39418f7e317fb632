//! A client's config file: its entries, and the same file with other command lines.

use std::path::{Path, PathBuf};

use sealcask_manifests::text::{self, Decoded};
use sealcask_manifests::{Error, Result};
use sealcask_places::client_configs::Client;

use crate::document::{Node, Syntax, Unparsable, front_matter};
use crate::entry::{CommandLine, Entry, EntryKind, Finder};
use crate::{edit, mask, new_entry};

#[derive(Clone, Debug)]
pub struct Config {
    path: PathBuf,
    decoded: Decoded,
    syntax: Syntax,
    root: Node,
    entries: Vec<Entry>,
    has_table: bool,
    /// Then the spans are not those of its text.
    is_markdown: bool,
}

impl Config {
    /// `path` tells the syntax and names the file in errors. It is not read.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Unparsable> {
        let in_file = |Unparsable { line, error }| Unparsable { line, error: error.in_file(path) };
        let decoded = text::decode(bytes).map_err(|error| in_file(Unparsable { line: 1, error }))?;
        let is_markdown = path.extension().is_some_and(|extension| extension == "md");
        let head = is_markdown.then(|| front_matter::servers_as_json(&decoded.text)).transpose().map_err(in_file)?;
        let text = head.as_ref().unwrap_or(&decoded.text);
        let syntax = Syntax::of(path, text);
        let root = syntax.parse(text).map_err(in_file)?;
        let mut finder = Finder::new(text);
        finder.search(&root);
        // Claude Code's plugins leave out the key. In a file of general settings, `command` has other uses.
        if path.file_name().is_some_and(|name| name == ".mcp.json" || name == "mcp.json") {
            finder.take_bare_servers(&root);
        }
        let (has_table, mut entries) = (finder.has_found_a_table, finder.finish());
        for entry in entries.iter_mut().filter(|_| is_markdown) {
            if let EntryKind::Local(local) = &mut entry.kind {
                local.obstacle =
                    Some("it is in an agent's front matter; move it to the client's config, and name it there");
            }
        }
        Ok(Self { path: path.to_owned(), decoded, syntax, root, entries, has_table, is_markdown })
    }

    /// Whether it has something in it, and nothing that is known to be about servers.
    pub fn is_foreign(&self) -> bool {
        !self.has_table && self.entries.is_empty() && !self.root.members().is_empty()
    }

    pub fn names_a_launcher(&self) -> bool {
        self.root.names_a_launcher()
    }

    /// This config with one more entry, at the head of `client`'s table. Every other byte stays.
    pub fn with_entry(
        &self,
        client: &Client,
        name: &str,
        line: &CommandLine,
        env: &[(String, String)],
    ) -> Result<Self> {
        let edit = new_entry::insertion(&self.decoded.text, &self.root, client, name, line, env);
        let bytes = self.decoded.encode(&edit::apply(&self.decoded.text, vec![edit]));
        let rewritten = Self::parse(&self.path, &bytes).map_err(|_| self.cannot_rewrite())?;
        let is_it =
            |entry: &Entry| entry.name == name && entry.local().is_some_and(|local| local.command_line == *line);
        let is_whole = rewritten.entries.len() == self.entries.len() + 1 && rewritten.entries.iter().any(is_it);
        if is_whole { Ok(rewritten) } else { Err(self.cannot_rewrite()) }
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
            let local = self
                .entries
                .get(*index)
                .and_then(Entry::local)
                .filter(|_| !self.is_markdown)
                .ok_or_else(|| self.cannot_rewrite())?;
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

    /// This config with what `replace` gives for the values of its local entries' variables and arguments.
    pub fn with_values(&self, mut replace: impl FnMut(&Entry, &str) -> Result<Option<String>>) -> Result<Self> {
        let mut edits = Vec::new();
        for (entry, local) in self.entries.iter().filter_map(|it| Some((it, it.local().filter(|_| !self.is_markdown)?)))
        {
            let args = local.command_line.args.iter().zip(local.spans.args.iter().flat_map(|(_, elements)| elements));
            for (value, span) in local.env.iter().map(|(_, value)| value).zip(&local.spans.env_values).chain(args) {
                edits.extend(
                    replace(entry, value)?.map(|new| edit::Edit { span: span.clone(), text: self.syntax.quote(&new) }),
                );
            }
        }
        let bytes = self.decoded.encode(&edit::apply(&self.decoded.text, edits));
        Self::parse(&self.path, &bytes).map_err(|_| self.cannot_rewrite())
    }

    /// The text with nothing left that could be a secret, and every line where it was.
    ///
    /// Only the command lines of the entries at `shown` keep their values, less what looks like a credential.
    pub fn masked_text(&self, shown: &[usize]) -> String {
        if self.is_markdown {
            return String::new();
        }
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
