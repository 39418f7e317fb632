//! The base layer: glibc and its friends, CA roots, time zones, and the few files that programs expect in `/etc`.

use sealcask_manifests::layout::{HOME, USER_ID};
use sealcask_manifests::{Layer, LockedPackage, Platform, Result, TreePath};
use sealcask_tree::{Node, Tree};

use crate::Sources;
use crate::conda::{BESIDE_GLIBC, NEWEST_GLIBC, sysroot_spec, usual_glibc};

pub(crate) const CA_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

pub(crate) const FONTS: &str = "/usr/share/fonts";

const PREFIX: &str = "/usr";
const FONT_FILES: [&str; 5] = ["DejaVuSansMono.ttf", "Ubuntu-B.ttf", "Ubuntu-BI.ttf", "Ubuntu-R.ttf", "Ubuntu-RI.ttf"];

/// What manylinux wheels and prebuilt addons take for granted.
const LIBRARIES: [&str; 16] = [
    "ld-linux-aarch64",
    "ld-linux-x86-64",
    "libBrokenLocale",
    "libanl",
    "libatomic",
    "libc",
    "libdl",
    "libgcc_s",
    "libm",
    "libmvec",
    "libpthread",
    "libresolv",
    "librt",
    "libstdc++",
    "libutil",
    "libz",
];

pub(crate) fn resolve(sources: &Sources, platform: Platform) -> Result<Vec<LockedPackage>> {
    let sysroot = sysroot_spec(platform, usual_glibc(platform));
    let specs: Vec<&str> = BESIDE_GLIBC.into_iter().chain([sysroot.as_str()]).collect();
    let mut packages = sources.conda.solve_whole(&specs, platform, PREFIX)?;
    packages.retain(|package| BESIDE_GLIBC.contains(&&*package.purl.name) || is_glibc(package));
    Ok(packages)
}

/// Puts the newest glibc in place of the one among `packages`. Tells whether that was another.
pub(crate) fn take_newest_glibc(sources: &Sources, packages: &mut [LockedPackage], platform: Platform) -> Result<bool> {
    let is_older =
        |package: &&mut LockedPackage| is_glibc(package) && package.purl.version != format!("2.{NEWEST_GLIBC}");
    let Some(pinned) = packages.iter_mut().find(is_older) else { return Ok(false) };
    let solved = sources.conda.solve_whole(&[&sysroot_spec(platform, NEWEST_GLIBC)], platform, PREFIX)?;
    Ok(solved.into_iter().find(is_glibc).map(|newest| *pinned = newest).is_some())
}

fn is_glibc(package: &LockedPackage) -> bool {
    package.layer == Layer::Base && package.purl.name.starts_with("sysroot_")
}

/// The packages of these names, without what they depend on.
pub(crate) fn resolve_only(sources: &Sources, names: &[&str], platform: Platform) -> Result<Vec<LockedPackage>> {
    let mut packages = sources.conda.solve_whole(names, platform, PREFIX)?;
    packages.retain(|package| names.contains(&&*package.purl.name));
    Ok(packages)
}

/// The base among `packages`.
pub(crate) fn pinned_in(packages: &[LockedPackage]) -> Vec<LockedPackage> {
    packages.iter().filter(|package| package.layer == Layer::Base).cloned().collect()
}

/// Today's base, for a resolver to run on.
pub(crate) fn tree(sources: &Sources, platform: Platform) -> Result<Tree> {
    lay_out(sources, &resolve(sources, platform)?, platform)
}

/// As much of it as a program needs in order to load.
pub(crate) fn libraries(sources: &Sources) -> Result<Tree> {
    let mut packages = resolve(sources, Platform::HOST)?;
    packages.retain(|package| is_glibc(package) || package.purl.name == "libgcc");
    lay_out(sources, &packages, Platform::HOST)
}

pub(crate) fn lay_out(sources: &Sources, packages: &[LockedPackage], platform: Platform) -> Result<Tree> {
    let mut base = skeleton(sources, platform)?;
    add_files(&mut base, sources, packages).map(|()| base)
}

pub(crate) fn add_files(base: &mut Tree, sources: &Sources, packages: &[LockedPackage]) -> Result<()> {
    for unpacked in sources.conda.unpack(packages, |name| place(name).is_some())? {
        for (path, node) in unpacked.iter().filter(|(_, node)| !node.is_folder()) {
            if let Some(place) = path.below(PREFIX).and_then(place) {
                base.insert(place.parse()?, node.clone())?;
            }
        }
    }
    Ok(())
}

/// Where a file of one of the base's packages goes, if it is wanted.
fn place(name: &str) -> Option<String> {
    if name == "bin/env" {
        return Some(format!("/usr/{name}"));
    }
    if let Some(font) = name.strip_prefix("fonts/").filter(|font| FONT_FILES.contains(font)) {
        return Some(format!("{FONTS}/{font}"));
    }
    let name = name.split_once("-conda-linux-gnu/sysroot/").map_or(name, |(_, inside)| inside);
    let name = name.strip_prefix("usr/").unwrap_or(name);
    if let Some(file) = name.strip_prefix("lib64/").or_else(|| name.strip_prefix("lib/")) {
        if file.starts_with("locale/C.utf8/") {
            return Some(format!("/usr/lib/{file}"));
        }
        let (library, version) = file.split_once(".so.")?;
        let is_wanted =
            LIBRARIES.contains(&library) && version.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit());
        return is_wanted.then(|| format!("/usr/lib64/{file}"));
    }
    if name == "ssl/cacert.pem" {
        return Some(CA_ROOTS.to_owned());
    }
    let is_zone = name.starts_with("share/zoneinfo/") && !name.starts_with("share/zoneinfo/build/");
    (is_zone || name.starts_with("share/licenses/")).then(|| format!("/usr/{name}"))
}

fn skeleton(sources: &Sources, platform: Platform) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut add = |path: &str, node: Node| tree.insert(path.parse::<TreePath>()?, node);
    for (folder, open) in [("/dev", false), ("/proc", false), ("/tmp", true), (HOME, true)] {
        add(folder, Node::Folder { open })?;
    }
    let mut links = vec![
        ("/lib", "usr/lib"),
        ("/lib64", "usr/lib64"),
        ("/etc/localtime", "../usr/share/zoneinfo/UTC"),
        ("/etc/ssl/cert.pem", "certs/ca-certificates.crt"),
    ];
    if platform == Platform::Arm64 {
        links.push(("/usr/lib/ld-linux-aarch64.so.1", "../lib64/ld-linux-aarch64.so.1"));
    }
    for (path, target) in links {
        add(path, Node::link(target))?;
    }
    let passwd = format!("root:x:0:0::/:/sbin/nologin\ncask:x:{USER_ID}:{USER_ID}::{HOME}:/sbin/nologin\n");
    for (path, text) in [
        ("/etc/passwd", passwd.as_str()),
        ("/etc/group", &format!("root:x:0:\ncask:x:{USER_ID}:\n")),
        ("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
        // The relay answers there.
        ("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
    ] {
        add(path, Node::file(&sources.spool, text)?)?;
    }
    Ok(tree)
}
