//! How a Python server is started.

use std::collections::BTreeSet;

use sealcask_manifests::{Error, Result, Source, Spec, TreePath, text};
use sealcask_tree::Tree;

use super::environment::{Environment, is_dotted_name};

/// Where a project that is only scripts lies in the app.
pub(super) const SCRIPTS_FOLDER: &str = "project";
const USUAL_SCRIPTS: [&str; 4] = ["server.py", "main.py", "app.py", "__main__.py"];

pub(super) struct Server<'a> {
    pub(super) name: &'a str,
    /// The files of its own package.
    pub(super) files: &'a Tree,
}

pub(super) fn entry_point(
    spec: &Spec,
    server: &Server<'_>,
    app: &Tree,
    environment: &Environment,
) -> Result<Vec<String>> {
    let mut python = vec![environment.python(), "-I".to_owned()];
    // `-I` ignores the variable, and a server that sets it may not flush its replies.
    if spec.env.iter().any(|(name, value)| name.as_str() == "PYTHONUNBUFFERED" && !value.is_empty()) {
        python.push("-u".to_owned());
    }
    let scripts = environment.root.join(SCRIPTS_FOLDER)?;
    let is_scripts = matches!(spec.source, Source::Path(_)) && server.files.get(scripts.as_str()).is_some();
    let program = match spec.bin.as_deref() {
        Some("python" | "python3") => return Ok(python),
        bin if is_scripts && bin.is_none_or(|bin| bin.ends_with(".py")) => script(bin, app, &scripts)?,
        Some(bin) => named_command(bin, app, environment)?,
        None => match default_command(server, environment)? {
            Some(command) => command,
            None => return Ok([python, vec!["-m".to_owned(), main_module(server, environment)?]].concat()),
        },
    };
    let head = app.get(program.as_str()).and_then(|node| node.content()).map(|file| file.head(256)).transpose()?;
    let head = head.unwrap_or_default();
    let first_line = String::from_utf8_lossy(head.split(|byte| *byte == b'\n').next().unwrap_or_default());
    if head.starts_with(b"\x7fELF") {
        Ok(vec![program.to_string()])
    } else if first_line.starts_with("#!") && !first_line.contains("python") && !program.as_str().ends_with(".py") {
        Err(Error::other(format!("`{}` is a script for `{first_line}`, not for Python", program.file_name()))
            .help("start the server itself, as in `bin = \"python\"` and `args = [\"-m\", \"MODULE\"]`"))
    } else {
        Ok([python, vec![program.to_string()]].concat())
    }
}

/// The files directly in `folder`.
fn names_in<'a>(tree: &'a Tree, folder: &TreePath) -> BTreeSet<&'a str> {
    let files = tree.below(folder.as_str()).filter(|(_, node)| node.content().is_some());
    files.filter_map(|(path, _)| path.below(folder.as_str())).filter(|name| !name.contains('/')).collect()
}

fn script(bin: Option<&str>, app: &Tree, folder: &TreePath) -> Result<TreePath> {
    let mut scripts = names_in(app, folder);
    scripts.retain(|name| name.ends_with(".py"));
    let only = scripts.first().copied().filter(|_| scripts.len() == 1);
    let name =
        bin.or_else(|| USUAL_SCRIPTS.into_iter().find(|name| scripts.contains(name))).or(only).ok_or_else(|| {
            Error::other("cannot tell how the project's server is started").help(
                "add a command under [project.scripts], or name its script in the spec, as in `bin = \"server.py\"`",
            )
        })?;
    Some(folder.join(name)?).filter(|path| app.get(path.as_str()).is_some_and(|node| !node.is_folder())).ok_or_else(
        || {
            Error::other(format!("the project has no script `{name}`"))
                .help("check `bin`, and that .gitignore does not name the file")
        },
    )
}

fn named_command(bin: &str, app: &Tree, environment: &Environment) -> Result<TreePath> {
    let commands = names_in(app, &environment.bin);
    if commands.contains(bin) {
        return environment.bin.join(bin);
    }
    let error = Error::other(format!("no package has a command `{bin}`"))
        .with("commands", Vec::from_iter(commands.clone()).join(", "));
    Err(match text::nearest(bin, commands) {
        Some(nearest) => error.help(format!("did you mean `bin = \"{nearest}\"`?")),
        None => error.help(
            "name one of them in `bin`, or run a module with `bin = \"python\"` and `args = [\"-m\", \"MODULE\"]`",
        ),
    })
}

/// The only command, or the one named like the package.
fn default_command(server: &Server<'_>, environment: &Environment) -> Result<Option<TreePath>> {
    let commands = Vec::from_iter(names_in(server.files, &environment.bin));
    let is_named_alike = |command: &&str| command.to_ascii_lowercase().replace(['_', '.'], "-") == server.name;
    let exact = commands.iter().copied().find(|command| *command == server.name);
    match (exact.or_else(|| commands.iter().copied().find(is_named_alike)), commands.as_slice()) {
        (Some(command), _) | (None, &[command]) => environment.bin.join(command).map(Some),
        (None, []) => Ok(None),
        (None, [first, ..]) => Err(Error::other(format!("`{}` has several commands", server.name))
            .with("commands", commands.join(", "))
            .help(format!("choose one in the spec, as in `bin = \"{first}\"`"))),
    }
}

/// The package's outermost module that `python -m` can run, if there is only one.
fn main_module(server: &Server<'_>, environment: &Environment) -> Result<String> {
    let site_packages = environment.site_packages.as_str();
    let folders = server
        .files
        .below(site_packages)
        .filter_map(|(path, _)| path.below(site_packages)?.strip_suffix("/__main__.py"));
    let mut modules: Vec<String> =
        folders.map(|folder| folder.replace('/', ".")).filter(|name| is_dotted_name(name)).collect();
    let least_depth = modules.iter().map(|name| name.matches('.').count()).min();
    modules.retain(|name| Some(name.matches('.').count()) == least_depth);
    <[String; 1]>::try_from(modules).map(|[module]| module).map_err(|_| {
        Error::other(format!("`{}` has no command to start", server.name))
            .help("name a module in the spec, with `bin = \"python\"` and `args = [\"-m\", \"MODULE\"]`")
    })
}
