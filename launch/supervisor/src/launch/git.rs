//! The user's git settings that decide what a commit holds. None that names a program or holds a credential gets in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sealcask_manifests::Result;
use sealcask_places::{HostPath, read_bounded};
use sealcask_protection::{GitConfig, Setting};

pub(super) const SYSTEM_CONFIG: &str = "/etc/gitconfig";
const FOLDER: &str = "/cask/git";
/// Stands in for a hook that the config names. Nothing is there, so git stops and shows this path.
const NO_HOOK: &str = "/cask/git/this-hook-cannot-run-in-the-jail";
const MAX_LIST_BYTES: u64 = 1 << 20;
/// Each is a mount.
const MAX_CONDITIONAL_SETTINGS: usize = 100;

/// With signing on, a commit fails here rather than go unsigned.
#[rustfmt::skip]
const AS_THEY_ARE: [(&str, &str); 12] = [
    ("core", "autocrlf"), ("core", "eol"), ("core", "safecrlf"), ("commit", "gpgsign"), ("tag", "gpgsign"),
    ("init", "defaultbranch"), ("user", "name"), ("user", "email"), ("author", "name"), ("author", "email"),
    ("committer", "name"), ("committer", "email"),
];
/// The keys of `core` that name a list of patterns, and where git looks without them.
const LISTS: [(&str, &str); 2] = [("excludesfile", "ignore"), ("attributesfile", "attributes")];

#[derive(Default)]
pub(super) struct UsersGit {
    pub(super) home: PathBuf,
    pub(super) config: GitConfig,
    folder: PathBuf,
}

impl UsersGit {
    pub(super) fn read(variables: &BTreeMap<OsString, OsString>) -> Self {
        let path = |name: &str| variables.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = path("HOME").or_else(sealcask_jail::passwd_home).unwrap_or_else(|| "/".into());
        let folder = path("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
        let system = path("GIT_CONFIG_SYSTEM").unwrap_or_else(|| SYSTEM_CONFIG.into());
        let usual = vec![folder.join("config"), home.join(".gitconfig")];
        let files = [system].into_iter().chain(path("GIT_CONFIG_GLOBAL").map_or(usual, |file| vec![file]));
        Self { config: GitConfig::read(files, &home), home, folder }
    }

    /// [`SYSTEM_CONFIG`] and the files that it names. `is_writable` tells what the server can change.
    pub(super) fn files(&self, is_writable: &dyn Fn(&Path) -> bool) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
        let mut files = Files { added: BTreeMap::new(), is_writable };
        // Files have another owner inside, so git would read each again to compare it, and a hidden one cannot be read.
        let mut text = line("core", None, "checkStat", "minimal".as_ref());
        for (key, name) in LISTS {
            text.extend(line("core", None, key, files.copy(&self.folder.join(name))?.as_os_str()));
        }
        let mut conditional = 0;
        for setting in &self.config.settings {
            let Some(mut lines) = self.lines_for(setting, &mut files)? else { continue };
            conditional += setting.conditions.len();
            if conditional > MAX_CONDITIONAL_SETTINGS {
                return Err(sealcask_manifests::Error::malformed(format!(
                    "your git config is past the limit of {MAX_CONDITIONAL_SETTINGS} settings under `includeIf`"
                ))
                .help("start the server with GIT_CONFIG_GLOBAL naming a shorter one"));
            }
            for condition in setting.conditions.iter().rev() {
                lines = line("includeIf", Some(condition), "path", files.add(lines).as_os_str());
            }
            text.extend(lines);
        }
        files.added.insert(SYSTEM_CONFIG.into(), text);
        Ok(files.added)
    }

    fn lines_for(&self, setting: &Setting, files: &mut Files<'_>) -> Result<Option<Vec<u8>>> {
        let Setting { section, subsection, key, value, .. } = setting;
        let with = |key, value: &OsStr| Some(line(section, subsection.as_deref(), key, value));
        Ok(if AS_THEY_ARE.iter().any(|(section, key)| setting.is(section, key)) {
            with(key, value)
        } else if LISTS.iter().any(|(key, _)| setting.is("core", key)) {
            with(key, files.copy(&setting.path(&self.home))?.as_os_str())
        } else if setting.is("core", "hookspath") {
            with(key, setting.path(&self.home).as_os_str())
        } else if section == "filter" && matches!(key.as_str(), "clean" | "process") {
            // A file that it would encrypt, or hand to LFS, must not be stored as it is.
            with("required", "true".as_ref())
        } else if section == "hook" && key == "command" {
            with(key, NO_HOOK.as_ref())
        } else if section == "hook" && (key == "enabled" || key == "event" && !value.as_bytes().starts_with(b"post-")) {
            with(key, value)
        } else {
            None
        })
    }
}

struct Files<'a> {
    added: BTreeMap<PathBuf, Vec<u8>>,
    is_writable: &'a dyn Fn(&Path) -> bool,
}

impl Files<'_> {
    fn add(&mut self, content: Vec<u8>) -> PathBuf {
        let path = Path::new(FOLDER).join(self.added.len().to_string());
        self.added.insert(path.clone(), content);
        path
    }

    /// Where git finds the list inside. One that the server could turn into a link is left for it to read itself.
    fn copy(&mut self, list: &Path) -> Result<PathBuf> {
        let HostPath { real, links, .. } = HostPath::resolve(list);
        if let Some(granted) = links.iter().chain([&real]).find(|path| (self.is_writable)(path)) {
            return Ok(granted.clone());
        }
        let is_there = list.is_absolute() && real.is_file();
        Ok(if is_there { self.add(read_bounded(&real, MAX_LIST_BYTES)?) } else { list.to_owned() })
    }
}

fn line(section: &str, subsection: Option<&str>, key: &str, value: &OsStr) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|byte| match byte {
            b'"' | b'\\' => vec![b'\\', *byte],
            b'\n' => b"\\n".to_vec(),
            _ => vec![*byte],
        });
        [b" \"".to_vec(), escaped.collect(), b"\"".to_vec()].concat()
    };
    let subsection = subsection.map(|name| quoted(name.as_bytes())).unwrap_or_default();
    [b"[", section.as_bytes(), &subsection, b"]\n", key.as_bytes(), b" =", &quoted(value.as_bytes()), b"\n"].concat()
}
