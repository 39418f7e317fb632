//! uvx, uv tool run, uv run and pipx run.

use pep440_rs::{Version, VersionSpecifiers};
use sealcask_manifests::Source;

use super::flags::Meaning::{
    Before, Directory, Harmless, HarmlessValue, Module, Package, Project, Python, Script, Unsupported, With,
};
use super::flags::{Flags, LOCAL_FILES, OWN_REGISTRY, Table};
use super::{LocalCode, PackageLaunch, PythonEnvironment, PythonStart, Reason, local, local_program, remote_source};

const UV: &Table = &[
    ("-q -qq --quiet -v -vv --verbose --no-progress --isolated --no-project --no-env-file", Harmless),
    ("-n --no-cache --refresh -U --upgrade --reinstall --offline --compile-bytecode --no-build", Harmless),
    ("--native-tls --system-certs --managed-python --no-managed-python --no-python-downloads", Harmless),
    ("--color --cache-dir --link-mode --python-preference", HarmlessValue),
    ("--refresh-package --reinstall-package -P --upgrade-package", HarmlessValue),
    ("--from", Package),
    ("-w --with", With),
    ("-p --python", Python),
    ("--exclude-newer", Before),
    ("--index --default-index -i --index-url --extra-index-url -f --find-links --no-index", OWN_REGISTRY),
    ("--with-editable --with-requirements -c --constraints -b --build-constraints --overrides", LOCAL_FILES),
    ("--package --config-file", LOCAL_FILES),
    ("--frozen --locked --no-sync --no-dev --no-default-groups --no-editable --exact", Harmless),
    ("--directory", Directory),
    ("--project", Project),
    ("-s --script", Script),
    ("-m --module", Module),
    ("--env-file", Unsupported("loads variables; move them to the entry's `env`")),
    ("--prerelease --resolution", Unsupported("changes how versions are chosen; name the version instead")),
];
const PIPX: &Table = &[
    ("-q -qq --quiet -v -vv --verbose --no-cache --refresh --no-path-check --fetch-missing-python", Harmless),
    ("--fetch-python --backend", HarmlessValue),
    ("--spec", Package),
    ("--with", With),
    ("--python", Python),
    ("-i --index-url --pip-args", OWN_REGISTRY),
    ("--path --pypackages -e --editable --system-site-packages", LOCAL_FILES),
];

pub(super) fn uvx(words: &[String]) -> Result<PackageLaunch, Reason> {
    tool(Flags::new("uvx", &[UV]), words)
}

pub(super) fn uv(words: &[String]) -> Result<PackageLaunch, Reason> {
    let mut flags = Flags::new("uv", &[UV]);
    match flags.read_to_command(words)? {
        ("tool", rest) => match flags.read_to_command(rest)? {
            ("run" | "uvx", rest) => {
                flags.launcher = "uv tool run";
                tool(flags, rest)
            }
            _ => Err(local_program("uv")),
        },
        ("run", rest) => {
            flags.launcher = "uv run";
            uv_run(flags, rest)
        }
        _ => Err(local_program("uv")),
    }
}

pub(super) fn pipx(words: &[String]) -> Result<PackageLaunch, Reason> {
    let mut flags = Flags::new("pipx run", &[PIPX]);
    match flags.read_to_command(words)? {
        ("run", rest) => tool(flags, rest),
        _ => Err(local_program("pipx")),
    }
}

/// With `--from`, the first word is a bin. Without, it is the package.
fn tool(mut flags: Flags, words: &[String]) -> Result<PackageLaunch, Reason> {
    let (command, args) = flags.read_to_command(words)?;
    if matches!(command.split('@').next(), Some("python" | "python3")) {
        return Err(format!("`{}` starts an interpreter, not a package's own program", flags.launcher));
    }
    if flags.directory.is_some() || flags.project.is_some() || flags.kind.is_some() {
        return Err(format!("`{}` is given a flag of `uv run`", flags.launcher));
    }
    let from = flags.packages.pop();
    let (bin, package) = (from.is_some().then(|| command.to_owned()), from.as_deref().unwrap_or(command));
    let named = package.split_once('@').filter(|(name, address)| !name.contains(':') && address.contains(':'));
    let (name, address) = named.map_or(("", package), |(name, address)| (name.trim(), address.trim()));
    let launch = match remote_source(flags.launcher, address) {
        Some(source) => {
            let extras = Some(name.to_owned()).filter(|name| name.contains('['));
            let launch = with_flags(&flags, extras, PackageLaunch::new(flags.launcher, source?, args))?;
            PackageLaunch { runtime: launch.runtime.or(Some("python".to_owned())), ..launch }
        }
        None if bin.is_some()
            && package.starts_with(['.', '/'])
            && !package.ends_with(".whl")
            && !package.ends_with(".gz") =>
        {
            let environment = PythonEnvironment::Uv { directory: None, project: from.clone() };
            let code = LocalCode::Python {
                environment,
                start: PythonStart::Command(command.to_owned()),
                is_unbuffered: false,
            };
            return with_flags(&flags, None, PackageLaunch::of_local(flags.launcher, code, args));
        }
        None => of_package(&flags, package, args)?,
    };
    Ok(PackageLaunch { bin, ..launch })
}

/// Only `uv run --with a a` is certain to start a package. Any other command may be the project's own.
fn uv_run(mut flags: Flags, words: &[String]) -> Result<PackageLaunch, Reason> {
    let (command, args) = flags.read_to_command(words)?;
    flags.with = flags.with.iter().flat_map(|list| split_requirements(list)).map(str::to_owned).collect();
    let is_plain = flags.directory.is_none() && flags.project.is_none() && flags.kind.is_none();
    let runs_a_file = args.first().is_some_and(|first| first == "run") && ["mcp", "fastmcp"].contains(&command);
    if let Some(main) = flags.with.iter().position(|it| is_plain && !runs_a_file && split_name(it).0 == command) {
        let main = flags.with.remove(main);
        return of_package(&flags, &main, args);
    }
    let environment = PythonEnvironment::Uv { directory: flags.directory.clone(), project: flags.project.clone() };
    let start = match flags.kind {
        None if local::is_python(command) => {
            return with_flags(&flags, None, local::python(flags.launcher, environment, args)?);
        }
        Some(Module) => PythonStart::Module(command.to_owned()),
        None if !command.ends_with(".py") => PythonStart::Command(command.to_owned()),
        _ => PythonStart::Script(command.to_owned()),
    };
    let code = LocalCode::Python { environment, start, is_unbuffered: false };
    with_flags(&flags, None, PackageLaunch::of_local(flags.launcher, code, args))
}

fn of_package(flags: &Flags, package: &str, args: &[String]) -> Result<PackageLaunch, Reason> {
    with_flags(flags, None, PackageLaunch::new(flags.launcher, Source::Pypi(of_an_index(flags, package)?), args))
}

fn of_an_index(flags: &Flags, package: &str) -> Result<String, Reason> {
    requirement(package).ok_or_else(|| {
        format!("`{}` is given a file, an address or a placeholder, not a package of an index", flags.launcher)
    })
}

fn with_flags(flags: &Flags, further: Option<String>, launch: PackageLaunch) -> Result<PackageLaunch, Reason> {
    let not_a_version = || format!("`{} --python` is given something other than a version of CPython", flags.launcher);
    let wanted = |python| runtime(python).map(Some).or_else(|| runtime_within(python)).ok_or_else(not_a_version);
    let with = flags.with.iter().chain(&further).flat_map(|list| split_requirements(list));
    Ok(PackageLaunch {
        with: with.map(|package| of_an_index(flags, package)).collect::<Result<_, _>>()?,
        runtime: flags.python.as_deref().map(wanted).transpose()?.flatten(),
        before: flags.before,
        ..launch
    })
}

fn split_name(requirement: &str) -> (&str, &str) {
    let is_name = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    requirement.split_at(requirement.find(|character| !is_name(character)).unwrap_or(requirement.len()))
}

/// `package` as a requirement, if it is an index's. uv's own `a@1.2` is `a==1.2`.
fn requirement(package: &str) -> Option<String> {
    let (name, _) = split_name(package);
    let is_file = [".py", ".whl", ".tar.gz", ".zip"].iter().any(|ending| name.ends_with(ending));
    if !name.starts_with(|first: char| first.is_ascii_alphanumeric())
        || is_file
        || package.contains([':', '/', '\\', '$', '%'])
    {
        return None;
    }
    match package.split_once('@') {
        None => Some(package.to_owned()),
        Some((name, "latest")) => Some(name.to_owned()),
        Some((name, version)) => {
            version.starts_with(|first: char| first.is_ascii_digit()).then(|| format!("{name}=={version}"))
        }
    }
}

/// Splits `a[x,y]>=1,<2,b` after `<2`: at each comma outside brackets that a name follows.
fn split_requirements(list: &str) -> Vec<&str> {
    let mut requirements = Vec::new();
    let mut start = 0;
    for (comma, _) in list.match_indices(',') {
        let in_brackets = list[..comma].rfind('[') > list[..comma].rfind(']');
        if !in_brackets && !list[comma + 1..].trim_start().starts_with(['<', '>', '=', '!', '~']) {
            requirements.push(list[start..comma].trim());
            start = comma + 1;
        }
    }
    requirements.push(list[start..].trim());
    requirements
}

/// `python@3.12` for `3.12`, `python3.12`, `cpython@3.12` or `/usr/bin/python3.12`.
fn runtime(python: &str) -> Option<String> {
    let file = python.rsplit('/').next()?;
    let version = file.trim_start_matches("cpython").trim_start_matches("python").trim_start_matches(['@', '-']);
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (version.starts_with("3.") && version.split('.').all(is_number)).then(|| format!("python@{version}"))
}

/// For a range such as `>=3.10,<3.12`. One that admits the usual versions leaves the choice to the package.
fn runtime_within(range: &str) -> Option<Option<String>> {
    let range: VersionSpecifiers = range.parse().ok()?;
    let admits = |minor: &u64| range.contains(&Version::new([3, *minor, 99]));
    let best = [12, 13, 14, 11, 10].into_iter().find(admits)?;
    Some((![12, 13].iter().all(admits)).then(|| format!("python@3.{best}")))
}
