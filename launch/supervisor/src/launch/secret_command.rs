//! Asking a program of the user's, such as a password manager, for a secret. It runs outside the jail.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use sealcask_manifests::{ByteSize, Error, IoContext, Result};
use sealcask_places::{HostPath, expand_tilde};

use super::inputs::MAX_SECRET_BYTES;

/// It may wait for a password or a fingerprint.
const PATIENCE: Duration = Duration::from_secs(120);
/// Some clients start us with next to no `PATH`.
const USUAL_FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

pub(super) struct SecretCommand {
    program: PathBuf,
    args: Vec<PathBuf>,
    /// Where it, and the programs that it starts, are looked for.
    folders: Vec<PathBuf>,
}

impl SecretCommand {
    pub(super) fn find(
        line: &str,
        variables: &BTreeMap<OsString, OsString>,
        is_writable: impl Fn(&Path) -> bool,
    ) -> Result<Self> {
        let words = shlex::split(line).unwrap_or_default().into_iter().map(PathBuf::from);
        let mut words = words.map(|word| expand_tilde(&word).filter(|_| word.starts_with("~")).unwrap_or(word));
        let name = words.next().ok_or_else(|| Error::usage("its command is empty, or lacks a closing quote"))?;
        let own = variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        let is_safe = |folder: &PathBuf| {
            let HostPath { real, links, .. } = HostPath::resolve(folder);
            folder.is_absolute() && !links.iter().chain([&real]).any(|step| is_writable(step))
        };
        let folders = Vec::from_iter(own.chain(USUAL_FOLDERS.map(PathBuf::from)).filter(is_safe));
        let program = folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file()).ok_or_else(|| {
            Error::other(format!("its program `{}` is not found", name.display())).help("name it by its absolute path")
        })?;
        Ok(Self { program, args: words.collect(), folders })
    }

    /// The program, the files among its arguments, the folders of its `PATH`, and the links on the way to them.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let named = self.args.iter().map(|arg| Path::new("/").join(arg)).filter(|path| path.is_file());
        let resolved =
            named.chain([self.program.clone()]).chain(self.folders.clone()).map(|path| HostPath::resolve(&path));
        resolved.flat_map(|path| path.links.into_iter().chain([path.real])).collect()
    }

    /// It starts in `/`, since a project's folder may hold what a server has written.
    pub(super) fn output(&self, variables: &BTreeMap<OsString, OsString>) -> Result<Vec<u8>> {
        let mut command = Command::new(&self.program);
        command.envs(variables).env("PATH", std::env::join_paths(&self.folders).unwrap_or_default());
        command.args(&self.args).current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.spawn().cannot("start", &self.program)?;
        let (stdout, (sender, printed), deadline) = (child.stdout.take(), mpsc::channel(), Instant::now() + PATIENCE);
        let read = move || {
            let mut bytes = Vec::new();
            stdout.map_or(Ok(0), |it| it.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes)).map(|_| bytes)
        };
        thread::Builder::new().spawn(move || sender.send(read())).cannot("start", &self.program)?;
        let bytes = printed.recv_timeout(PATIENCE).ok().and_then(io::Result::ok);
        let is_whole = bytes.as_ref().is_some_and(|bytes| bytes.len() as u64 <= MAX_SECRET_BYTES);
        while is_whole && Instant::now() < deadline && matches!(child.try_wait(), Ok(None)) {
            thread::sleep(Duration::from_millis(1));
        }
        let status = child.kill().and_then(|()| child.wait()).cannot("wait for", &self.program)?;
        let problem = match bytes {
            _ if Instant::now() >= deadline => format!("did not finish in {} s", PATIENCE.as_secs()),
            _ if !is_whole => format!("printed more than the limit of {}", ByteSize(MAX_SECRET_BYTES)),
            _ if !status.success() => format!("failed ({status})"),
            Some(bytes) if !bytes.trim_ascii().is_empty() => return Ok(bytes),
            _ => "printed nothing".to_owned(),
        };
        Err(Error::other(format!("{} {problem}", self.program.display())).help("run the command yourself, to see why"))
    }
}
