//! npx, npm exec, bunx, pnpm dlx and yarn dlx.

use sealcask_manifests::Source;

use super::flags::Meaning::{AllowBuild, Before, Harmless, HarmlessValue, Package, Registry};
use super::flags::{Flags, LOCAL_FILES, LOCAL_ONLY, OWN_REGISTRY, SHELL, Table};
use super::{PackageLaunch, Reason, local, local_program, remote_source};

const NPM: &Table = &[
    ("-y --y -yes --yes --yes=true -q --quiet -s --silent --verbose --no-progress --no-color", Harmless),
    ("--prefer-online --prefer-offline --offline --ignore-existing --ignore-scripts", Harmless),
    ("--no-audit --no-fund --no-update-notifier", Harmless),
    ("--loglevel --cache", HarmlessValue),
    ("--package", Package),
    ("--before", Before),
    ("--registry --reg", Registry),
    ("--userconfig", OWN_REGISTRY),
    ("-c --call --shell --script-shell", SHELL),
    ("--no --no-install --no-yes --yes=false", LOCAL_ONLY),
    ("--prefix -C -w --workspace --workspaces", LOCAL_FILES),
];
/// For npm itself, `-p` is `--parseable`.
const NPX: &Table = &[("-p", Package)];
const BUNX: &Table =
    &[("-y --yes --silent --verbose --bun -b", Harmless), ("-p --package", Package), ("--no-install", LOCAL_ONLY)];
const PNPM: &Table = &[
    ("-s --silent", Harmless),
    ("--reporter --loglevel", HarmlessValue),
    ("--package", Package),
    ("--allow-build", AllowBuild),
    ("--registry", Registry),
    ("-c --shell-mode", SHELL),
    ("-C --dir -F --filter", LOCAL_FILES),
];
const YARN: &Table = &[("-q --quiet", Harmless), ("-p --package", Package), ("--cwd", LOCAL_FILES)];

/// npx stops reading flags at the package, so the `-p` of `npx a -p 80` is the server's.
pub(super) fn npx(words: &[String]) -> Result<PackageLaunch, Reason> {
    launch(Flags::new("npx", &[NPX, NPM]), words)
}

/// npm takes flags for itself from anywhere before `--`.
pub(super) fn npm(mut words: &[String]) -> Result<PackageLaunch, Reason> {
    let mut flags = Flags::new("npm exec", &[NPM]);
    let mut positional = Vec::new();
    while let Some(word) = words.split_off_first().filter(|word| *word != "--") {
        if word.starts_with('-') {
            words = flags.read_one(word, words)?;
        } else if positional.is_empty() && !matches!(word.as_str(), "exec" | "x") {
            return Err(local_program("npm"));
        } else {
            positional.push(word.clone());
        }
    }
    positional.extend_from_slice(words);
    match positional.split_first() {
        Some((subcommand, rest)) if matches!(subcommand.as_str(), "exec" | "x") => launch(flags, rest),
        _ => Err(local_program("npm")),
    }
}

pub(super) fn bunx(words: &[String]) -> Result<PackageLaunch, Reason> {
    launch(Flags::new("bunx", &[BUNX]), words)
}

pub(super) fn pnpm(words: &[String]) -> Result<PackageLaunch, Reason> {
    dlx("pnpm", Flags::new("pnpm dlx", &[PNPM]), words)
}

pub(super) fn yarn(words: &[String]) -> Result<PackageLaunch, Reason> {
    dlx("yarn", Flags::new("yarn dlx", &[YARN]), words)
}

fn dlx(program: &str, mut flags: Flags, words: &[String]) -> Result<PackageLaunch, Reason> {
    match flags.read_to_command(words)? {
        ("dlx", rest) => launch(flags, rest),
        _ => Err(local_program(program)),
    }
}

/// With `--package`, the first word is a bin. Without, it is the package.
fn launch(mut flags: Flags, words: &[String]) -> Result<PackageLaunch, Reason> {
    let (command, args) = flags.read_to_command(words)?;
    let bin = (!flags.packages.is_empty()).then(|| command.to_owned());
    let mut packages = if bin.is_some() { flags.packages } else { vec![command.to_owned()] };
    let remotes: Vec<_> = packages.iter().map(|package| remote_source(flags.launcher, &as_address(package))).collect();
    let remote = remotes.into_iter().enumerate().find_map(|(index, source)| Some((index, source?)));
    let remote = remote.map(|(index, source)| (packages.remove(index), source).1).transpose()?;
    let names: Option<Vec<&str>> = packages.iter().map(|package| unscoped_name(package)).collect();
    let names = names.ok_or_else(|| {
        format!("`{}` is given a folder, an address or a placeholder, not a package of a registry", flags.launcher)
    })?;
    let (runtime, program) =
        (remote.as_ref().map(|_| "node".to_owned()), command.split('@').next().unwrap_or_default());
    if program == "tsx" && remote.is_none() {
        return local::node(flags.launcher, true, args).map(|launch| PackageLaunch { with: packages, ..launch });
    }
    local::check_is_no_runner(program)?;
    let main = names.iter().position(|name| *name == command).unwrap_or(0);
    let source = remote.unwrap_or_else(|| {
        let main = packages.remove(main);
        Source::Npm(main.strip_suffix("@latest").unwrap_or(&main).to_owned())
    });
    Ok(PackageLaunch {
        bin,
        with: packages,
        runtime,
        before: flags.before,
        build_scripts: flags.allow_build,
        registry: flags.registry,
        ..PackageLaunch::new(flags.launcher, source, args)
    })
}

/// npm takes `NAME@ADDRESS` for the address, and `OWNER/NAME` for a repository on GitHub.
fn as_address(package: &str) -> String {
    let named = package.split_once(':').and_then(|(start, _)| start.rfind('@')).filter(|at| *at > 0);
    let package = named.map_or(package, |at| &package[at + 1..]);
    let path = package.split('#').next().unwrap_or_default();
    let is_short = path
        .split_once('/')
        .is_some_and(|(owner, name)| [owner, name].iter().all(|part| unscoped_name(part) == Some(part)));
    if is_short { format!("github:{package}") } else { package.to_owned() }
}

/// The `name` of `@scope/name@range`, if `package` is a registry's.
fn unscoped_name(package: &str) -> Option<&str> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let rest = match package.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').filter(|(scope, _)| is_name(scope))?.1,
        None => package,
    };
    let (name, range) = rest.split_once('@').unwrap_or((rest, ""));
    let is_archive = [".tgz", ".tar.gz", ".tar"].iter().any(|ending| rest.ends_with(ending));
    (is_name(name) && !is_archive && !range.starts_with('.') && !range.contains([':', '/', '$', '%'])).then_some(name)
}
