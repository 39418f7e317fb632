//! From an entry that starts code of this machine to the spec that packs that code as it stands. Nothing is run.

mod installed;
mod node;
mod python;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sealcask_clients::{GrantChange, LocalCode, PackageLaunch, Reason, RunWords, Surroundings};
use sealcask_manifests::{Build, Source, Spec};
use sealcask_options::Flag;
use sealcask_places::{Places, path_as_text, read_bounded};
use sealcask_sealer::OwnFiles;

const MAX_CODE_BYTES: u64 = 8 << 20;
const CODE_ENDINGS: [&str; 7] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".py"];
/// These hold all kinds of things, so a script there is packed alone.
const COMMON_FOLDERS: [&str; 6] = ["Desktop", "Documents", "Downloads", "bin", "tmp", "Dropbox"];
const OWN_PLACE: [&str; 4] = ["__file__", "__dirname", "import.meta.url", "import.meta.dirname"];

/// What the spec must say beyond what any launcher can.
#[derive(Default)]
pub(super) struct Found {
    /// A folder, a lone script, or the environment from which a package is to be taken.
    pub source: PathBuf,
    pub works_in: Option<String>,
    is_package: bool,
    args: Vec<String>,
    env: Vec<(&'static str, String)>,
    constraints: Vec<String>,
}

struct Setting<'a> {
    surroundings: Surroundings,
    variables: &'a [&'a (String, String)],
    places: &'a Places,
}

/// Gives `launch` its source, and takes from its arguments those that belong in the spec.
pub(super) fn find(
    launch: &mut PackageLaunch,
    surroundings: &Surroundings,
    variables: &[&(String, String)],
    places: &Places,
) -> Result<Option<Found>, Reason> {
    let setting = Setting { surroundings: surroundings.clone(), variables, places };
    let found = match launch.local.clone() {
        None => return Ok(None),
        Some(LocalCode::Node { script, options, uses_tsx }) => {
            node::find(launch, &setting, &script, &options, uses_tsx)?
        }
        Some(LocalCode::Python { environment, start, is_unbuffered }) => {
            let mut found = python::find(launch, setting, &environment, start)?;
            let is_asked = is_unbuffered || variables.iter().any(|(name, _)| name == "PYTHONUNBUFFERED");
            found.env.extend(is_asked.then(|| ("PYTHONUNBUFFERED", "1".to_owned())));
            found
        }
    };
    if !found.is_package {
        check_nothing_is_missed(&found.source, places)?;
        launch.source = Source::Path(text(&found.source)?);
    }
    Ok(Some(found))
}

impl Found {
    pub(super) fn add_to(self, spec: &mut Spec) {
        spec.all_files = !self.is_package;
        spec.build = Some(Build::Wanted(false)).filter(|_| spec.runtime.as_deref() == Some("node"));
        spec.args.extend(self.args);
        spec.constraints.extend(self.constraints);
        spec.env.extend(self.env.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value))));
    }
}

/// Makes `folder` the server's working folder, from which its relative paths start.
pub(super) fn work_in(folder: &str, words: &mut RunWords, surroundings: &Surroundings) {
    let is_relative = |path: &str| !surroundings.expand_or(path, "/").starts_with(['/', '~']);
    let relative = words.grants().filter(|(flag, path)| matches!(*flag, Flag::READ | Flag::WRITE) && is_relative(path));
    for (flag, path) in Vec::from_iter(relative.map(|(flag, path)| (flag, path.to_owned()))) {
        words.grant(flag, &Path::new(folder).join(&path).components().collect::<PathBuf>().to_string_lossy());
        words.apply(&GrantChange::Remove(flag, path));
    }
    if !words.grants().any(|grant| grant == (Flag::WRITE, folder)) {
        words.grant(Flag::READ, folder);
    }
    words.grant(Flag::CWD, folder);
}

impl Setting<'_> {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    /// With its links as they are.
    fn place(&self, spelling: &str) -> Result<PathBuf, Reason> {
        self.surroundings
            .resolve_path(spelling)
            .ok_or_else(|| format!("`{spelling}` depends on where the client starts it; write the whole path"))
    }

    fn real(&self, spelling: &str) -> Result<PathBuf, Reason> {
        let path = self.place(spelling)?;
        path.canonicalize().map_err(|_| format!("{} does not exist", path.display()))
    }

    fn is_common(&self, folder: &Path) -> bool {
        let is_near_home = folder.parent().is_some_and(|it| {
            self.surroundings.home.starts_with(it)
                || it.ends_with(".local")
                || it.starts_with("/usr")
                || it == Path::new("/var")
        });
        self.surroundings.home.starts_with(folder)
            || is_near_home && COMMON_FOLDERS.iter().any(|name| folder.ends_with(name))
    }

    /// The nearest folder that has one of `markers`; or else the script's own, or the script alone.
    fn source_of(&self, script: &Path, markers: &[&str]) -> PathBuf {
        let folders = || script.ancestors().skip(1).take_while(|folder| !self.is_common(folder));
        let project = folders().find(|folder| markers.iter().any(|name| folder.join(name).is_file()));
        project.or_else(|| folders().next()).unwrap_or(script).to_owned()
    }
}

fn text(path: &Path) -> Result<String, Reason> {
    path_as_text(path).map_err(|error| error.summary())
}

/// `script` as a spec with that `source` names it.
fn name_in(source: &Path, script: &Path) -> Result<String, Reason> {
    let folder = if source == script { script.parent().unwrap_or(script) } else { source };
    text(
        script
            .strip_prefix(folder)
            .map_err(|_| format!("{} lies outside its project, {}", script.display(), source.display()))?,
    )
}

/// The text of each script that would be packed, but for tests, and the names of the files that would not be.
fn code_in(source: &Path, places: &Places) -> Result<(Vec<String>, Vec<String>), Reason> {
    let own = match source.is_file() {
        true => OwnFiles { files: [("a.py".to_owned(), source.to_owned())].into(), left_out: Vec::new() },
        false => OwnFiles::to_pack(source, places).map_err(|error| error.summary())?,
    };
    let is_code = |name: &String| {
        let is_aside = name
            .split('/')
            .any(|part| part.starts_with("test") || part.contains(".test.") || part.contains(".config."));
        CODE_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !is_aside
    };
    let texts =
        own.files.iter().filter(|(name, _)| is_code(name)).flat_map(|(_, path)| read_bounded(path, MAX_CODE_BYTES));
    Ok((texts.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect(), own.left_out))
}

/// A server that does not find its settings often goes on with others, and says nothing.
fn check_nothing_is_missed(source: &Path, places: &Places) -> Result<(), Reason> {
    let (code, left_out) = code_in(source, places)?;
    let says = |word: &str| code.iter().any(|text| text.contains(word));
    let beside = if source.is_file() { source.with_file_name(".env") } else { source.join(".env") };
    let names: BTreeSet<&str> = left_out
        .iter()
        .flat_map(|name| name.split('/').find(|it| it.starts_with('.')).or(name.rsplit('/').next()))
        .collect();
    let is_named = |name: &&str| {
        !name.starts_with(".git")
            && ['"', '\'', '`', '/']
                .iter()
                .any(|start| ['"', '\'', '`', '/'].iter().any(|end| says(&format!("{start}{name}{end}"))))
    };
    match names.into_iter().find(is_named).or(Some(".env").filter(|_| says("dotenv") && beside.is_file())) {
        Some(".env") => {
            Err("it reads a `.env`, which is never packed; move those variables to the entry's `env`".to_owned())
        }
        Some(name) => Err(format!(
            "it reads `{name}`, which is hidden or may be a secret and so is not packed; move that out of the project, and name it in the entry"
        )),
        None if source.is_file() && OWN_PLACE.into_iter().any(says) => Err(format!(
            "it may read files beside {}, of which only that is packed; give it a folder of its own",
            source.display()
        )),
        None => Ok(()),
    }
}
