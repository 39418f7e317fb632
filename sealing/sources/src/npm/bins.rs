//! Packages' commands: their links in `node_modules/.bin`, and the one that starts the server.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Error, Result, Spec, TreePath, text};
use sealcask_tree::{Content, Node, Spool};

use super::app::App;
use super::graph::{self, location_of, path_of};
use super::name::{Requirement, unscoped};
use super::node::NODE;
use super::package_json::confine;
use crate::ecosystem::Layout;
use crate::elf;

const TSX: &str = "/cask/app/node_modules/tsx/dist/loader.mjs";
const MAX_FIRST_LINE_BYTES: u64 = 2048;

impl App {
    /// Each command of the package at `location`, with its file relative to that package.
    fn commands(&self, location: &str) -> Result<BTreeMap<String, String>> {
        let Some(metadata) = self.graph.packages.get(location) else { return Ok(BTreeMap::new()) };
        let mut commands = metadata.bins();
        if let Some(folder) = metadata.get("directories")["bin"].as_str().filter(|_| commands.is_empty()) {
            let package = path_of(location)?;
            for (path, node) in self.tree.below(package.join(&confine(folder))?.as_str()) {
                if node.content().is_some() && !path.file_name().starts_with('.') {
                    commands.insert(
                        path.file_name().to_owned(),
                        path.below(package.as_str()).unwrap_or_default().to_owned(),
                    );
                }
            }
        }
        Ok(commands)
    }

    pub(super) fn link_commands(&mut self, spool: &Spool) -> Result<()> {
        let places =
            self.packages.iter().flat_map(|(location, copies)| copies.iter().map(move |copy| (location, &copy.path)));
        let places: Vec<(String, TreePath)> = places.map(|(location, path)| (location.clone(), path.clone())).collect();
        for (location, place) in places {
            let Some((folder, name)) = graph::split(location_of(&place)) else { continue };
            for (command, file) in self.commands(&location)? {
                let path = path_of(&location)?.join(&file)?;
                let Some(content) = self.tree.get(path.as_str()).and_then(Node::content) else { continue };
                self.tree
                    .insert(path, Node::File { executable: true, content: with_unix_first_line(content, spool)? })?;
                let link = path_of(&graph::child(folder, ".bin"))?.join(&command)?;
                if self.tree.get(link.as_str()).is_none() {
                    self.tree.insert(link, Node::link(format!("../{name}/{file}")))?;
                }
            }
        }
        Ok(())
    }

    /// How to start the package at `server`.
    pub(super) fn entry_point(&self, layout: &Layout<'_>, server: &str) -> Result<Vec<String>> {
        let Layout { spec, platform, .. } = *layout;
        let wanted = self.choose_file(spec, server)?;
        let spellings = ["", ".js", "/index.js"].map(|ending| format!("{wanted}{ending}"));
        let found = spellings
            .iter()
            .find_map(|path| self.tree.resolve(path).and_then(|(path, node)| Some((path, node.content()?))));
        let Some((path, content)) = found else {
            let error = Error::other(format!("the entry point `{}` is missing", location_of(&wanted)));
            return Err(match graph::split(server) {
                None => error.help(
                    "if a build makes it, name that script in the spec, as in `build = \"compile\"`, or run it first",
                ),
                Some(_) => error.help("if the package's install script makes it, name the package in `build_scripts`"),
            });
        };
        if elf::is_native(content, platform)? {
            return Ok(vec![path.to_string()]);
        }
        let mut options = node_options(&first_line(content)?).map_err(|error| error.with("file", path))?;
        let is_typescript = [".ts", ".mts", ".cts", ".tsx"].iter().any(|ending| path.as_str().ends_with(ending));
        let names_tsx = spec.with.iter().any(|text| Requirement::parse(text).is_ok_and(|it| it.name == "tsx"));
        if layout.is_furnished && names_tsx && (is_typescript || spec.all_files) {
            options.push(format!("--import={TSX}"));
        }
        // Otherwise node loads modules from the server's home, which the server can write to.
        Ok([NODE, "--no-global-search-paths"]
            .map(str::to_owned)
            .into_iter()
            .chain(options)
            .chain([path.to_string()])
            .collect())
    }

    fn choose_file(&self, spec: &Spec, server: &str) -> Result<TreePath> {
        let (folder, commands) = (path_of(server)?, self.commands(server)?);
        let metadata = self.graph.packages.get(server).cloned().unwrap_or_default();
        let names = commands.keys().map(String::as_str).collect::<Vec<_>>();
        if let Some(bin) = &spec.bin {
            return self.named_file(spec, server, bin)?.ok_or_else(|| {
                let error =
                    Error::other(format!("`{}` has no bin `{bin}`", spec.source)).with("bins", names.join(", "));
                match text::nearest(bin, names.iter().copied()) {
                    Some(name) => error.help(format!("did you mean `{name}`?")),
                    None => error.help("set `bin` in the spec to one of its bins, or to a file in the package"),
                }
            });
        }
        let only = commands.values().next().filter(|_| commands.values().collect::<BTreeSet<_>>().len() == 1);
        match only.or_else(|| commands.get(unscoped(metadata.text("name")?))) {
            Some(file) => folder.join(file),
            None if commands.is_empty() => folder.join(&confine(metadata.text("main").unwrap_or("index.js"))),
            None => Err(Error::other(format!("`{}` has several bins, and none is named like it", spec.source))
                .with("bins", names.join(", "))
                .help(format!("choose the server in the spec, as in `bin = \"{}\"`", names[0]))),
        }
    }

    /// `bin` is a command of the server's package or of one in `with`, or else a file of the server's.
    fn named_file(&self, spec: &Spec, server: &str, bin: &str) -> Result<Option<TreePath>> {
        let mut locations = vec![server.to_owned()];
        for text in &spec.with {
            locations.push(graph::child("", &Requirement::parse(text)?.name));
        }
        for location in locations {
            if let Some(file) = self.commands(&location)?.get(bin) {
                return path_of(&location)?.join(file).map(Some);
            }
        }
        let file = path_of(server)?.join(&confine(bin))?;
        Ok((bin.contains(['/', '.']) || self.tree.get(file.as_str()).is_some()).then_some(file))
    }
}

fn first_line(content: &Content) -> Result<String> {
    let head = content.head(MAX_FIRST_LINE_BYTES)?;
    Ok(String::from_utf8_lossy(head.split(|byte| *byte == b'\n').next().unwrap_or_default()).into_owned())
}

/// npm mends a `#!` line that ends as on Windows.
fn with_unix_first_line(content: &Content, spool: &Spool) -> Result<Content> {
    let line = first_line(content)?;
    if !line.starts_with("#!") || !line.ends_with('\r') || !line.is_ascii() {
        return Ok(content.clone());
    }
    let mut bytes = content.bytes()?;
    bytes.remove(line.len() - 1);
    spool.add_bytes(&bytes)
}

/// The options that a script's `#!` line gives to node.
fn node_options(first_line: &str) -> Result<Vec<String>> {
    let Some(command) = first_line.strip_prefix("#!") else { return Ok(Vec::new()) };
    let mut words = command
        .split_whitespace()
        .skip_while(|word| unscoped(word) == "env" || word.starts_with('-') || word.contains('='));
    match words.next().map(unscoped) {
        Some("node" | "nodejs") => Ok(words.map(str::to_owned).collect()),
        Some(shell) if shell.ends_with("sh") || shell.starts_with("python") => {
            Err(Error::other(format!("the entry point is a script for `{shell}`, which the bundle does not hold"))
                .help("set `bin` in the spec to the JavaScript file or the program that the script starts"))
        }
        _ => Ok(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_on_the_first_line_reach_node() {
        assert_eq!(node_options("#!/usr/bin/env -S node --no-warnings\r").unwrap(), ["--no-warnings"]);
        assert!(node_options("#!/usr/bin/env node").unwrap().is_empty());
        assert!(node_options("#!/bin/bash").is_err());
    }
}
