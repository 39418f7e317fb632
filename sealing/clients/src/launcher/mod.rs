//! What a command line starts, by each launcher's own grammar. Nothing that is not understood is guessed at.

mod flags;
mod local;
mod node;
mod python;
mod wrapper;

use sealcask_manifests::{CutOff, Source};

pub use self::local::{LocalCode, PythonEnvironment, PythonStart};
use crate::entry::CommandLine;

/// A server that is started with no jail, from packages that are resolved each time or from code of this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackageLaunch {
    /// As in `npx` or `uv tool run`.
    pub launcher: &'static str,
    pub source: Source,
    /// With this, only a look at the disk can tell the source.
    pub local: Option<LocalCode>,
    pub bin: Option<String>,
    /// Further packages that are installed beside it.
    pub with: Vec<String>,
    pub runtime: Option<String>,
    pub before: Option<CutOff>,
    pub build_scripts: Vec<String>,
    /// The npm registry that a flag names.
    pub registry: Option<String>,
    /// Variables that `env` or a shell sets for it.
    pub assignments: Vec<(String, String)>,
    /// The server's own arguments.
    pub args: Vec<String>,
}

/// Why a command line cannot be turned into a spec. It never quotes a value that could be a secret.
pub type Reason = String;

impl PackageLaunch {
    pub fn parse(line: &CommandLine) -> Result<Self, Reason> {
        let wrapper::Unwrapped { words, assignments } = wrapper::unwrap(line)?;
        let (command, args) = words.split_first().ok_or("its command is empty")?;
        let program = program_name(command);
        let launch = match program.as_str() {
            "npx" => node::npx(args),
            "npm" => node::npm(args),
            "bunx" => node::bunx(args),
            "bun" if args.first().is_some_and(|first| first == "x") => node::bunx(&args[1..]),
            "pnpm" => node::pnpm(args),
            "pnpx" | "pnx" => node::pnpm(&[&["dlx".to_owned()], args].concat()),
            "yarn" => node::yarn(args),
            "uvx" => python::uvx(args),
            "uv" => python::uv(args),
            "pipx" => python::pipx(args),
            "docker" | "podman" | "nerdctl" => {
                Err(format!("`{program}` starts a container image, which cannot be sealed; add its package or binary"))
            }
            "sealcask" => Err("it starts sealcask through a wrapper or by a relative path".to_owned()),
            "node" | "nodejs" => local::node("node", false, args),
            "tsx" => local::node("tsx", true, args),
            name if local::is_python(name) => local::python("python", PythonEnvironment::Of(command.clone()), args),
            _ => local::other(command, &program, args),
        }?;
        Ok(Self { assignments, ..launch })
    }

    fn new(launcher: &'static str, source: Source, args: &[String]) -> Self {
        Self {
            launcher,
            source,
            local: None,
            bin: None,
            with: Vec::new(),
            runtime: None,
            before: None,
            build_scripts: Vec::new(),
            registry: None,
            assignments: Vec::new(),
            args: args.to_vec(),
        }
    }
}

/// The program's name without its folder or its Windows ending.
fn program_name(command: &str) -> String {
    let file = command.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
    [".cmd", ".exe", ".bat", ".ps1"].iter().find_map(|ending| file.strip_suffix(ending)).unwrap_or(&file).to_owned()
}

/// `None` if `package` is no address of a repository or an archive.
fn remote_source(launcher: &str, package: &str) -> Option<Result<Source, Reason>> {
    let path = package.split(['#', '?']).next().unwrap_or_default();
    let is_forges =
        ["github.com", "gitlab.com", "bitbucket.org"].iter().any(|host| path.split('/').nth(2) == Some(host));
    let is_repository = path.ends_with(".git") || is_forges && path.trim_end_matches('/').matches('/').count() == 4;
    let text = match package.split_once(':')?.0 {
        "http" | "https" if is_repository => format!("git:{package}"),
        "http" | "https" if !path.ends_with(".whl") => format!("archive:{package}"),
        kind if kind.starts_with("git") || kind == "bitbucket" => package.to_owned(),
        _ => return None,
    };
    // A query may be a signature, and a placeholder a token.
    let source = text.parse().map_err(|error: sealcask_manifests::Error| error.summary());
    Some(if package.contains(['$', '?']) {
        Err(format!("`{launcher}` is given an address with a query or a placeholder"))
    } else {
        source
    })
}

fn local_program(program: &str) -> Reason {
    format!("`{program}` runs code that is already on this machine; seal it with `sealcask add path:…` or `binary:…`")
}

#[cfg(test)]
mod tests;
