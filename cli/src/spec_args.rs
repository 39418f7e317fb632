//! The source and the spec's common keys, as `init` and `add` take them.

use sealcask_manifests::secret_host::{self, KnownHost, SecretHost};
use sealcask_manifests::{
    Browser, Build, ByteSize, Checksum, CutOff, Error, ErrorKind, Name, NetRule, Platform, Result, Span, Spec,
    VariableName, WritablePath,
};
use sealcask_sealer::Named;

use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(crate) struct SpecArgs {
    /// npm:PACKAGE[@VERSION], pypi:PACKAGE[==VERSION], path:FOLDER-OR-SCRIPT, git:URL[#REF], archive:URL, binary:FILE-OR-URL, a server.json, an .mcpb file or, for add, an oci:// reference
    // Parsed later: clap would quote it in an error, and an address may hold a password.
    source: String,
    /// The bundle's name [default: from the catalog or the package]
    #[arg(long)]
    name: Option<Name>,
    /// Resolve the app's packages as of this date or RFC 3339 time
    #[arg(long, value_name = "DATE")]
    before: Option<CutOff>,
    #[command(flatten)]
    keys: Keys,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Keys of the spec")]
struct Keys {
    /// One sentence that says what the server does
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Its name in the official MCP Registry [default: its package's]
    #[arg(long, value_name = "OWNER/NAME")]
    registry_name: Option<String>,
    /// The command to start, where the package has several
    #[arg(long)]
    bin: Option<String>,
    /// Take no release younger than this [default: 3d]
    #[arg(long, value_name = "TIME")]
    min_release_age: Option<Span>,
    /// Refuse to download more than this [default: 2GiB]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// As in node@22 or python@3.12
    #[arg(long)]
    runtime: Option<String>,
    /// A platform to lock [default: this machine's]
    #[arg(long, value_delimiter = ',')]
    platform: Vec<Platform>,
    /// Hold a dependency to a range, as in zod@3 or 'mcp<2'
    #[arg(long)]
    constraint: Vec<String>,
    /// A further package to install
    #[arg(long, value_name = "PACKAGE")]
    with: Vec<String>,
    /// A Python package to leave out
    #[arg(long, value_name = "PACKAGE")]
    exclude: Vec<String>,
    /// A program to add from conda-forge
    #[arg(long, value_delimiter = ',')]
    program: Vec<String>,
    /// Add a shell and the usual file and text tools
    #[arg(long)]
    shell: bool,
    /// Add a headless browser: chromium
    #[arg(long)]
    browser: Option<Browser>,
    /// The script that builds an npm project [default: build, prepare or prepack]
    #[arg(long, value_name = "SCRIPT")]
    build: Option<String>,
    /// Pack an npm project's files as you have built them
    #[arg(long, conflicts_with = "build")]
    no_build: bool,
    /// Pack a project's folder as it stands, and not as it would be published
    #[arg(long)]
    all_files: bool,
    /// Packages whose install scripts or sdists may be built, in the jail
    #[arg(long, value_name = "PACKAGES", value_delimiter = ',')]
    build_scripts: Vec<String>,
    /// A shared library that the server works without
    #[arg(long, value_name = "LIBRARY", value_delimiter = ',')]
    optional_library: Vec<String>,
    /// What the file of a binary: source must hash to
    #[arg(long, value_name = "HEX")]
    sha256: Option<Checksum>,
    /// An argument that the server always gets
    #[arg(long, allow_hyphen_values = true)]
    arg: Vec<String>,
    /// A host variable to pass through or, with a value, a constant to sign (never a secret)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A host variable to pass through and redact
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Give the server a stand-in for that secret, and its value only to this destination; or NAME=none
    #[arg(long, value_name = "NAME=HOST:PORT")]
    secret_host: Vec<String>,
    /// A destination that the server may connect to
    #[arg(long, value_name = "HOST:PORT")]
    network: Vec<NetRule>,
    /// A new path in the app that leads to the server's home
    #[arg(long, value_name = "PATH")]
    writable: Vec<WritablePath>,
    /// A further argument, for the start-up check alone
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    check_arg: Vec<String>,
    /// A variable, for the start-up check alone (never a secret)
    #[arg(long, value_name = "NAME=VALUE")]
    check_env: Vec<String>,
    /// Do without the start-up check, for a server that cannot start offline
    #[arg(long, value_name = "REASON")]
    skip_check: Option<String>,
}

impl SpecArgs {
    /// With each secret bound to those of the typed destinations that it is likely to be for.
    pub(crate) fn into_bound(self) -> Result<Named> {
        let known = Vec::from_iter(self.keys.network.iter().cloned().map(KnownHost::unlabelled));
        let stated =
            Vec::from_iter(self.keys.secret_host.iter().flat_map(|text| text.parse().map(|it: SecretHost| it.name)));
        let mut named = self.into_named()?;
        let Some(spec) = named.spec_mut() else { return Ok(named) };
        for name in spec.permissions.secrets.iter().filter(|name| !stated.contains(name)) {
            for host in secret_host::likely(name.as_str(), &known) {
                spec.permissions.secret_hosts.entry(name.clone()).or_default().insert(host);
            }
        }
        Ok(named)
    }

    pub(crate) fn into_named(self) -> Result<Named> {
        let has_keys = self.name.is_some() || self.before.is_some() || self.keys != Keys::default();
        let mut named = Named::read(&self.source, self.name, || Terminal::default().sealer(false))?;
        match named.spec_mut() {
            Some(spec) => {
                spec.before = self.before.or(spec.before);
                // Reading it back applies every rule that a written spec is held to.
                let checked = self.keys.apply(spec).and_then(|()| Spec::parse(spec.to_text()?.as_bytes()));
                *spec = checked.map_err(|error| error.with_kind(ErrorKind::Usage))?;
            }
            None if has_keys => {
                return Err(Error::usage("a published bundle is signed as it is, so no key of a spec applies")
                    .help("answer its needs with `--set`, and grant more with `sealcask allow`"));
            }
            None => {}
        }
        Ok(named)
    }
}

impl Keys {
    fn apply(self, spec: &mut Spec) -> Result<()> {
        spec.description = self.description.or(spec.description.take());
        spec.registry_name = self.registry_name.or(spec.registry_name.take());
        spec.bin = self.bin.or(spec.bin.take());
        spec.min_release_age = self.min_release_age.or(spec.min_release_age);
        spec.max_size = self.max_size.or(spec.max_size);
        spec.runtime = self.runtime.or(spec.runtime.take());
        spec.sha256 = self.sha256.or(spec.sha256);
        spec.browser = self.browser.or(spec.browser);
        spec.build = self.build.map(Build::Script).or(self.no_build.then_some(Build::Wanted(false)));
        spec.shell |= self.shell;
        spec.all_files |= self.all_files;
        spec.platforms.extend(self.platform);
        spec.constraints.extend(self.constraint);
        spec.with.extend(self.with);
        spec.exclude.extend(self.exclude);
        spec.programs.extend(self.program);
        spec.build_scripts.extend(self.build_scripts);
        spec.optional_libraries.extend(self.optional_library);
        spec.args.extend(self.arg);
        spec.permissions.network.extend(self.network);
        spec.permissions.writable.extend(self.writable);
        spec.check.args.extend(self.check_arg);
        spec.check.skip = self.skip_check.or(spec.check.skip.take());
        for name in self.secret {
            spec.permissions.secrets.insert(name.parse()?);
        }
        let stated = self.secret_host.iter().map(|text| text.parse()).collect::<Result<Vec<_>>>()?;
        spec.permissions.secret_hosts = secret_host::in_force(&spec.permissions.secret_hosts, &stated);
        for text in self.env {
            match assignment(&text)? {
                (name, Some(value)) => drop(spec.env.insert(name, value)),
                (name, None) => drop(spec.permissions.env.insert(name)),
            }
        }
        for text in self.check_env {
            let (name, value) = assignment(&text)?;
            spec.check.env.insert(name, value.unwrap_or_else(|| "placeholder".to_owned()));
        }
        Ok(())
    }
}

fn assignment(text: &str) -> Result<(VariableName, Option<String>)> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    Ok((name.parse()?, value))
}
