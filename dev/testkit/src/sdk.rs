//! The official MCP SDKs as clients.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Run, User, offline, test_cache, tool};

const TYPESCRIPT_VERSION: &str = "2.6.0";
const PYTHON_VERSION: &str = "2.4.1";
/// Pins the SDKs' own dependencies.
const AS_OF: &str = "2026-12-25T00:00:00Z";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sdk {
    TypeScript,
    Python,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// The latest revision that starts with `initialize`.
    Initialize,
    /// 2026-07-28.
    Stateless,
}

#[derive(Default)]
pub struct Wishes {
    pub roots: Vec<PathBuf>,
    /// What the user fills into every form.
    pub answer: Option<Value>,
}

impl Sdk {
    /// Has the SDK start `sealcask args`, list its tools and make `calls`, with no network.
    ///
    /// Returns `{"revision", "tools", "results"}`. A call that the SDK rejects has `{"error": message}` as its result.
    pub fn session(self, user: &User, era: Era, args: &[&str], calls: &[(&str, Value)]) -> Value {
        self.session_with(user, era, args, calls, &Wishes::default())
    }

    /// Like [`Self::session`], as a client that has roots or can be asked. The `"questions"` are returned too.
    pub fn session_with(self, user: &User, era: Era, args: &[&str], calls: &[(&str, Value)], wishes: &Wishes) -> Value {
        self.follow(user, offline, json!({"command": user.binary(), "args": args}), era, calls, wishes)
    }

    /// Like [`Self::session_with`], with a bearer token. The test must run [`crate::in_own_network`].
    pub fn session_over_http(
        self,
        user: &User,
        era: Era,
        (url, token): (&str, &str),
        calls: &[(&str, Value)],
        wishes: &Wishes,
    ) -> Value {
        self.follow(user, Command::new, json!({"url": url, "token": token}), era, calls, wishes)
    }

    /// Where it is installed. The first call needs the network.
    pub fn folder(self) -> PathBuf {
        match self {
            Self::TypeScript => installed_from_npm(&format!("@modelcontextprotocol/client@{TYPESCRIPT_VERSION}")),
            Self::Python => installed_from_pypi(&format!("mcp=={PYTHON_VERSION}")),
        }
    }

    fn follow(
        self,
        user: &User,
        start: fn(PathBuf) -> Command,
        server: Value,
        era: Era,
        calls: &[(&str, Value)],
        wishes: &Wishes,
    ) -> Value {
        let roots = Vec::from_iter(wishes.roots.iter().map(|it| format!("file://{}", it.display())));
        let plan = json!({"server": server, "stateless": era == Era::Stateless, "calls": calls, "roots": roots, "answer": wishes.answer});
        let folder = self.folder();
        let mut command = start(tool(if self == Self::TypeScript { "node" } else { "python3.12" }));
        if self == Self::TypeScript {
            // A script finds its imports from where it lies.
            let script = tempfile::Builder::new().suffix(".mjs").tempfile_in(&folder).unwrap();
            fs::write(&script, include_str!("../sdk/client.mjs")).unwrap();
            script.persist(folder.join("client.mjs")).unwrap();
            command.arg(folder.join("client.mjs"));
        } else {
            command.env("PYTHONPATH", folder).args(["-c", include_str!("../sdk/client.py")]);
        }
        user.configure(&mut command).run_with_input(plan.to_string().as_bytes()).succeeds().json()
    }
}

fn installed(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let sdks = test_cache().join("sdks");
    fs::create_dir_all(&sdks).unwrap();
    let lock = File::create(sdks.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let folder = sdks.join(name);
    if !folder.exists() {
        let draft = tempfile::tempdir_in(&sdks).unwrap();
        install(draft.path());
        fs::rename(draft.keep(), &folder).unwrap();
    }
    folder
}

/// A folder with `package` in its `node_modules`.
pub fn installed_from_npm(package: &str) -> PathBuf {
    installed(&package.replace('/', "-"), |folder| install_with_npm(package, folder))
}

fn install_with_npm(package: &str, folder: &Path) {
    Command::new(tool("node"))
        .arg(tool("npm"))
        .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--before", AS_OF, "--prefix"])
        .arg(folder)
        .arg(package)
        .run()
        .succeeds();
}

/// A folder for `PYTHONPATH`.
pub fn installed_from_pypi(requirement: &str) -> PathBuf {
    installed(requirement, |folder| install_with_uv(requirement, folder))
}

fn install_with_uv(requirement: &str, folder: &Path) {
    Command::new(tool("uv"))
        .args(["pip", "install", "--only-binary=:all:", "--compile-bytecode", "--exclude-newer", AS_OF, "--python"])
        .arg(tool("python3.12"))
        .arg("--target")
        .arg(folder)
        .arg(requirement)
        .run()
        .succeeds();
}
