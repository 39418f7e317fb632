//! What the options' files, commands and keys hold. It is read once: a file may be a pipe, and a command may ask the user.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use sealcask_logins::LoginFile;
use sealcask_manifests::{Ceiling, Error, IoContext, Result, SecretSource, VariableName, secret_host};
use sealcask_options::{CA_VARIABLES, LaunchOptions};
use sealcask_places::{HostPath, read_bounded};
use sealcask_protection::is_protected;
use sealcask_verifier::TrustedManifest;

use super::ca_roots;
use super::host::{Granted, Host, absolute, is_writable};
use super::secret_command::SecretCommand;
use crate::Plugs;

pub(super) const MAX_SECRET_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub(super) struct Inputs {
    pub(super) secrets: BTreeMap<SecretSource, Vec<u8>>,
    /// The certificates of every `--ca-file`.
    pub(super) ca_roots: String,
    pub(super) logins: Vec<LoginFile>,
    /// The files that decide what a later launch reads, runs or trusts, so that no server may change them.
    pub(super) steering: Vec<PathBuf>,
    /// The real paths of the files that hold bound secrets.
    bound_files: Vec<(VariableName, PathBuf)>,
}

impl Inputs {
    pub(super) fn read(trusted: &TrustedManifest, launch: &LaunchOptions, host: &Host) -> Result<Self> {
        let (mut inputs, asked) = (Self::default(), &trusted.manifest().permissions);
        let bound = secret_host::in_force(&asked.secret_hosts, &launch.secret_host);
        let variable = |name: &str| host.variables.get(OsStr::new(name))?.to_str();
        let granted = launch.secret.iter().chain(&launch.secret_env).map(|grant| (&grant.name, grant.source.clone()));
        for (name, source) in granted.chain(asked.secrets.iter().map(|name| (name, None))) {
            let Some(source) = source.or_else(|| SecretSource::referred_to_by(variable(name.as_str())?)) else {
                continue;
            };
            if let (SecretSource::File(file), true) = (&source, bound.contains_key(name)) {
                inputs.bound_files.push((name.clone(), HostPath::resolve(&absolute(launch, file)?).real));
            }
            let read = inputs.read_source(source, trusted.ceiling(), launch, host);
            read.map_err(|error| error.context(format!("cannot read the secret `{name}`")))?;
        }
        let arguments = launch.secret_args.iter().filter_map(|position| launch.args.get(position.get() - 1));
        for source in arguments.filter_map(|argument| SecretSource::referred_to_by(argument)) {
            inputs.read_source(source, trusted.ceiling(), launch, host)?;
        }
        // The broker takes the server's place in checking a host, and its own authority takes these variables.
        let passed = launch.env.iter().filter(|it| !bound.is_empty() && CA_VARIABLES.contains(&it.name.as_str()));
        let passed = passed.filter_map(|grant| grant.value.as_deref().or(variable(grant.name.as_str())));
        for file in launch.ca_files.iter().map(PathBuf::as_path).chain(passed.map(Path::new).filter(|it| it.is_file()))
        {
            let file = absolute(launch, file)?;
            inputs.ca_roots += &ca_roots::read(&file)?;
            inputs.steering.extend((!bound.is_empty()).then_some(file));
        }
        inputs.read_logins(launch, host)?;
        Ok(inputs)
    }

    /// A stand-in hides nothing from a server that can read the secret's file.
    pub(super) fn check_out_of_sight(&self, granted: &[Granted]) -> Result<()> {
        for (name, file) in &self.bound_files {
            let shows = |real: &Path| *file == real || (file.starts_with(real) && !is_protected(file, false));
            if let Some(grant) = granted.iter().find(|grant| shows(&grant.path.real)) {
                return Err(Error::refused(format!("{} shows the server the file of the secret {name}", grant.flag()))
                    .help("move the file, or keep the secret in the keyring with `sealcask secret set`"));
            }
        }
        Ok(())
    }

    fn read_source(
        &mut self,
        source: SecretSource,
        ceiling: &Ceiling,
        launch: &LaunchOptions,
        host: &Host,
    ) -> Result<()> {
        let content = match &source {
            _ if self.secrets.contains_key(&source) => return Ok(()),
            SecretSource::File(file) => read_secret(launch, file, &host.granted)?,
            SecretSource::Keyring(key) => (Plugs::get()?.keyring)(key)?,
            SecretSource::Command(line) => {
                ceiling.check_secret_command(line)?;
                let command = SecretCommand::find(line, &host.variables, |path| is_writable(&host.granted, path))?;
                if let Some(file) = command.files().into_iter().find(|file| is_writable(&host.granted, file)) {
                    return Err(Error::refused(format!(
                        "its command uses {}, which the server may change",
                        file.display()
                    ))
                    .help("move that out of the folders that the server can write"));
                }
                self.steering.extend(command.files());
                command.output(&host.variables)?
            }
        };
        self.secrets.insert(source, content);
        Ok(())
    }

    fn read_logins(&mut self, launch: &LaunchOptions, Host { granted, variables, .. }: &Host) -> Result<()> {
        if launch.login.iter().filter(|login| login.kind() == "kube").count() > 1 {
            return Err(Error::usage("a server can be given only one `--login kube:…`"));
        }
        for login in &launch.login {
            let variable = |name: &str| variables.get(OsStr::new(name)).cloned();
            let sources = RefCell::new(Vec::new());
            let read = |file: &Path| {
                sources.borrow_mut().push(file.to_owned());
                file.exists().then(|| read_secret(launch, file, granted)).transpose()
            };
            let unknown =
                || Error::other("you have no such login").help("check its name, and the variable that names its file");
            let files = login
                .cut_out(&variable, &read)
                .and_then(|files| Some(files).filter(|it| !it.is_empty()).ok_or_else(unknown));
            self.logins.extend(files.map_err(|error| error.context(format!("cannot grant the login `{login}`")))?);
            self.steering.extend(sources.take());
        }
        Ok(())
    }
}

fn read_secret(launch: &LaunchOptions, written: &Path, granted: &[Granted]) -> Result<Vec<u8>> {
    let path = absolute(launch, written)?;
    if path.symlink_metadata().is_err() {
        // It is not shown, because it may be the secret itself.
        return Err(Error::other("no file can be found at the path after the `=`")
            .help("name a file that holds the secret, or write only NAME to pass on the variable of that name"));
    }
    // By planting a link, a server could have any file of the user's handed to it as its secret.
    let HostPath { real, links, .. } = HostPath::resolve(&path);
    if is_writable(granted, &real) {
        return read_without_links(&real);
    }
    if let Some(link) = links.iter().find(|link| is_writable(granted, link)) {
        return Err(Error::refused(format!("it is behind the link {}, which the server may change", link.display()))
            .help(format!("if {} is what you mean, name it by that path", real.display())));
    }
    read_bounded(&path, MAX_SECRET_BYTES)
}

/// For a path that a running server may be changing.
fn read_without_links(real: &Path) -> Result<Vec<u8>> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = openat2(CWD, real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).cannot("read", real)?;
    read_bounded(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())), MAX_SECRET_BYTES)
        .map_err(|error| error.with("path", real.display()))
}
