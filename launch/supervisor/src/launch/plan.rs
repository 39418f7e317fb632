//! The one function that turns signed requests, the host's grants and the policy into a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use sealcask_jail::{Home, JailPlan, MAX_PORTS, PathGrant, Program, processor_too_old_for};
use sealcask_manifests::{ByteSize, Ceiling, Error, Grants, Manifest, NetRule, Permissions, Result, Sha256, layout};
use sealcask_options::{LaunchOptions, SoughtPaths};
use sealcask_places::{HostPath, Places};
use sealcask_protection::Rules;
use sealcask_quota::Quotas;
use sealcask_verifier::TrustedManifest;

use super::binding::Bindings;
use super::environment::Environment;
use super::host::Host;
use super::inputs::Inputs;
use super::{GrantStore, Rights, Secret, mounts, opening, project, region, wasi};
use crate::state::KeptHome;

/// A launch that the policy allows. It can be started any number of times.
#[derive(Clone)]
pub struct Plan {
    pub(crate) trusted: TrustedManifest,
    pub(crate) jail: JailPlan,
    /// What the host gives, by real paths.
    pub(super) given: Grants,
    pub(crate) sought_in_home: Option<SoughtPaths>,
    /// The grants that a granted folder shows, and that have no mount.
    pub(super) unmounted: Vec<PathGrant>,
    /// The grants that only a mount of their own shows.
    pub(crate) mounted: Vec<HostPath>,
    /// The host's locale data, which is no grant of the user's.
    pub(crate) locale_files: Vec<PathGrant>,
    /// Whether its `TZ` is the host's zone, which neither the bundle nor the user asked for.
    pub(super) has_default_zone: bool,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) bindings: Bindings,
    pub(crate) ca_roots: String,
    pub(crate) home: Option<KeptHome>,
    pub(super) basis: Arc<Basis>,
    /// Those of the basis, with the rights that hold as flags.
    pub(crate) options: LaunchOptions,
    /// All that it was planned for, whether or not they hold.
    pub(super) rights: Rights,
    /// Why each of the others does not.
    pub(super) left_out: Vec<String>,
}

/// What stays as it is while rights come and go.
pub(super) struct Basis {
    pub(super) places: Places,
    pub(super) launch: LaunchOptions,
    pub(super) inputs: Inputs,
    pub(super) store: Box<dyn GrantStore>,
    /// Why the project is not granted.
    pub(super) warning: Option<String>,
}

impl Plan {
    /// Reads the granted secrets, and changes nothing.
    pub(crate) fn new(
        places: &Places,
        trusted: &TrustedManifest,
        launch: &LaunchOptions,
        store: Box<dyn GrantStore>,
    ) -> Result<Self> {
        // A server with no runtime may be a static program, and gets a warning.
        let has_runtime = trusted.manifest().packages.iter().any(|package| package.path.as_str() == layout::RUNTIME);
        if let Some(error) = processor_too_old_for(trusted.manifest()).filter(|_| has_runtime) {
            return Err(error);
        }
        let (launch, warning) = project::apply(places, trusted, launch);
        let host = Host::look_up(places, trusted, &launch, None)?;
        let basis =
            Basis { places: places.clone(), launch: launch.clone(), inputs: host.inputs.clone(), store, warning };
        Self::of(Arc::new(basis), trusted, launch, host)
    }

    pub(super) fn of(
        basis: Arc<Basis>,
        trusted: &TrustedManifest,
        mut options: LaunchOptions,
        host: Host,
    ) -> Result<Self> {
        let launch = &options;
        let (mut jail, secrets, bindings) = decide(trusted.manifest(), trusted.ceiling(), launch, &host)?;
        let given = given_by(launch, &host);
        if let Some(file) = launch
            .context
            .token_file
            .as_ref()
            .map(|file| HostPath::resolve(&std::path::absolute(file).unwrap_or_default()).real)
            && given.read.iter().chain(&given.write).any(|granted| file.starts_with(granted))
        {
            return Err(Error::refused(
                "a grant shows the server the token file, and so one caller the others' tokens",
            )
            .in_file(&file)
            .help("move it out of the granted folders"));
        }
        jail.protection = protection(&jail.grants, launch, &host);
        if let Some(rules) = &mut jail.protection {
            rules.porches = jail.porches.iter().map(Into::into).collect();
            rules.held = host.exposed_by_rights(&basis.launch)?.into_iter().map(Into::into).collect();
        }
        wasi::suit_engine(&mut jail);
        if launch.context.sought_in_home.is_some() {
            jail.protection.get_or_insert_default().watches_home = true;
        }
        let zone = host.region.zone.filter(|_| !jail.program.env.contains_key(OsStr::new("TZ")));
        let has_default_zone = zone.is_some();
        jail.program.env.extend(zone.map(|zone| ("TZ".into(), zone)));
        jail.files.extend(host.region.zone_file.map(|content| (region::ZONE_COPY.into(), content)));
        let mounted = host.granted.iter().filter(|grant| !mounts::is_shown_by_folder(grant, &host.granted));
        let unmounted = host.granted.iter().filter(|grant| mounts::needs_no_mount(grant, &host.granted)).map(|grant| {
            let HostPath { spelling, real, .. } = grant.path.clone();
            PathGrant { host: real, inside: spelling, writable: grant.writable, connectable: false }
        });
        // Those past the stated ones are the repositories of linked worktrees, which are to be listed like any other.
        for grant in &host.granted[options.read.len() + options.write.len()..] {
            if grant.writable { &mut options.write } else { &mut options.read }.push(grant.path.real.clone());
        }
        let read_only = |(inside, host)| PathGrant { host, inside, writable: false, connectable: false };
        Ok(Self {
            trusted: trusted.clone(),
            given,
            sought_in_home: options.context.sought_in_home.clone(),
            jail,
            unmounted: unmounted.collect(),
            mounted: mounted.map(|grant| grant.path.clone()).collect(),
            locale_files: host.region.locale_files.into_iter().map(read_only).collect(),
            has_default_zone,
            secrets,
            bindings,
            ca_roots: host.inputs.ca_roots,
            home: host.home.map(|(home, _)| home),
            basis,
            options,
            rights: Rights::new(),
            left_out: Vec::new(),
        })
    }

    /// Checks it against another ceiling than its own. It does not look at the machine again.
    pub(crate) fn check_under(&self, ceiling: &Ceiling) -> Result<()> {
        ceiling.check_limits(&self.jail.program.limits)?;
        check_given(ceiling, &self.options, &self.given)?;
        self.options.guard_off.iter().try_for_each(|part| ceiling.check_guard_off(*part))?;
        self.bindings.check_rest(&self.secrets, ceiling)
    }

    /// The real paths that it may change.
    pub fn writable(&self) -> &[PathBuf] {
        &self.given.write
    }

    /// Whether the server can read anything but its own bundle and home.
    pub(crate) fn reaches_out(&self) -> bool {
        !(self.given.read.is_empty()
            && self.given.write.is_empty()
            && self.jail.network.is_empty()
            && self.jail.listen.is_empty())
            || self.options.ask
    }

    pub(crate) fn quotas(&self) -> Quotas {
        Quotas { limits: self.jail.program.limits, throttles: self.options.throttles() }
    }

    pub(crate) fn places(&self) -> &Places {
        &self.basis.places
    }

    /// It is the same for as long as the home is, and tells nothing of the host's.
    pub(crate) fn machine_id(&self) -> Vec<u8> {
        let hosts = std::fs::read("/etc/machine-id").unwrap_or_default();
        let home = self.home.as_ref().map(KeptHome::folder);
        let home = home.as_ref().and_then(|home| home.strip_prefix(&self.basis.places.state).ok());
        let seed = format!(
            "sealcask {hosts:?} {:?} {:?}",
            rustix::process::getuid(),
            home.ok_or_else(std::time::SystemTime::now)
        );
        format!("{:.32}\n", Sha256::of(seed.as_bytes()).hex()).into_bytes()
    }

    /// The name of the server's time zone, which it may put in its definitions.
    pub(crate) fn zone(&self) -> Option<&str> {
        let zone = self.jail.program.env.get(OsStr::new("TZ"))?.to_str()?;
        Some(zone).filter(|zone| region::is_zone_of(self.trusted.manifest(), zone))
    }

    /// In UTC, as it was sealed. What is approved from this holds wherever the host is.
    pub(crate) fn without_default_zone(&self) -> Self {
        let mut plan = self.clone();
        plan.jail.program.env.retain(|name, _| !(self.has_default_zone && name == "TZ"));
        plan
    }

    /// What the user should be told at this launch.
    pub fn warnings(&self) -> Vec<String> {
        let name = &self.trusted.manifest().name;
        let set_apart = self.home.iter().filter(|home| home.is_set_apart()).map(|_| {
            format!(
                "the first home of `{name}` belongs to another signer or package, so this bundle has a separate one; \
                 `--inherit-state` gives it that home"
            )
        });
        sealcask_jail::shortcomings()
            .into_iter()
            .map(|finding| finding.detail)
            .chain(set_apart)
            .chain(processor_too_old_for(self.trusted.manifest()).map(|error| error.summary()))
            .chain(self.basis.warning.clone())
            .chain(self.bindings.withheld.iter().map(|(_, advice)| advice.clone()))
            .collect()
    }
}

/// It looks through the granted folders for what their links and their git settings name.
fn protection(mounts: &[PathGrant], launch: &LaunchOptions, host: &Host) -> Option<Rules> {
    host.granted.iter().find(|grant| !grant.kind.is_some_and(|kind| kind.is_socket()))?;
    let mounts = mounts.iter().map(|mount| (mount.inside.clone(), mount.host.clone())).collect();
    // A grant of `.env` counts for that name, even if it is a link.
    let granted = host.granted.iter().flat_map(|grant| {
        let own_links = grant.path.links.iter().filter(|link| link.file_name() == grant.path.spelling.file_name());
        own_links.chain([&grant.path.real]).map(|path| (path.clone(), grant.writable))
    });
    let launch_files = [launch.context.stated_in.as_slice(), &host.inputs.steering].concat();
    Some(Rules::new(mounts, granted.collect(), &launch_files, &host.git.home, &host.git.config))
}

/// Pure: all that it knows of the machine is in `host`.
fn decide(
    manifest: &Manifest,
    ceiling: &Ceiling,
    launch: &LaunchOptions,
    host: &Host,
) -> Result<(JailPlan, Vec<Secret>, Bindings)> {
    let limits = launch.limits_over(manifest.limits);
    ceiling.check_limits(&limits)?;
    check_given(ceiling, launch, &given_by(launch, host))?;
    if !launch.allow_sensitive {
        host.granted.iter().try_for_each(|grant| host.sensitive.check(&grant.path, grant.writable))?;
    }
    let grants = mounts::arrange(manifest, host)?;
    let mut mounted = host.granted.iter().filter(|grant| !mounts::needs_no_mount(grant, &host.granted));
    if let Some(error) = mounted.find_map(|grant| grant.unusable.clone()) {
        return Err(error);
    }

    let mut given = Environment::compose(manifest, launch, host)?;
    let bindings = Bindings::apply(&mut given, manifest, launch, &host.machine_id)?;
    bindings.check_rest(&given.secrets, ceiling)?;
    if !bindings.bound.is_empty() {
        given.trust_added_roots();
    }
    let Environment { variables: mut env, args, files, secrets, login_links } = given;
    let (openers, network) = (opening::arrange(manifest, &mut env), network_rules(manifest, launch)?);
    let mut tmp = Path::new("/tmp");
    if let Some(hosts) = grants.iter().find(|grant| grant.inside == tmp) {
        tmp = Path::new(mounts::SPARE_TMP);
        if !hosts.writable {
            env.entry("TMPDIR".into()).or_insert_with(|| tmp.into());
        }
    }
    if manifest.entry(&format!("{}/bin/node", layout::RUNTIME)).is_some() {
        size_node_heap(&mut env, limits.memory);
    }
    let command = manifest.entry_point.iter().map(Into::into).chain(args).collect();
    let jail = JailPlan {
        program: Program { command, env, limits, home_folders: home_folders(&manifest.permissions) },
        home: host.home.as_ref().map_or(Home::Ephemeral, |(_, folder)| Home::Kept(folder.clone())),
        porches: mounts::porches(manifest, &grants, host),
        grants,
        protection: None,
        network,
        listen: launch.listen.iter().map(|port| port.get()).collect(),
        openers,
        network_may_grow: launch.ask,
        files,
        home_links: home_links(host).into_iter().chain(login_links).collect(),
        tmp: tmp.into(),
        working_folder: host.working_folder.clone().unwrap_or_else(|| layout::HOME.into()),
        sharing: Vec::new(),
        cache: None,
        known_as: Some(
            host.home.as_ref().map_or(manifest.name.to_string(), |(_, folder)| folder.display().to_string()),
        ),
    };
    Ok((jail, secrets, bindings))
}

/// Node sizes its heap by the machine's memory, and collects garbage only as it nears that size.
pub(crate) fn size_node_heap(env: &mut BTreeMap<OsString, OsString>, memory: ByteSize) {
    let mebibytes = memory.0 >> 20;
    // The young generation takes three semi-spaces. Of two values the later counts, so the user's own still does.
    let (old, semi) = ((mebibytes / 4 * 3).max(16), (mebibytes / 64).clamp(1, 64));
    let mut options = OsString::from(format!("--max-old-space-size={old} --max-semi-space-size={semi}"));
    if let Some(own) = env.get(OsStr::new("NODE_OPTIONS")) {
        options.extend([OsStr::new(" "), own]);
    }
    env.insert("NODE_OPTIONS".into(), options);
}

fn given_by(launch: &LaunchOptions, host: &Host) -> Grants {
    let real_paths = |writable: bool| {
        host.granted.iter().filter(|grant| grant.writable == writable).map(|grant| grant.path.real.clone()).collect()
    };
    Grants { read: real_paths(false), write: real_paths(true), ..launch.grants() }
}

fn check_given(ceiling: &Ceiling, launch: &LaunchOptions, given: &Grants) -> Result<()> {
    ceiling.check_grants(given)?;
    if !launch.login.is_empty() {
        ceiling.check_sensitive().map_err(|error| error.context("cannot grant a `--login`"))?;
    }
    if launch.allow_sensitive { ceiling.check_sensitive() } else { Ok(()) }
}

fn network_rules(manifest: &Manifest, launch: &LaunchOptions) -> Result<BTreeSet<NetRule>> {
    let rules: BTreeSet<NetRule> = manifest.permissions.network.iter().chain(&launch.net).cloned().collect();
    let ports = rules.iter().filter_map(|rule| if let NetRule::To { port, .. } = rule { Some(port) } else { None });
    let ports = ports.collect::<BTreeSet<_>>();
    // The relay takes that port of every address in the jail.
    if let Some(port) = launch.listen.iter().find(|port| ports.contains(&port.get())) {
        return Err(Error::usage(format!("port {port} is both listened on and the port of a destination"))
            .help("give the sign-in's callback another port"));
    }
    if ports.len().max(launch.listen.len()) > MAX_PORTS {
        return Err(Error::malformed(format!("the network rules are past the limit of {MAX_PORTS} distinct ports"))
            .help("name fewer ports; for public hosts, `--net public` names none"));
    }
    Ok(rules)
}

/// The folders that the bundle's `writable` links lead to, or into.
pub(crate) fn home_folders(permissions: &Permissions) -> Vec<PathBuf> {
    let folders = permissions.writable.iter().map(|path| {
        let mut folder = PathBuf::from(path.in_home());
        if !path.is_folder() {
            folder.pop();
        }
        folder
    });
    folders.collect()
}

/// A server that is handed `~/notes` looks for it in its own home.
fn home_links(host: &Host) -> BTreeMap<PathBuf, PathBuf> {
    let is_plain = |path: &&PathBuf| {
        path.file_name().is_some() && path.components().all(|component| matches!(component, Component::Normal(_)))
    };
    let links: BTreeMap<_, _> = (host.granted.iter())
        .filter_map(|grant| Some((grant.below_tilde.as_ref().filter(is_plain)?.clone(), grant.path.spelling.clone())))
        .collect();
    let is_outermost = |link: &Path| !link.ancestors().skip(1).any(|folder| links.contains_key(folder));
    links.clone().into_iter().filter(|(link, _)| is_outermost(link)).collect()
}
