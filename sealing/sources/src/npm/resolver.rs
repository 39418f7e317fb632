//! Running the real npm: in a jail that has the network and a copy of the metadata, and no git or shell.

use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{Error, Result};
use sealcask_tree::{Node, Tree, read_folder};
use serde_json::json;

use super::node::{NODE, NPM};
use super::npmrc::{self, Npmrc};
use super::package_json::cpu;
use super::package_lock::PackageLock;
use super::refusal::not_in_a_registry;
use crate::ecosystem::Request;
use crate::{Sources, host_roots, host_settings};

/// The project's folder in the jail.
pub(super) const WORK: &str = "/work";
const SETTINGS: &str = "/etc/npm";
const PRELOAD: &str = include_str!("resolver.cjs");
const REFUSAL_MARK: &str = "sealcask-refused ";
const SHOWN_LINES: usize = 30;

const ARGUMENTS: [&str; 11] = [
    "install",
    "--package-lock-only",
    "--lockfile-version=3",
    "--ignore-scripts",
    "--git=/nonexistent",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--no-color",
    "--loglevel=error",
    "--logs-max=0",
];

/// Resolves the project whose metadata is at the root of `metadata`. `root` holds node and npm.
pub(super) fn run(
    sources: &Sources,
    request: &Request<'_>,
    npmrc: &Npmrc,
    root: &Tree,
    metadata: &Tree,
) -> Result<PackageLock> {
    sources.progress.status("resolving with npm");
    let (root_folder, work) = (Scratch::new()?, Scratch::new()?);
    root.write_to(root_folder.path())?;
    metadata.write_to(work.path())?;
    let (preload, cli) = (format!("{SETTINGS}/resolver.cjs"), format!("{NPM}/bin/npm-cli.js"));
    let before = format!("--before={}", request.as_of.time());
    let exempt = json!({"patterns": npmrc.exempt_from_age(), "before": request.spec.before.map(|before| before.0)});
    let command = [NODE, "--require", &preload, &cli].into_iter().chain(ARGUMENTS).chain([before.as_str()]);
    let step = Step::new(&root_folder, command)
        .writable(WORK, &work)
        .working_folder(WORK)
        .file(&preload, PRELOAD)
        .env("SEALCASK_EXEMPT", exempt.to_string())
        .envs([("SEALCASK_CPU", cpu(request.platform)), ("SEALCASK_NPM", NPM), ("NODE_DISABLE_COMPILE_CACHE", "1")]);
    let output = with_settings(step, npmrc)?.run()?;

    let log = npmrc.redact(&String::from_utf8_lossy(&output.stderr));
    let mut refused = log.lines().filter_map(|line| serde_json::from_str(line.strip_prefix(REFUSAL_MARK)?).ok());
    if let Some::<(String, String)>((name, wanted)) = refused.next() {
        return Err(not_in_a_registry(&name, &wanted));
    }
    if !output.status.success() {
        return Err(explain(&log, request));
    }
    let written = read_folder(work.path(), &WORK.parse()?, &sources.spool)?;
    let lockfile = written.get(&format!("{WORK}/package-lock.json")).and_then(Node::content);
    PackageLock::parse(&lockfile.ok_or_else(|| explain(&log, request))?.bytes()?)
}

/// Credentials go in as files that never touch the disk.
fn with_settings<'a>(step: Step<'a>, npmrc: &Npmrc) -> Result<Step<'a>> {
    let (settings_file, roots_file) = (format!("{SETTINGS}/npmrc"), format!("{SETTINGS}/roots.pem"));
    let mut step = step
        .with_network()
        .envs(host_settings::proxy_variables())
        .envs([("npm_config_userconfig", &settings_file), ("NODE_EXTRA_CA_CERTS", &roots_file)])
        .file(&roots_file, [npmrc.ca_pem()?, host_roots::pem()?].concat());
    // npm's own pauses add up to over a minute when the registry is down.
    let mut settings = npmrc::line("fetch-retry-mintimeout", "500") + &npmrc.to_text();
    for (number, (key, pem)) in npmrc.identity_files()?.into_iter().enumerate() {
        let file = format!("{SETTINGS}/identity-{number}.pem");
        settings += &npmrc::line(key, &file);
        step = step.file(file, pem);
    }
    Ok(step.file(settings_file, settings))
}

fn explain(log: &str, request: &Request<'_>) -> Error {
    let lines = log.lines().map(|line| line.trim_start_matches("npm error").trim_start_matches("npm ERR!").trim());
    let lines: Vec<&str> = lines
        .filter(|line| !line.is_empty() && !line.contains("og files were not") && !line.contains("--loglevel"))
        .collect();
    let advice = match lines.iter().find_map(|line| line.strip_prefix("code ")).unwrap_or_default() {
        "ETARGET" | "ENOVERSIONS" => format!("check `constraints`; {}", request.as_of.advice()),
        "E401" | "E403" | "E404" | "ENEEDAUTH" => {
            "check the package's name, and the registries and tokens in your .npmrc".into()
        }
        "ERESOLVE" | "EOVERRIDE" => "settle the conflict with `constraints` or `before` in the spec".into(),
        "EBADPLATFORM" => format!("a package that it needs does not run on {} with glibc", request.platform),
        _ => "check the network, and the registry, proxy and CA file in your .npmrc".into(),
    };
    Error::other(format!("npm cannot resolve `{}`", request.spec.source))
        .with("npm", lines[..lines.len().min(SHOWN_LINES)].join("\n"))
        .help(advice)
}
