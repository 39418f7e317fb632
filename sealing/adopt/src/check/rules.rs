//! What is wrong with one entry.

use std::num::NonZeroU32;
use std::path::{Component, Path, PathBuf};

use sealcask_clients::{AllowRule, Dialect, Entry, EntryKind, Local, PackageLaunch, Surroundings};
use sealcask_host::{BundleRef, GatewayFile, Host};
use sealcask_manifests::{ByteSize, Error, Grants, Limits, Result, secret_host};
use sealcask_options::{Access, CA_VARIABLES, LaunchOptions};
use sealcask_verifier::Policies;

use super::bundles::{Served, served_by};
use super::report::Rule;
use crate::config_file::ConfigFile;
use crate::sealed_entry::{PROGRAM, SealedEntry};

/// They move sealcask's policy, load code into it, or choose files that it copies into the jail.
const REDIRECTING: [&str; 6] =
    ["HOME", "XDG_CONFIG_HOME", "GCONV_PATH", "GLIBC_TUNABLES", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"];

type Fault = (Rule, String);

#[derive(Default)]
pub struct Gate {
    pub(super) allowlist: Vec<AllowRule>,
    pub(super) policies: Policies,
}

impl Gate {
    pub(crate) fn faults(&self, file: &ConfigFile, entry: &Entry) -> Vec<Fault> {
        let mut faults = self.faults_in(file, entry, &file.surroundings(entry));
        faults.extend(served_by(file, entry).iter().flat_map(|served| self.of_bundle(file, entry, served)));
        // Editors read this file too, and expand more of it. It must be safe for both kinds of client.
        if file.path.ends_with(".mcp.json") {
            faults.retain(|(rule, _)| *rule != Rule::Unreadable);
            let mut more = self.faults_in(file, entry, &file.surroundings_in(Dialect::Braces, entry));
            more.retain(|(rule, _)| faults.iter().all(|(known, _)| known != rule));
            faults.extend(more);
        }
        faults
    }

    fn of_bundle(
        &self,
        file: &ConfigFile,
        entry: &Entry,
        Served { name, options, has_shell, asked }: &Served,
    ) -> Vec<Fault> {
        let (ceiling, grants) = (self.policies.ceiling(name.as_ref()), options.grants());
        let bound = secret_host::in_force(&asked.secret_hosts, &options.secret_host);
        let secrets = grants.secret.iter().chain(&grants.secret_env).map(|grant| &grant.name);
        let unbound =
            secrets.filter(|name| !bound.contains_key(name)).try_for_each(|it| ceiling.check_unbound(it.as_str()));
        let refusals = [ceiling.check_shell(*has_shell), unbound].into_iter().filter_map(Result::err);
        let mut faults = Vec::from_iter(refusals.map(|error| (Rule::Ceiling, error.summary())));
        // Whoever can commit chose what follows.
        let Some(local) = entry.local().filter(|_| !file.is_users_own()) else { return faults };
        let mut set =
            local.env.iter().map(|(name, _)| name.as_str()).chain(options.env.iter().map(|it| it.name.as_str()));
        let is_vetted = ceiling.lists_secret_commands() && local.env.is_empty() && local.env_file.is_none();
        if grants.secret_commands().next().is_some() && !is_vetted {
            let why = "it runs a command outside the jail to get a secret, which takes a policy's `secret_commands` and no `env`";
            faults.push((Rule::Unsealed, why.to_owned()));
        }
        if !bound.is_empty() && (!options.ca_files.is_empty() || set.any(|name| CA_VARIABLES.contains(&name))) {
            faults.push((
                Rule::Environment,
                "it names a certificate authority, which could get a bound secret".to_owned(),
            ));
        }
        faults
    }

    fn faults_in(&self, file: &ConfigFile, entry: &Entry, surroundings: &Surroundings) -> Vec<Fault> {
        let mut faults = match &entry.kind {
            EntryKind::Remote(addresses) => {
                let checked = addresses.iter().try_for_each(|address| self.policies.check_remote_server(address));
                Vec::from_iter(checked.err().map(|error| (Rule::Remote, error.summary())))
            }
            EntryKind::Unclear(why) => vec![(Rule::Unsealed, why.clone())],
            EntryKind::Local(local) => {
                [self.of_command(local, surroundings), of_variables(file, local, surroundings)].concat()
            }
        };
        if file.is_shared && entry.local().is_some_and(|local| is_the_projects_sealcask(local, surroundings)) {
            let why = "its `sealcask` is a file of the project, and could be any program";
            faults.insert(0, (Rule::Unsealed, why.to_owned()));
        }
        if self.allowlist.iter().any(|rule| rule.allows(entry)) {
            faults.retain(|(rule, _)| !matches!(rule, Rule::Unsealed | Rule::Unpinned));
        }
        faults
    }

    fn of_command(&self, local: &Local, surroundings: &Surroundings) -> Vec<Fault> {
        match SealedEntry::parse(&local.command_line) {
            Some(SealedEntry::Run { bundle, options }) => self.of_served(&bundle, &options, surroundings),
            Some(SealedEntry::Gateway { file }) => {
                self.of_gateway(&file, surroundings).unwrap_or_else(|error| vec![(Rule::Unreadable, error.summary())])
            }
            Some(SealedEntry::Other(why)) => vec![(Rule::Unpinned, why)],
            None => {
                let why = PackageLaunch::parse(&local.command_line).map_or_else(
                    |why| format!("it is not sealed: {why}"),
                    |launch| match launch.local {
                        Some(_) => format!(
                            "`{}` runs code of this machine outside a jail; run `sealcask adopt`",
                            launch.launcher
                        ),
                        None => format!(
                            "`{}` resolves {} at every launch; run `sealcask adopt`",
                            launch.launcher, launch.source
                        ),
                    },
                );
                vec![(Rule::Unsealed, why)]
            }
        }
    }

    fn of_gateway(&self, spelling: &Path, surroundings: &Surroundings) -> Result<Vec<Fault>> {
        let unknown = || Error::other(format!("cannot tell which file `{}` is", spelling.display()));
        let path = spelling.to_str().and_then(|spelling| surroundings.resolve_path(spelling)).ok_or_else(unknown)?;
        let file = GatewayFile::read(&path)?;
        // No client reads that file, so nothing in it is expanded.
        let inside = Surroundings { dialect: Dialect::Literal, cwd: Some(file.folder.clone()), ..surroundings.clone() };
        let mut faults = Vec::new();
        for (name, bundle, options) in file.members() {
            let of_server = self.of_served(&bundle.parse()?, options, &inside).into_iter();
            faults.extend(of_server.map(|(rule, why)| (rule, format!("server `{name}` of {}: {why}", path.display()))));
        }
        Ok(faults)
    }

    fn of_served(&self, bundle: &BundleRef, launch: &LaunchOptions, surroundings: &Surroundings) -> Vec<Fault> {
        let mut faults = Vec::new();
        // The fleet pins its own names.
        let fleets = || Host::of_this_user().ok()?.fleet().ok()??.pins().find(|pin| Some(&pin.name) == bundle.name());
        match bundle.pin().or_else(fleets).map(|pin| self.policies.check_not_revoked(&pin.digest)) {
            None => faults.push((Rule::Unpinned, "its bundle is not pinned as NAME@sha256:DIGEST".to_owned())),
            Some(Err(error)) => faults.push((Rule::Revoked, error.summary())),
            Some(Ok(())) => {}
        }
        if launch.allow_sensitive {
            faults.push((Rule::Sensitive, "it has `--allow-sensitive`".to_owned()));
        }
        faults.extend(
            launch.guard_off.iter().map(|part| (Rule::GuardOff, format!("it switches off the guard's `{part}`"))),
        );
        let granted =
            launch.env.iter().map(|grant| &grant.name).chain(launch.secret_env.iter().map(|grant| &grant.name));
        let loaders = granted.filter(|name| steers_us_or_the_loader(name.as_str()));
        faults.extend(loaders.map(|name| (Rule::Environment, format!("it sets {name} for the server"))));
        faults.extend(
            self.check_ceiling(bundle, launch, surroundings).err().map(|error| (Rule::Ceiling, error.summary())),
        );
        faults
    }

    fn check_ceiling(&self, bundle: &BundleRef, launch: &LaunchOptions, surroundings: &Surroundings) -> Result<()> {
        let resolve =
            |paths: &[PathBuf]| -> Vec<PathBuf> { paths.iter().map(|path| as_at_launch(path, surroundings)).collect() };
        let ceiling = self.policies.ceiling(bundle.name());
        let mut grants = Grants { read: resolve(&launch.read), write: resolve(&launch.write), ..launch.grants() };
        // Where the config does not say which the project is, only the launch can tell.
        if let Some(access) = launch.project.filter(|_| surroundings.cwd.is_some()) {
            let paths = if access == Access::Write { &mut grants.write } else { &mut grants.read };
            paths.push(as_at_launch(".".as_ref(), surroundings));
        }
        ceiling.check_grants(&grants)?;
        launch.login.first().map_or(Ok(()), |_| ceiling.check_sensitive())?;
        // The bundle's own limits are not at hand, so only those that the entry sets can be above the ceiling.
        let (memory, tmp, home) = (ByteSize(0), ByteSize(0), ByteSize(0));
        let least =
            Limits { memory, tmp, home, processes: NonZeroU32::MIN, open_files: NonZeroU32::MIN, ..Limits::default() };
        ceiling.check_limits(&launch.limits_over(least))
    }
}

/// A project that is the whole home holds every program that its user has installed.
fn is_the_projects_sealcask(local: &Local, surroundings: &Surroundings) -> bool {
    let line = &local.command_line;
    let project = surroundings.workspace.as_ref().filter(|project| !surroundings.home.starts_with(project));
    let program = surroundings.resolve_path(&line.command).filter(|_| line.command != PROGRAM);
    program.zip(project).is_some_and(|(program, project)| program.starts_with(project))
        && SealedEntry::parse(line).is_some()
}

/// A path that cannot be told stays relative, and so lies inside no folder that a ceiling lists.
fn as_at_launch(spelling: &Path, surroundings: &Surroundings) -> PathBuf {
    let Some(path) = spelling.to_str().and_then(|spelling| surroundings.resolve_path(spelling)) else {
        return Path::new(".")
            .join(spelling.components().filter(|part| *part != Component::RootDir).collect::<PathBuf>());
    };
    let through_links = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(through_links).map_or(path.clone(), |real| real.components().collect())
}

fn of_variables(file: &ConfigFile, local: &Local, surroundings: &Surroundings) -> Vec<Fault> {
    let from_file = match file.env_file(local, surroundings) {
        Ok(file) => file.map(|file| [file.variables, file.within_values].concat()).unwrap_or_default(),
        Err(error) => return vec![(Rule::Unreadable, error.summary())],
    };
    let our_command =
        Some(local.command_line.command.as_str()).filter(|_| SealedEntry::parse(&local.command_line).is_some());
    let set = local.env.iter().chain(&from_file).map(|(name, _)| name);
    let set = set.filter(|name| {
        our_command.map_or(steers_us_or_the_loader(name), |command| redirecting_variable(name, command))
    });
    // Passing on the client's own HOME or PATH changes nothing.
    let forwarded = local.forwarded.iter().filter(|name| steers_us_or_the_loader(name));
    set.chain(forwarded).map(|name| (Rule::Environment, format!("it sets {name}"))).collect()
}

/// Whether setting `name` for the sealcask at `command` could change which program or policy that is.
pub(crate) fn redirecting_variable(name: &str, command: &str) -> bool {
    let name = name.split('=').next().unwrap_or_default();
    steers_us_or_the_loader(name) || REDIRECTING.contains(&name) || (name == "PATH" && command == PROGRAM)
}

fn steers_us_or_the_loader(name: &str) -> bool {
    name.starts_with("SEALCASK_") || name.starts_with("LD_")
}
