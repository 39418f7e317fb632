//! Laying a wheel out in a virtual environment, as the binary distribution format specifies.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sealcask_manifests::{Error, Result, TreePath};
use sealcask_tree::{Content, MemberKind, Node, Spool, Tree, unpack_zip};

use super::environment::Environment;
use super::metadata::{self, Metadata};

/// Where a wheel's members are held until they are laid out.
pub(super) const STAGE: &str = "/wheel";
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// A wheel's members, below [`STAGE`].
pub(super) struct Wheel {
    members: Tree,
    /// As in `name-1.0.dist-info`.
    dist_info: String,
    pub(super) metadata: Metadata,
}

impl Wheel {
    pub(super) fn unpack(archive: &Content, spool: &Spool) -> Result<Self> {
        let stage: TreePath = STAGE.parse()?;
        let mut members = unpack_zip(archive, spool, |member| {
            // Python would run shipped bytecode in place of the source that people review.
            let is_cache = member.name.split('/').any(|name| name == "__pycache__");
            if is_cache || member.kind == MemberKind::Folder { Ok(None) } else { stage.join(member.name).map(Some) }
        })?;
        // Wheels have no links: installers write such a member as a file that holds its target.
        for (path, node) in members.clone().iter() {
            if let Node::Link { target } = node {
                members.insert(
                    path.clone(),
                    Node::File { executable: true, content: spool.add_bytes(target.as_bytes())? },
                )?;
            }
        }
        Self::from_members(members)
    }

    pub(super) fn from_members(members: Tree) -> Result<Self> {
        let found: Vec<(&str, &Content)> = files(&members)
            .filter_map(|(name, _, content)| Some((name.strip_suffix("/METADATA")?, content)))
            .filter(|(folder, _)| folder.ends_with(".dist-info") && !folder.contains('/'))
            .collect();
        let [(dist_info, content)] = found[..] else {
            return Err(Error::malformed(format!(
                "a wheel has one `.dist-info/METADATA`, and this has {}",
                found.len()
            )));
        };
        let (dist_info, metadata) = (dist_info.to_owned(), Metadata::parse(&content.head(MAX_TEXT_BYTES)?)?);
        Ok(Self { members, dist_info, metadata })
    }

    pub(super) fn lay_out(&self, environment: &Environment, spool: &Spool) -> Result<Tree> {
        let mut tree = Tree::default();
        for (name, executable, content) in files(&self.members) {
            let path = self.place(name, environment)?;
            let node = if path.is_within(environment.bin.as_str()) {
                Node::File { executable: true, content: with_interpreter(content, environment, spool)? }
            } else {
                Node::File { executable, content: content.clone() }
            };
            tree.insert(path, node)?;
        }
        for (name, reference) in metadata::commands(&self.text("entry_points.txt")?) {
            let path = environment.bin.join(&name).ok().filter(|path| path.parent().as_ref() == Some(&environment.bin));
            let path = path.ok_or_else(|| Error::malformed(format!("`{name}` is not a command's name")))?;
            let content = spool.add_bytes(environment.launcher(&reference)?.as_bytes())?;
            tree.insert(path, Node::File { executable: true, content })?;
        }
        self.record(&mut tree, environment, spool)?;
        Ok(tree)
    }

    fn place(&self, name: &str, environment: &Environment) -> Result<TreePath> {
        let (top, rest) = name.split_once('/').unwrap_or((name, ""));
        let own_stem = self.dist_info.trim_end_matches(".dist-info");
        if !top.strip_suffix(".data").is_some_and(|stem| stem.eq_ignore_ascii_case(own_stem)) {
            return environment.site_packages.join(name);
        }
        match rest.split_once('/') {
            Some(("purelib" | "platlib", rest)) => environment.site_packages.join(rest),
            Some(("scripts", rest)) => environment.bin.join(rest),
            Some(("headers", rest)) => environment.headers.join(self.metadata.release.name.as_ref())?.join(rest),
            Some(("data", rest)) => environment.root.join(rest),
            _ => Err(Error::malformed(format!("the wheel's `{name}` has no place in an environment"))),
        }
    }

    /// A file of the `.dist-info` folder, or nothing.
    fn text(&self, name: &str) -> Result<String> {
        let content = self.members.get(&format!("{STAGE}/{}/{name}", self.dist_info)).and_then(Node::content);
        let bytes = content.map(|content| content.head(MAX_TEXT_BYTES)).transpose()?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Writes `INSTALLER` and `RECORD`, which `importlib.metadata` reads to tell which files are whose.
    fn record(&self, tree: &mut Tree, environment: &Environment, spool: &Spool) -> Result<()> {
        let dist_info = environment.site_packages.join(&self.dist_info)?;
        tree.insert(dist_info.join("INSTALLER")?, Node::file(spool, "sealcask\n")?)?;
        let record_path = dist_info.join("RECORD")?;
        tree.remove(record_path.as_str());

        let mut record = String::new();
        for (path, content) in tree.files() {
            let hash = BASE64_URL_SAFE_NO_PAD.encode(content.sha256().0);
            writeln!(record, "{},sha256={hash},{}", csv_field(&environment.in_record(path)), content.size()).ok();
        }
        writeln!(record, "{},,", csv_field(&environment.in_record(&record_path))).ok();
        tree.insert(record_path, Node::file(spool, record)?)
    }
}

fn files(members: &Tree) -> impl Iterator<Item = (&str, bool, &Content)> {
    members.iter().filter_map(|(path, node)| match node {
        Node::File { executable, content } => Some((path.below(STAGE)?, *executable, content)),
        _ => None,
    })
}

/// A script with its `#!python` placeholder filled in.
fn with_interpreter(script: &Content, environment: &Environment, spool: &Spool) -> Result<Content> {
    if script.head(8)? != b"#!python" {
        return Ok(script.clone());
    }
    let bytes = script.bytes()?;
    let body = memchr::memchr(b'\n', &bytes).map_or(&[][..], |end| &bytes[end + 1..]);
    spool.add_bytes(&[environment.shebang().as_bytes(), body].concat())
}

fn csv_field(text: &str) -> String {
    if text.contains([',', '"', '\n', '\r']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text.to_owned() }
}
