//! Killing one command, and starving it of disk, to see that all it leaves is as before or as after.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use sealcask_testkit::{Killer, Run, User, tool};
use tempfile::TempDir;

const PAGE: u64 = 4096;
/// The shares of all ordeals add up to this.
const ALL_SHARES: u32 = 1000;

pub(crate) struct Ordeal<'a> {
    user: &'a User,
    reset: &'a str,
    line: &'a str,
    /// Each is a line of shell, with sealcask as `$0`.
    looks: &'a [&'a str],
    start: TempDir,
    before: Vec<String>,
    after: Vec<String>,
    killer: Killer,
}

impl<'a> Ordeal<'a> {
    /// Puts `line` through both, and leaves the user as after one whole run. `SEALCASK_TEST_ALL_KILLS` is shared out.
    ///
    /// `line` is shell too. Its last command is the one that is killed.
    pub(crate) fn endure(user: &'a User, share: u32, line: &'a str, looks: &'a [&'a str]) {
        Self::endure_with_reset(user, share, "", line, looks);
    }

    /// `reset` is shell that puts back what `line` changes outside the user's folders.
    pub(crate) fn endure_with_reset(user: &'a User, share: u32, reset: &'a str, line: &'a str, looks: &'a [&'a str]) {
        let all: u32 = std::env::var("SEALCASK_TEST_ALL_KILLS").map_or(100, |kills| kills.parse().unwrap());
        let (start, killer) = (TempDir::new().unwrap(), Killer::new(Default::default()));
        let mut ordeal = Self { user, reset, line, looks, start, before: Vec::new(), after: Vec::new(), killer };
        Command::new("cp").arg("-aT").args([&ordeal.root(), ordeal.start.path()]).run().succeeds();
        ordeal.before = ordeal.look();
        let started = Instant::now();
        ordeal.shell(line).run().succeeds();
        (ordeal.killer, ordeal.after) = (Killer::new(started.elapsed()), ordeal.look());
        assert_ne!(ordeal.before, ordeal.after, "`{line}` changes nothing that is looked at");
        let full_disks = ordeal.starve();
        while ordeal.killer.kills() < (all * share).div_ceil(ALL_SHARES) {
            ordeal.restore();
            let victim = ordeal.shell(line);
            ordeal.killer.strike(victim);
            ordeal.check_and_finish();
        }
        let tally = std::env::var_os("SEALCASK_TEST_TALLY").map(|path| fs::File::options().append(true).open(path));
        if let Some(file) = tally {
            let row = format!("{}\t{full_disks}\t{}\n", ordeal.killer.kills(), line.rsplit("$0 ").next().unwrap());
            std::io::Write::write_all(&mut file.unwrap(), row.as_bytes()).unwrap();
        }
    }

    /// Gives the command no room, and then more and more. Returns how often it failed.
    fn starve(&self) -> u32 {
        let mount = |options: &str| {
            // Otherwise a remount repeats the owner, by an id that a user namespace lacks.
            Command::new(tool("mount"))
                .args(["--options-mode", "ignore", "-t", "tmpfs", "-o", options, "none"])
                .arg(self.root())
                .run()
        };
        mount("size=1g").succeeds();
        let mut failures = 0;
        for spare in std::iter::successors(Some(0), |pages| Some(pages + 1 + pages * pages / 8)) {
            self.restore();
            let disk = rustix::fs::statvfs(self.root()).unwrap();
            mount(&format!("remount,size={}", (disk.f_blocks - disk.f_bfree + spare).max(1) * PAGE)).succeeds();
            let outcome = self.shell(self.line).run();
            mount("remount,size=1g").succeeds();
            if outcome.code == Some(0) {
                assert_eq!(self.look(), self.after, "`{}` succeeded with {spare} pages to spare", self.line);
                break;
            }
            outcome.says("space");
            failures += 1;
            self.check_and_finish();
        }
        Command::new(tool("umount")).arg("--lazy").arg(self.root()).run().succeeds();
        failures
    }

    /// Running it again must finish what was begun.
    fn check_and_finish(&self) {
        let seen = self.look();
        for (index, now) in seen.iter().enumerate() {
            let whole = [&self.before[index], &self.after[index]];
            assert!(
                whole.contains(&now),
                "after `{}`, `{}` gives {now}, not one of {whole:?}",
                self.line,
                self.looks[index]
            );
        }
        if seen != self.after {
            self.shell(self.line).run().succeeds();
            assert_eq!(self.look(), self.after, "`{}` was run again", self.line);
        }
    }

    fn look(&self) -> Vec<String> {
        let outcomes = self.looks.iter().map(|look| self.shell(look).run());
        outcomes.map(|outcome| format!("exit {:?}: {}", outcome.code, outcome.stdout)).collect()
    }

    fn restore(&self) {
        fs::read_dir(self.root()).unwrap().for_each(|entry| fs::remove_dir_all(entry.unwrap().path()).unwrap());
        Command::new("cp").arg("-aT").args([self.start.path(), &self.root()]).run().succeeds();
        self.shell(self.reset).run().succeeds();
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        self.user.configure(&mut shell).args(["-c", line]).arg(self.user.binary()).env("SEALCASK_PASSWORD", "");
        shell
    }

    fn root(&self) -> PathBuf {
        self.user.sealcask_home().parent().unwrap().to_owned()
    }
}
