//! A throwaway user of sealcask, with places of their own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Outcome, Run, test_cache};

/// `HOME` is left alone, so that the machine's npm, uv and conda settings apply.
pub struct User {
    binary: PathBuf,
    folder: TempDir,
}

impl User {
    /// `binary` is `env!("CARGO_BIN_EXE_sealcask")`.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let user = Self {
            binary: binary.into(),
            folder: tempfile::Builder::new().prefix("sealcask-test-").tempdir().unwrap(),
        };
        fs::create_dir(user.path("")).unwrap();
        user
    }

    /// A user who shares the choice of runtimes with all such users, so that few locks read conda-forge's index.
    pub fn sealing(binary: impl Into<PathBuf>) -> Self {
        let user = Self::new(binary);
        let (shared, config) = (test_cache().join("runtimes"), user.sealcask_home().join("config"));
        for folder in [&shared, &config] {
            fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(shared, config.join("runtimes")).unwrap();
        user
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }

    /// A path in the folder that commands run in.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join("work").join(relative).components().collect()
    }

    /// This user's `SEALCASK_HOME`.
    pub fn sealcask_home(&self) -> PathBuf {
        self.folder.path().join("sealcask")
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        write_file(&path, content);
        path
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|cause| panic!("cannot read {relative}: {cause}"))
    }

    /// Gives `command` this user's folder and variables, for a program that starts sealcask itself.
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .current_dir(self.path(""))
            .env("SEALCASK_HOME", self.sealcask_home())
            .env("SEALCASK_CACHE", test_cache().join("downloads"))
            .env("SEALCASK_ADVISORIES", crate::advisories::harmless())
            .env("SEALCASK_PASSWORD", "throwaway")
    }

    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(&self.binary);
        spare_shared_downloads(self.configure(&mut command).args(args));
        command
    }

    pub fn sealcask(&self, args: &[&str]) -> Outcome {
        self.command(args).run()
    }
}

/// Writes a file and makes its folders.
pub fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// `gc` would empty the downloads that all tests share.
pub fn spare_shared_downloads(command: &mut Command) {
    if command.get_args().any(|word| word == "gc") {
        command.env_remove("SEALCASK_CACHE");
    }
}
