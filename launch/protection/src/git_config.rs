//! git's config files, as git-config(1) describes them.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::iter::Peekable;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 64;
const MAX_SETTINGS: usize = 2000;
/// Each setting has a copy of its section's name and of its conditions.
const MAX_NAME_BYTES: usize = 512;
/// These grow with use, and bear on nothing here.
const PASSED_OVER: [&str; 4] = ["alias", "branch", "remote", "submodule"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// In lower case, as `key` is.
    pub section: String,
    pub subsection: Option<String>,
    pub key: String,
    pub value: OsString,
    /// Those of each `includeIf` on the way to it, with no `~/` or `./` left.
    pub conditions: Vec<String>,
}

impl Setting {
    pub fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.subsection.is_none() && self.key == key
    }

    /// The value as a path, which may still be relative.
    pub fn path(&self, home: &Path) -> PathBuf {
        let path = Path::new(&self.value);
        path.strip_prefix("~").map_or(path.to_owned(), |rest| home.join(rest))
    }
}

/// Some files and all that they include, whatever the condition.
#[derive(Clone, Debug, Default)]
pub struct GitConfig {
    pub settings: Vec<Setting>,
    /// Whether or not they exist.
    pub(crate) files: Vec<PathBuf>,
}

impl GitConfig {
    pub fn read(files: impl IntoIterator<Item = PathBuf>, home: &Path) -> Self {
        let mut config = Self::default();
        files.into_iter().for_each(|file| config.add(&file, home, &[]));
        config
    }

    /// Each `core.hooksPath`.
    pub(crate) fn hook_folders(&self, home: &Path) -> impl Iterator<Item = PathBuf> {
        let named = self.settings.iter().filter(|setting| setting.is("core", "hookspath") && !setting.value.is_empty());
        named.map(move |setting| setting.path(home))
    }

    fn add(&mut self, file: &Path, home: &Path, conditions: &[String]) {
        if self.files.len() == MAX_FILES {
            return;
        }
        self.files.push(file.to_owned());
        let folder = file.parent().unwrap_or(file);
        for setting in parse(&read_plain_file(file).unwrap_or_default()) {
            if setting.key == "path" && matches!(&*setting.section, "include" | "includeif") {
                let spelt_out = |condition: &String| {
                    let at = |folder: &Path| format!(":{}/", folder.display());
                    condition.replacen(":~/", &at(home), 1).replacen(":./", &at(folder), 1)
                };
                let all: Vec<_> =
                    conditions.iter().cloned().chain(setting.subsection.as_ref().map(spelt_out)).collect();
                self.add(&folder.join(setting.path(home)), home, &all);
            } else if self.settings.len() < MAX_SETTINGS {
                self.settings.push(Setting { conditions: conditions.to_vec(), ..setting });
            }
        }
    }
}

/// A server may have made it a pipe, or huge.
pub(crate) fn read_plain_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then_some(())?;
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut bytes = Vec::new();
    File::from(file).take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// What git would reject is passed over.
fn parse(text: &[u8]) -> Vec<Setting> {
    let without_returns = text.iter().enumerate().filter(|(at, _)| !text[*at..].starts_with(b"\r\n"));
    let mut bytes = without_returns.map(|(_, byte)| *byte).peekable();
    let (mut settings, mut section, mut subsection) = (Vec::new(), String::new(), None);
    while let Some(byte) = bytes.peek().copied().filter(|_| settings.len() < MAX_SETTINGS) {
        if byte.is_ascii_alphabetic() {
            let key = word(&mut bytes);
            while bytes.next_if(|byte| matches!(byte, b' ' | b'\t')).is_some() {}
            let value = bytes.next_if_eq(&b'=').map_or_else(|| "true".into(), |_| value(&mut bytes));
            let name_bytes = section.len() + subsection.as_ref().map_or(0, String::len);
            if name_bytes <= MAX_NAME_BYTES && !PASSED_OVER.contains(&section.as_str()) {
                let (section, subsection) = (section.clone(), subsection.clone());
                settings.push(Setting { section, subsection, key, value, conditions: Vec::new() });
            }
            continue;
        }
        match bytes.next() {
            Some(b'#' | b';') => drop(bytes.find(|byte| *byte == b'\n')),
            Some(b'[') => (section, subsection) = (word(&mut bytes), rest_of_header(&mut bytes)),
            _ => {}
        }
    }
    settings
}

fn word(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> String {
    let letters = std::iter::from_fn(|| bytes.next_if(|byte| byte.is_ascii_alphanumeric() || *byte == b'-'));
    letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// `[a "b"]` and `[a.b]` have the subsection `b`.
fn rest_of_header(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Option<String> {
    bytes.next().filter(|byte| *byte != b']')?;
    let (mut name, mut is_quoted) = (Vec::new(), false);
    while let Some(byte) = bytes.next().filter(|byte| *byte != b'\n' && (is_quoted || *byte != b']')) {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => name.extend(bytes.next()),
            b' ' | b'\t' if !is_quoted => {}
            _ => name.push(byte),
        }
    }
    Some(String::from_utf8_lossy(&name).into_owned())
}

fn value(bytes: &mut impl Iterator<Item = u8>) -> OsString {
    let (mut value, mut spaces, mut is_quoted) = (Vec::new(), Vec::new(), false);
    while let Some(byte) = bytes.next().filter(|byte| *byte != b'\n') {
        if !is_quoted && matches!(byte, b'#' | b';') {
            bytes.find(|byte| *byte == b'\n');
            break;
        }
        if !is_quoted && byte.is_ascii_whitespace() {
            spaces.extend((!value.is_empty()).then_some(byte));
            continue;
        }
        value.append(&mut spaces);
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => value.extend(bytes.next().and_then(|escaped| match escaped {
                b'\n' => None,
                b'n' => Some(b'\n'),
                b't' => Some(b'\t'),
                b'b' => Some(8),
                other => Some(other),
            })),
            _ => value.push(byte),
        }
    }
    OsString::from_vec(value)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_file_means_what_git_takes_it_to_mean() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("config");
        let text = "\u{feff}# [a] b = c\r\n[Core] HooksPath = \" a#\"b  c\\\r\n d ; e\r\n\tx=\\\"\\t\\\\\n\
                    [filter \"L]\\\"fs\"]\nclean =\n[include]path=more\n[old.style]\nk = v # w";
        fs::write(&file, text).unwrap();
        fs::write(folder.path().join("more"), "[user]\nname = Zoë").unwrap();
        let theirs =
            Command::new("git").args(["config", "--list", "--includes", "--file"]).arg(&file).output().unwrap();
        let line = |Setting { section, subsection, key, value, .. }| {
            format!("{section}.{}{key}={}\n", subsection.map_or(String::new(), |name| name + "."), value.display())
        };
        let ours: String = GitConfig::read([file], folder.path()).settings.into_iter().map(line).collect();
        assert_eq!(ours, String::from_utf8(theirs.stdout).unwrap().replace("include.path=more\n", ""));
    }

    #[test]
    fn a_huge_file_is_bounded_and_its_branches_hide_no_setting() {
        let (long, many) = ("n".repeat(MAX_NAME_BYTES), "k\n".repeat(2 * MAX_SETTINGS));
        let settings =
            parse(format!("[branch \"b\"]\n{many}[a \"{long}\"]\n{many}[core]\nhooksPath\n{many}").as_bytes());
        assert!(settings[0].is("core", "hookspath") && settings.len() == MAX_SETTINGS);
    }

    #[test]
    fn a_file_that_includes_itself_comes_to_an_end() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("c"), "[include]\npath = c\npath = ~/c").unwrap();
        assert_eq!(GitConfig::read([folder.path().join("c")], folder.path()).files.len(), MAX_FILES);
    }
}
