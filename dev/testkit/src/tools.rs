//! The real programs that tests use, and what tests keep between runs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Holds `tools/`, which `scripts/test-tools` installs, and `downloads/`, the tests' `SEALCASK_CACHE`.
pub fn test_cache() -> PathBuf {
    std::env::var_os("SEALCASK_TEST_CACHE").map_or_else(|| repository().join("target/test-cache"), PathBuf::from)
}

/// A program from `scripts/test-tools`, or else from the system. A missing one fails the test.
pub fn tool(name: &str) -> PathBuf {
    let system = ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin", "/sbin"].map(PathBuf::from);
    let found = [test_cache().join("tools/bin")]
        .into_iter()
        .chain(system)
        .map(|folder| folder.join(name))
        .find(|path| path.exists());
    found.unwrap_or_else(|| panic!("`{name}` is missing; run the tests through scripts/test"))
}

/// A command that runs `program` in a new network namespace with nothing but loopback.
pub fn offline(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(tool("unshare"));
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.args(["--net", "sh", "-c", r#""$0" link set lo up && exec "$@""#]).arg(tool("ip")).arg(program);
    command
}

/// A folder that `build` fills once for each build of `binary`, however many tests and processes ask for it.
///
/// `key` must change whenever the inputs of `build` do.
pub fn ensure_built(binary: impl AsRef<Path>, key: &str, build: impl FnOnce(&Path)) -> PathBuf {
    let binary = binary.as_ref();
    let folder = binary.with_file_name("test-fixtures").join(key);
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    let stamp_path = folder.with_added_extension("stamp");
    let lock = File::create(folder.with_added_extension("lock")).unwrap();
    lock.lock().unwrap();
    let stamp = format!("{:?}", binary.metadata().unwrap().modified().unwrap());
    if fs::read_to_string(&stamp_path).ok().as_ref() != Some(&stamp) {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        fs::create_dir(&folder).unwrap();
        build(&folder);
        fs::write(&stamp_path, stamp).unwrap();
    }
    folder
}

/// Runs git in `folder`, as a user with no settings, and gives what it printed.
pub fn git(folder: &Path, words: &str) -> String {
    let mut git = Command::new(tool("git"));
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.test"]).args(words.split(' ')).current_dir(folder);
    crate::Run::run(git.env("GIT_CONFIG_GLOBAL", "/dev/null")).succeeds().stdout.trim().to_owned()
}
