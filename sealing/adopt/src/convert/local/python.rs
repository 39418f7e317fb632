//! `python FILE`, `python -m`, a virtual environment's commands, and `uv run`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sealcask_clients::{PackageLaunch, PythonEnvironment, PythonStart, Reason};
use sealcask_manifests::Source;
use sealcask_manifests::layout::PROJECT;
use sealcask_sealer::is_python_script_with_metadata;

use super::installed::{Distribution, Installed, Origin};
use super::{Found, OWN_PLACE, Setting, code_in, name_in, text};

const MARKERS: [&str; 3] = ["pyproject.toml", "requirements.txt", "setup.py"];
/// `mcp run FILE` imports the file.
const RUNNERS: [&str; 2] = ["mcp", "fastmcp"];

pub(super) fn find(
    launch: &mut PackageLaunch,
    mut setting: Setting<'_>,
    environment: &PythonEnvironment,
    start: PythonStart,
) -> Result<Found, Reason> {
    let mut found = Found::default();
    let (project, installed) = match environment {
        PythonEnvironment::Of(program) => {
            (None, Installed::for_program(&on_path(&setting, program)?, &setting.surroundings.home))
        }
        PythonEnvironment::Uv { directory, project } => {
            let directory = directory.as_deref().map(|spelling| setting.real(spelling)).transpose()?;
            found.works_in = directory.as_deref().map(text).transpose()?;
            setting.surroundings.cwd = directory.or(setting.surroundings.cwd);
            let from = project
                .as_deref()
                .map(|spelling| setting.real(spelling))
                .transpose()?
                .or_else(|| setting.real(".").ok());
            let is_project = |folder: &&Path| folder.join(MARKERS[0]).is_file() && !setting.is_common(folder);
            (from.and_then(|from| from.ancestors().find(is_project).map(Path::to_owned)), Installed::default())
        }
    };
    let import_path =
        setting.variable("PYTHONPATH").into_iter().flat_map(|list| list.split(':')).filter(|it| !it.is_empty());
    let import_path: Vec<PathBuf> = import_path.map(|spelling| setting.real(spelling)).collect::<Result<_, _>>()?;
    let provider = |has: &dyn Fn(&Distribution) -> bool| installed.distributions.iter().find(|it| has(it));
    let owner = match &start {
        PythonStart::Script(script) => {
            let script = setting.real(script)?;
            found.source = source_of_script(&setting, &script, project)?;
            launch.bin = Some(name_in(&found.source, &script)?).filter(|name| name.ends_with(".py"));
            launch
                .bin
                .as_ref()
                .ok_or(format!("{} is not named as a Python script is; give it the ending `.py`", script.display()))?;
            None
        }
        PythonStart::Command(command)
            if RUNNERS.contains(&command.as_str()) && launch.args.first().is_some_and(|it| it == "run") =>
        {
            let target = launch.args.drain(..launch.args.len().min(2)).nth(1).unwrap_or_default();
            let (file, object) =
                target.split_once(".py").ok_or(format!("`{command} run` is not given a Python file first"))?;
            let script = setting.real(&format!("{file}.py"))?;
            found.source = source_of_script(&setting, &script, project)?;
            found.args = vec!["run".to_owned(), format!("{PROJECT}/{}{object}", name_in(&found.source, &script)?)];
            launch.bin = Some(command.clone());
            None
        }
        PythonStart::Command(command) => {
            launch.bin = Some(command.clone());
            let owner = provider(&|it| it.commands.contains(command));
            let unknown = format!("`{command}` is not known to be a command of a Python project or package");
            found.source = project.or(owner.map(|_| PathBuf::new())).ok_or(unknown)?;
            owner
        }
        PythonStart::Module(module) => {
            (launch.bin, found.args) = (Some("python".to_owned()), vec!["-m".to_owned(), module.clone()]);
            let top = module.split('.').next().unwrap_or_default();
            let editable = installed
                .distributions
                .iter()
                .filter_map(|it| if let Origin::Folder(folder) = &it.origin { Some(folder) } else { None });
            let roots = project.iter().chain(editable).flat_map(|folder| [folder.clone(), folder.join("src")]);
            let has_it =
                |folder: &PathBuf| folder.join(format!("{top}.py")).is_file() || holds_python(&folder.join(top));
            let local = setting.real(".").ok().into_iter().chain(import_path.iter().cloned()).chain(roots).find(has_it);
            let owner = provider(&|it| local.is_none() && it.modules.contains(top));
            found.source = match local {
                Some(folder) if setting.is_common(&folder) => return Err(format!("its module lies in {}; give it a folder of its own", folder.display())),
                Some(folder) if folder.ends_with("src") => setting.source_of(&folder.join(top), &MARKERS),
                local => local.or(project).or(owner.map(|_| PathBuf::new())).ok_or(format!("cannot tell where its module `{module}` is; give the entry a `cwd`, or a virtual environment's `python`"))?,
            };
            owner
        }
    };
    launch.runtime = launch
        .runtime
        .take()
        .or(installed.version.as_ref().map(|it| format!("python@{it}")))
        .or(Some("python".to_owned()));
    match owner.map(|owner| (owner, &owner.origin)) {
        Some((_, Origin::Folder(folder))) => found.source.clone_from(folder),
        Some((owner, _)) => {
            (launch.source, found.is_package) = (Source::Pypi(owner.pin()), true);
            found.source = installed.environment.clone().unwrap_or_else(|| "/usr/lib".into());
        }
        None => {}
    }
    if let Some(other) = import_path.iter().find(|it| **it != found.source && **it != found.source.join("src")) {
        return Err(format!("its PYTHONPATH names {}, which would not be packed", other.display()));
    }
    keep_installed(launch, &mut found, &installed, owner, &setting).map(|()| found)
}

/// A script that says what it needs belongs to no project, and is packed alone unless it uses what lies beside it.
fn source_of_script(setting: &Setting<'_>, script: &Path, project: Option<PathBuf>) -> Result<PathBuf, Reason> {
    if !is_python_script_with_metadata(script) {
        return Ok(project.unwrap_or_else(|| setting.source_of(script, &MARKERS)));
    }
    let code = code_in(script, setting.places)?.0;
    let is_beside = |module: &&str| {
        script.with_file_name(format!("{module}.py")).is_file() || holds_python(&script.with_file_name(module))
    };
    let uses_folder = imports(&code).iter().any(is_beside) || OWN_PLACE.iter().any(|word| code.concat().contains(word));
    Ok(if uses_folder { setting.source_of(script, &[]) } else { script.to_owned() })
}

/// The server gets the releases that it has now: all of a virtual environment's, and of a shared one's those it imports.
fn keep_installed(
    launch: &mut PackageLaunch,
    found: &mut Found,
    installed: &Installed,
    owner: Option<&Distribution>,
    setting: &Setting<'_>,
) -> Result<(), Reason> {
    let code = if found.is_package { Vec::new() } else { code_in(&found.source, setting.places)?.0 };
    let imported = imports(&code);
    for it in &installed.distributions {
        let is_owner = owner.is_some_and(|owner| owner.name == it.name);
        let is_used = is_owner
            || installed.environment.is_some()
            || it.modules.iter().any(|module| imported.contains(module.as_str()));
        match &it.origin {
            Origin::Index if is_owner => {}
            Origin::Index if is_used => launch.with.push(it.pin()),
            Origin::Index => found.constraints.push(it.pin()),
            // A uv workspace's members come with the project.
            Origin::Folder(folder) if *folder == found.source || in_one_workspace(folder, &found.source) => {}
            _ if is_used => {
                return Err(format!(
                    "its `{}` was not installed from an index, so no release can stand for it",
                    it.name
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

fn in_one_workspace(one: &Path, other: &Path) -> bool {
    one.ancestors().any(|root| other.starts_with(root) && root.join("uv.lock").is_file())
}

/// The top-level modules that `code` names.
fn imports(code: &[String]) -> BTreeSet<&str> {
    let lines = code.iter().flat_map(|text| text.lines()).map(str::trim_start);
    let named = lines.flat_map(|line| {
        line.strip_prefix("from ")
            .into_iter()
            .chain(line.strip_prefix("import ").into_iter().flat_map(|list| list.split(',')))
    });
    named.filter_map(|text| text.trim_start().split([' ', '.', ';']).next()).filter(|name| !name.is_empty()).collect()
}

fn holds_python(folder: &Path) -> bool {
    folder.read_dir().into_iter().flatten().flatten().any(|entry| entry.path().extension().is_some_and(|it| it == "py"))
}

fn on_path(setting: &Setting<'_>, program: &str) -> Result<PathBuf, Reason> {
    if program.contains(['/', '$']) {
        return setting.real(program).and_then(|_| setting.place(program));
    }
    let own = setting.variable("PATH").and_then(|list| setting.surroundings.expand(list));
    let list = own.or_else(|| setting.surroundings.variables.get("PATH").cloned()).unwrap_or_default();
    Ok(std::env::split_paths(&list).map(|folder| folder.join(program)).find(|path| path.is_file()).unwrap_or_default())
}
