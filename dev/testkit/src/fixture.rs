//! Small bundles made from a few files, with no package registry.

use std::path::Path;
use std::process::Command;

use sealcask_manifests::{Definitions, Limits, Manifest, Permissions, Platform, Purl, Sha256, layout};
use sealcask_tree::{Node, Spool, Tree};

use crate::{Run, User, tool};

const PROGRAM: &str = "/cask/app/server";

/// A bundle whose entry point is `/cask/app/server`, at version 1.0.0, with no definitions.
pub struct Fixture {
    spool: Spool,
    tree: Tree,
    manifest: Manifest,
}

impl Fixture {
    pub fn new(name: &str) -> Self {
        let manifest = Manifest {
            format: Manifest::FORMAT,
            name: name.parse().unwrap(),
            version: "1.0.0".to_owned(),
            resolved_as_of: "2026-01-01T00:00:00Z".parse().unwrap(),
            platform: Platform::HOST,
            lock_digest: Sha256::of(b""),
            entry_point: vec![PROGRAM.to_owned()],
            env: [("HOME".parse().unwrap(), layout::HOME.to_owned())].into(),
            permissions: Permissions::default(),
            limits: Limits::default(),
            server: Purl::new("generic", name, "1.0.0"),
            packages: Vec::new(),
            definitions: Definitions::default(),
            extensions: [].into(),
            critical: [].into(),
            files: Vec::new(),
        };
        let empty = Self { spool: Spool::new_in(&std::env::temp_dir()).unwrap(), tree: Tree::default(), manifest };
        let folders = [("/dev", false), ("/proc", false), ("/tmp", true), (layout::HOME, true), (layout::APP, false)];
        folders.into_iter().fold(empty, |fixture, (path, open)| fixture.node(path, Node::Folder { open }))
    }

    /// Makes a static executable of the host's the entry point.
    pub fn program(self, executable: &Path) -> Self {
        self.executable(PROGRAM, std::fs::read(executable).unwrap())
    }

    pub fn executable(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        let content = self.spool.add_bytes(bytes.as_ref()).unwrap();
        self.node(path, Node::File { executable: true, content })
    }

    pub fn file(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        let content = self.spool.add_bytes(bytes.as_ref()).unwrap();
        self.node(path, Node::File { executable: false, content })
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        self.node(path, Node::Link { target: target.to_owned() })
    }

    pub fn edit(mut self, change: impl FnOnce(&mut Manifest)) -> Self {
        change(&mut self.manifest);
        self
    }

    /// Writes the unsigned bundle, and gives its digest.
    pub fn write(&self, cask: &Path) -> Sha256 {
        let manifest = Manifest { files: self.tree.entries(), ..self.manifest.clone() };
        sealcask_bundle::write(&manifest, &self.tree, cask, &|_| ()).unwrap()
    }

    fn node(mut self, path: &str, node: Node) -> Self {
        self.tree.insert(path.parse().unwrap(), node).unwrap();
        self
    }
}

/// Compiles C `source` into the static executable `out`.
pub fn compile_c(source: &str, out: &Path) {
    let mut gcc = Command::new(tool("gcc"));
    gcc.args(["-static", "-s", "-pthread", "-x", "c", "-", "-o"]).arg(out).run_with_input(source.as_bytes()).succeeds();
}

impl User {
    /// Signs `cask` with this user's `test.key`, which is made and trusted on first use, and installs it.
    pub fn trust_and_install(&self, cask: &Path) {
        if !self.path("test.key").exists() {
            self.sealcask(&["keygen", "test"]).succeeds();
            self.sealcask(&["trust", "add", "test.pub"]).succeeds();
        }
        let cask = cask.to_str().unwrap();
        self.sealcask(&["sign", cask, "--key", "test.key"]).succeeds();
        self.sealcask(&["install", cask, "--allow-downgrade", "--yes"]).succeeds();
    }
}
