//! Noticing a program that cannot be started. It decides nothing, so a path that changes meanwhile does no harm.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, OFlags};
use rustix::io::Errno;
use sealcask_protection::{Reason, Refusal};

use super::bundle::Bundle;
use super::caller::Caller;
use crate::OPENER;

const POINTER_BYTES: usize = size_of::<u64>();
const MAX_VARIABLES: usize = 512;
/// The kernel reads no more.
const MAX_SHEBANG_BYTES: usize = 256;

/// What is in the way of the `execve` in `call`, if anything is.
pub(super) fn obstacle(
    caller: Caller<'_>,
    call: &libc::seccomp_data,
    bundle: &Bundle,
    search_path: &[PathBuf],
) -> Option<Refusal> {
    let path = caller.text(call.args[0]).ok()?;
    let (path, start) = (Path::new(OsStr::from_bytes(&path)), caller.descriptor(libc::AT_FDCWD).ok()?);
    let item = |list: u64, index: usize| {
        let pointer = caller.bytes(list.wrapping_add((index * POINTER_BYTES) as u64), POINTER_BYTES).ok()?;
        caller
            .text(u64::from_ne_bytes(pointer.try_into().ok()?))
            .ok()
            .map(|text| String::from_utf8_lossy(&text).into_owned())
    };
    let argument = |index: usize| item(call.args[1], index);
    // A search of `PATH` tries each of its folders in turn.
    let is_on_path = |name: String| {
        let mut variables = (0..MAX_VARIABLES).map_while(|index| item(call.args[2], index));
        let own = variables.find_map(|variable| variable.strip_prefix("PATH=").map(str::to_owned));
        let mut folders = own.iter().flat_map(std::env::split_paths).chain(search_path.iter().cloned());
        !name.contains('/')
            && folders.any(|folder| rustix::fs::statat(&start, folder.join(&name), AtFlags::empty()).is_ok())
    };
    // Those lead elsewhere for us than for the caller.
    let is_callers_own = path.starts_with("/proc") || path.starts_with("/dev");
    let reason = match rustix::fs::accessat(&start, path, Access::EXEC_OK, AtFlags::empty()) {
        Err(Errno::NOENT) if argument(0).is_some_and(is_on_path) => return None,
        Err(Errno::NOENT) if !is_callers_own => Reason::NoSuchProgram,
        Err(Errno::ACCESS) if !is_callers_own => Reason::NotOfBundle,
        Ok(()) if path.ends_with(OPENER) => {
            return Some(Refusal { path: argument(1).unwrap_or_default(), reason: Reason::Opening, is_change: false });
        }
        Ok(()) => return missing_interpreter(bundle, path),
        _ => return None,
    };
    let script = argument(1).filter(|flag| flag == "-c" && path.as_os_str().as_bytes().ends_with(b"sh"));
    let is_probe = match script.and_then(|_| argument(2)) {
        Some(script) => script.split_whitespace().next().is_some_and(|program| is_probe(program.as_ref())),
        None => is_probe(path),
    };
    (!is_probe).then(|| Refusal { path: path.to_string_lossy().into_owned(), reason, is_change: false })
}

/// For want of that, the kernel says that the script itself is not there.
fn missing_interpreter(bundle: &Bundle, script: &Path) -> Option<Refusal> {
    let script = Some(script.as_os_str().as_bytes()).filter(|script| script.starts_with(b"/"))?;
    let file = bundle.open(script, OFlags::NONBLOCK | OFlags::CLOEXEC).ok()?;
    let mut line = [0; MAX_SHEBANG_BYTES];
    rustix::io::read(file, &mut line).ok()?;
    let path = String::from_utf8_lossy(line.strip_prefix(b"#!")?)
        .trim_start_matches([' ', '\t'])
        .split([' ', '\t', '\n', '\0'])
        .next()?
        .to_owned();
    (!Path::new(&path).exists()).then_some(Refusal { path, reason: Reason::NoSuchProgram, is_change: false })
}

/// Runtimes and libraries ask these about the machine, and do without an answer.
fn is_probe(program: &Path) -> bool {
    const PROBES: [&str; 8] = ["dpkg-query", "getconf", "ldconfig", "ldd", "lsb_release", "lscpu", "uname", "wslinfo"];
    PROBES.iter().any(|probe| program.ends_with(probe))
}
