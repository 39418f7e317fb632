//! Compilers, a shell and the usual tools, for `build_scripts` and a project's build step. None of it is packed.

use std::process::Output;

use sealcask_manifests::{LockedPackage, Platform, Result};
use sealcask_tree::Tree;

use crate::{Sources, conda};

pub(crate) const PREFIX: &str = "/cask/tools";

/// Later ones default to C23, which much published code does not compile as.
const GCC: &str = "14";
const TOOLS: [&str; 7] = ["bash", "coreutils", "findutils", "gawk", "grep", "make", "sed"];
const SHOWN_LINES: usize = 40;

const UNNEEDED: [&str; 9] = [
    "/locale-archive",
    "/gconv/",
    "share/doc/",
    "share/info/",
    "share/locale/",
    "share/man/",
    "share/i18n/",
    "share/terminfo/",
    "san.",
];

/// `extra` are further conda packages.
pub(crate) fn solve(sources: &Sources, platform: Platform, extra: &[&str]) -> Result<Vec<LockedPackage>> {
    let subdir = conda::subdir(platform);
    let sysroot = conda::sysroot_spec(platform, conda::usual_glibc(platform));
    let compilers = [format!("gcc_impl_{subdir}={GCC}"), format!("gxx_impl_{subdir}={GCC}"), sysroot];
    let specs: Vec<&str> = compilers.iter().map(String::as_str).chain(TOOLS).chain(extra.iter().copied()).collect();
    sources.conda.solve_whole(&specs, platform, PREFIX)
}

pub(crate) fn solve_without_compiler(sources: &Sources, platform: Platform) -> Result<Vec<LockedPackage>> {
    sources.conda.solve_whole(&TOOLS, platform, PREFIX)
}

pub(crate) fn has_compiler(packages: &[LockedPackage]) -> bool {
    packages.iter().any(|package| package.purl.name.starts_with("gcc_impl_"))
}

/// The toolchain at [`PREFIX`], with `/bin/sh`, `/usr/bin/env` and the compilers' plain names.
pub(crate) fn unpack(sources: &Sources, packages: &[LockedPackage]) -> Result<Tree> {
    let mut tree = Tree::merged(sources.conda.unpack_with(conda::Symbols::Kept, packages, is_needed)?)?;
    let bin = format!("{PREFIX}/bin");
    let mut links = Vec::from(
        [("/bin/sh", "bash"), ("/bin/bash", "bash"), ("/usr/bin/env", "env")]
            .map(|(link, tool)| (link.to_owned(), format!("{bin}/{tool}"))),
    );
    links.push((format!("{bin}/sh"), "bash".to_owned()));
    for (path, _) in tree.below(&bin) {
        if let Some((_, plain)) = path.file_name().split_once("-conda-linux-gnu-") {
            links.push((format!("{bin}/{plain}"), path.to_string()));
        }
    }
    tree.add_links(links).map(|()| tree)
}

fn is_needed(name: &str) -> bool {
    !UNNEEDED.iter().any(|part| name.contains(part)) || name.contains("include/")
}

/// Names the compilers, and keeps the clock and the locale out of what they make.
pub(crate) fn env() -> [(&'static str, &'static str); 8] {
    [
        ("CC", "gcc"),
        ("CXX", "g++"),
        ("LANG", "C.UTF-8"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("PYTHONHASHSEED", "0"),
        ("SHELL", "/bin/sh"),
        // The earliest time that a zip can hold.
        ("SOURCE_DATE_EPOCH", "315532800"),
        ("TZ", "UTC"),
    ]
}

/// The end of what a failed build wrote.
pub(crate) fn last_lines(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
}
