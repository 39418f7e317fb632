//! What a command line starts, by each launcher's own grammar. Nothing that is not understood is guessed at.

mod flags;
mod node;
mod python;
mod wrapper;

use sealcask_manifests::{CutOff, Source};

use crate::entry::CommandLine;

/// A server whose packages are resolved each time that it starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackageLaunch {
    /// As in `npx` or `uv tool run`.
    pub launcher: &'static str,
    pub source: Source,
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
        let (program, args) = words.split_first().ok_or("its command is empty")?;
        let program = program_name(program);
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
            _ => Err(local_program(&program)),
        }?;
        Ok(Self { assignments, ..launch })
    }

    fn new(launcher: &'static str, source: Source, args: &[String]) -> Self {
        Self {
            launcher,
            source,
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

fn local_program(program: &str) -> Reason {
    format!("`{program}` runs code that is already on this machine; seal it with `sealcask add path:…` or `binary:…`")
}

#[cfg(test)]
mod tests;
