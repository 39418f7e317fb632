//! What programs expect of any machine: tables in `/etc`, `env` for scripts, and a font to draw with.

use memchr::memmem;
use sealcask_manifests::layout::{APP, RUNTIME};
use sealcask_manifests::{LockedPackage, Platform, Result, TreePath};
use sealcask_tree::{Content, Node, Spool, Tree};

use crate::{Sources, base, browser, elf};

const FOR_SCRIPTS: &[&str] = &["coreutils"];
const FOR_TEXT: &[&str] = &["font-ttf-dejavu-sans-mono", "font-ttf-ubuntu"];

/// Adds to the base the packages that only the app's own files show a need for.
pub(crate) fn pin_what_is_needed(
    sources: &Sources,
    tree: &mut Tree,
    platform: Platform,
    entry_point: &[String],
    base_packages: &mut Vec<LockedPackage>,
) -> Result<()> {
    let lacks = |names: &[&str]| base_packages.iter().all(|package| package.purl.name != names[0]);
    let mut wanted = Vec::new();
    if lacks(FOR_SCRIPTS) && has_scripts(tree, entry_point)? {
        wanted.push(FOR_SCRIPTS);
    }
    if lacks(FOR_TEXT) && draws_text(tree, platform)? {
        wanted.push(FOR_TEXT);
    }
    for names in wanted {
        let packages = base::resolve_only(sources, names, platform)?;
        base::add_files(tree, sources, &packages)?;
        base_packages.extend(packages);
    }
    Ok(())
}

pub(crate) fn add_tables(tree: &mut Tree, spool: &Spool) -> Result<()> {
    let fonts = [(browser::FONTS, include_str!("browser-fonts.conf")), (base::FONTS, include_str!("fonts.conf"))];
    let fonts = fonts.into_iter().find(|(folder, _)| tree.get(folder).is_some());
    let fonts = fonts.map(|(_, settings)| ("/etc/fonts/fonts.conf", settings));
    let tables = [
        ("/etc/mime.types", include_str!("mime.types")),
        ("/etc/protocols", include_str!("protocols")),
        ("/etc/services", include_str!("services")),
    ];
    for (path, text) in tables.into_iter().chain(fonts) {
        tree.insert(path.parse()?, Node::file(spool, text)?)?;
    }
    Ok(())
}

/// Whether a command other than the server's own starts by way of `env`.
fn has_scripts(tree: &Tree, entry_point: &[String]) -> Result<bool> {
    let is_command = |path: &&TreePath| path.parent().is_some_and(|folder| folder.file_name() == ".bin");
    for (path, node) in
        tree.below(APP).map(|(path, _)| path).filter(is_command).filter_map(|it| tree.resolve(it.as_str()))
    {
        let start = node.content().map(|content| content.head(32)).transpose()?.unwrap_or_default();
        if start.starts_with(b"#!")
            && memmem::find(&start, b"/usr/bin/env").is_some()
            && !entry_point.contains(&path.to_string())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Such a library looks for its fonts as fontconfig does, and draws nothing if it finds none.
fn draws_text(tree: &Tree, platform: Platform) -> Result<bool> {
    let may_draw = |(path, _): &(&TreePath, &Content)| {
        let is_library = path.file_name().contains(".so") || path.file_name().ends_with(".node");
        is_library && (path.is_within(APP) || path.is_within(&format!("{RUNTIME}/programs")))
    };
    for (_, content) in tree.files().filter(may_draw).filter(|(_, content)| content.size() < 128 << 20) {
        if elf::is_native(content, platform)? && memmem::find(&content.bytes()?, b"fonts.conf").is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
