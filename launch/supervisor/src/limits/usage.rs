//! What a jail's processes use, read from its `/proc`. A process that ends meanwhile counts for nothing.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use sealcask_jail::Gauges;

#[derive(Default)]
pub(super) struct Usage {
    /// The kernel's process limit counts threads.
    pub(super) threads: u64,
    /// Of the process that has the most.
    pub(super) open_files: u64,
    /// It counts the bundle's files, and shared pages once for each process, but it is cheap to read.
    pub(super) memory_at_most: u64,
    /// Of one live thread of each process.
    folders: Vec<PathBuf>,
    /// The bytes in each open memfd, by its inode. They show in no process's own figures.
    memfds: HashMap<u64, u64>,
    shared_memory: u64,
    /// What each process's `stat` said ahead of the sample, and that file.
    stats: Vec<(Vec<u8>, File)>,
}

impl Usage {
    pub(super) fn sample(gauges: &Gauges) -> io::Result<Self> {
        let mut usage = Self { shared_memory: used_bytes(&gauges.shared_memory)?, ..Self::default() };
        for entry in fs::read_dir(format!("/proc/self/fd/{}", gauges.proc.as_raw_fd()))?.flatten() {
            if entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()).is_some_and(|pid| pid > 1) {
                usage.add_process(entry.path());
            }
        }
        usage.memory_at_most += usage.outside_processes();
        Ok(usage)
    }

    /// Whether no process has since used a tick of processor time, touched a new page or ended. It is cheap to ask.
    pub(super) fn is_current(&self) -> bool {
        self.stats.iter().all(|(then, file)| read_stat(file) == *then)
    }

    /// Resident and swapped memory, shared memory included, with each page counted once.
    pub(super) fn memory(&self) -> u64 {
        let of_process = |folder: &PathBuf| {
            let totals = read_text(&folder.join("smaps_rollup"));
            bytes_in(&totals, &["Pss_Anon:", "SwapPss:"]) + self.shared_mappings(folder)
        };
        self.folders.iter().map(of_process).sum::<u64>() + self.outside_processes()
    }

    fn outside_processes(&self) -> u64 {
        self.shared_memory + self.memfds.values().sum::<u64>()
    }

    fn add_process(&mut self, process: PathBuf) {
        self.stats.extend(File::open(process.join("stat")).map(|file| (read_stat(&file), file)));
        let with_status = |folder: PathBuf| (read_text(&folder.join("status")), folder);
        let has_memory = |(status, _): &(String, PathBuf)| field(status, "RssAnon:").is_some();
        let main = with_status(process.clone());
        self.threads += field(&main.0, "Threads:").unwrap_or(0);
        // When the main thread has exited, only the others show the process's memory.
        let others = || entries(&process.join("task")).map(with_status).find(has_memory);
        let Some((status, folder)) = Some(main).filter(has_memory).or_else(others) else { return };
        self.memory_at_most += bytes_in(&status, &["RssAnon:", "RssShmem:", "VmSwap:"]);
        let mut open_files = 0;
        for descriptor in entries(&folder.join("fd")) {
            open_files += 1;
            if fs::read_link(&descriptor).is_ok_and(|file| file.as_os_str().as_bytes().starts_with(b"/memfd:")) {
                self.memfds.extend(fs::metadata(&descriptor).map(|file| (file.ino(), file.blocks() * 512)));
            }
        }
        self.open_files = self.open_files.max(open_files);
        self.folders.push(folder);
    }

    /// A process's share of anonymous shared mappings, and of memfds that are mapped but no longer open.
    fn shared_mappings(&self, folder: &Path) -> u64 {
        let Ok(mappings) = File::open(folder.join("smaps")) else { return 0 };
        let (mut bytes, mut counts) = (0, false);
        for line in BufReader::new(mappings).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, _, _, _, inode, name, ..] => {
                    let is_closed = || inode.parse().is_ok_and(|inode| !self.memfds.contains_key(&inode));
                    counts = name == "/dev/zero"
                        || name.starts_with("[anon_shmem:")
                        || name.starts_with("/memfd:") && is_closed();
                }
                ["Pss:", size, _] if std::mem::take(&mut counts) => bytes += size.parse().unwrap_or(0) * 1024,
                _ => {}
            }
        }
        bytes
    }
}

fn read_stat(file: &File) -> Vec<u8> {
    let mut bytes = [0; 1024];
    file.read_at(&mut bytes, 0).map(|length| bytes[..length].to_vec()).unwrap_or_default()
}

fn used_bytes(file_system: &OwnedFd) -> io::Result<u64> {
    let stat = rustix::fs::fstatvfs(file_system)?;
    Ok((stat.f_blocks - stat.f_bfree) * stat.f_frsize)
}

pub(super) fn is_full(file_system: &OwnedFd) -> bool {
    rustix::fs::fstatvfs(file_system).is_ok_and(|stat| stat.f_bfree == 0 || stat.f_ffree == 0)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().map_while(Result::ok).map(|entry| entry.path())
}

/// A process chooses its own name, which need not be UTF-8.
fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn field(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

fn bytes_in(text: &str, labels: &[&str]) -> u64 {
    labels.iter().filter_map(|label| field(text, label)).sum::<u64>() * 1024
}
