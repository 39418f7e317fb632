//! Command lines that start code which is already on this machine. Paths are as the entry spells them.

use sealcask_manifests::Source;

use super::{PackageLaunch, Reason, local_program};

/// They go on working as `NODE_OPTIONS`.
#[rustfmt::skip]
const NODE_OPTIONS: [&str; 12] = [
    "--disable-warning", "--dns-result-order", "--enable-source-maps", "--experimental-sqlite",
    "--experimental-strip-types", "--experimental-transform-types", "--experimental-vm-modules", "--max-old-space-size",
    "--no-deprecation", "--no-warnings", "--trace-warnings", "--unhandled-rejections",
];
/// They run the user's own files, which the package of that name lacks.
const OTHER_RUNNERS: [&str; 9] =
    ["bun", "deno", "esno", "jiti", "node", "nodemon", "ts-node", "ts-node-esm", "vite-node"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LocalCode {
    Node { script: String, options: Vec<String>, uses_tsx: bool },
    Python { environment: PythonEnvironment, start: PythonStart, is_unbuffered: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PythonEnvironment {
    /// What is installed for this interpreter, or beside this command.
    Of(String),
    Uv {
        directory: Option<String>,
        project: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PythonStart {
    Script(String),
    Module(String),
    Command(String),
}

impl PackageLaunch {
    pub(super) fn of_local(launcher: &'static str, code: LocalCode, args: &[String]) -> Self {
        Self { local: Some(code), ..Self::new(launcher, Source::Path(".".to_owned()), args) }
    }
}

pub(super) fn check_is_no_runner(package: &str) -> Result<(), Reason> {
    match OTHER_RUNNERS.contains(&package) {
        true => Err(format!(
            "`{package}` runs code of this machine in a way that is not known; start it with `node` or `tsx`"
        )),
        false => Ok(()),
    }
}

pub(super) fn node(launcher: &'static str, mut uses_tsx: bool, mut words: &[String]) -> Result<PackageLaunch, Reason> {
    let mut options = Vec::new();
    loop {
        let word = words.split_off_first().ok_or(format!("`{launcher}` is given nothing to run"))?;
        let (flag, attached) = word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        match flag {
            "--import" | "--loader"
                if attached
                    .or_else(|| words.split_off_first().map(String::as_str))
                    .is_some_and(|it| ["tsx", "tsx/esm"].contains(&it)) =>
            {
                uses_tsx = true;
            }
            "--no-cache" if uses_tsx => {}
            "watch" if uses_tsx => {
                return Err("`tsx watch` starts it again after each edit; leave `watch` out".to_owned());
            }
            "--env-file" | "--env-file-if-exists" => {
                return Err(format!("`{flag}` loads variables; move them to the entry's `env`"));
            }
            _ if NODE_OPTIONS.contains(&flag) && !word.contains([' ', '$']) => options.push(word.clone()),
            _ if flag.starts_with('-') => {
                return Err(format!("`{launcher}` is given the flag `{flag}`, which a spec cannot say"));
            }
            _ => {
                return Ok(PackageLaunch::of_local(
                    launcher,
                    LocalCode::Node { script: word.clone(), options, uses_tsx },
                    words,
                ));
            }
        }
    }
}

pub(super) fn is_python(program: &str) -> bool {
    program.strip_prefix("python").is_some_and(|version| version.chars().all(|it| it.is_ascii_digit() || it == '.'))
}

/// `words` are the interpreter's.
pub(super) fn python(
    launcher: &'static str,
    environment: PythonEnvironment,
    mut words: &[String],
) -> Result<PackageLaunch, Reason> {
    let (mut is_unbuffered, nothing) = (false, || format!("`{launcher}` is given nothing to run"));
    let start = loop {
        match words.split_off_first().ok_or_else(nothing)?.as_str() {
            "-u" => is_unbuffered = true,
            "-B" | "-E" | "-I" | "-P" | "-q" | "-s" => {}
            "-m" => break PythonStart::Module(words.split_off_first().ok_or_else(nothing)?.clone()),
            word if word.starts_with("-m") => break PythonStart::Module(word[2..].to_owned()),
            word if word.starts_with('-') => {
                return Err(format!("`python` is given the flag `{word:.2}`, which a spec cannot say"));
            }
            script => break PythonStart::Script(script.to_owned()),
        }
    };
    Ok(PackageLaunch::of_local(launcher, LocalCode::Python { environment, start, is_unbuffered }, words))
}

/// A command in a `bin` folder may be a virtual environment's.
pub(super) fn other(command: &str, program: &str, args: &[String]) -> Result<PackageLaunch, Reason> {
    let name = command.rsplit_once("/bin/").filter(|(folder, name)| folder.contains("env") && !name.contains('/'));
    let start = PythonStart::Command(name.ok_or_else(|| local_program(program))?.1.to_owned());
    let environment = PythonEnvironment::Of(command.to_owned());
    Ok(PackageLaunch::of_local("python", LocalCode::Python { environment, start, is_unbuffered: false }, args))
}
