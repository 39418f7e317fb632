//! Where this machine gets Debian's packages.

use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, Result};
use sealcask_places::list_folder;
use url::Url;

use crate::host_settings::{read_text, variable};

const VARIABLE: &str = "SEALCASK_DEBIAN_MIRROR";
#[rustfmt::skip]
const SUITES: [&str; 9] = ["bullseye", "bookworm", "trixie", "forky", "sid", "oldstable", "stable", "testing", "unstable"];

/// Each ends with a slash. Neither is trusted.
#[derive(Clone)]
pub(super) struct Mirrors {
    pub(super) main: Url,
    pub(super) security: Url,
}

/// One entry of apt's sources.
#[derive(Debug, PartialEq, Eq)]
struct Listed {
    address: String,
    is_security: bool,
}

impl Mirrors {
    pub(super) fn of_this_machine() -> Result<Self> {
        let (main, security) = match variable(VARIABLE) {
            Some(text) => {
                let mut addresses = text.split_whitespace().map(str::to_owned);
                (addresses.next(), addresses.next())
            }
            None => {
                let listed = in_apts_settings()?;
                let first =
                    |is_security| listed.iter().find(|it| it.is_security == is_security).map(|it| it.address.clone());
                (first(false), first(true))
            }
        };
        let parse = |address: &str| {
            let url = Url::parse(&format!("{}/", address.trim_end_matches('/'))).ok();
            url.filter(|url| matches!(url.scheme(), "http" | "https"))
        };
        let mirrors = main.and_then(|main| {
            let security = security.unwrap_or_else(|| format!("{}-security", main.trim_end_matches('/')));
            Some(Self { main: parse(&main)?, security: parse(&security)? })
        });
        mirrors.ok_or_else(|| {
            Error::other("the browser comes from Debian, and this machine's apt settings name no mirror of it")
                .help(format!("set {VARIABLE} to the address of any mirror, as in `https://HOST/debian`"))
        })
    }

    /// `file` is from a lock or an index, and can only be in the pool.
    pub(super) fn address_of(&self, file: &str) -> Result<Url> {
        let is_plain = file.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+~".contains(&byte));
        let mirror = if file.starts_with("pool/updates/") { &self.security } else { &self.main };
        let url = mirror.join(file).ok().filter(|_| is_plain && file.starts_with("pool/") && !file.contains(".."));
        url.ok_or_else(|| {
            Error::malformed(format!("`{file}` is not a file of Debian's pool")).help("run `sealcask lock --update`")
        })
    }
}

fn in_apts_settings() -> Result<Vec<Listed>> {
    let mut files = list_folder(Path::new("/etc/apt/sources.list.d"))?;
    files.sort();
    let mut listed = Vec::new();
    for file in [PathBuf::from("/etc/apt/sources.list")].iter().chain(&files) {
        // Another vendor's file may be private.
        let text = read_text(file).unwrap_or_default();
        match file.extension().and_then(|ending| ending.to_str()) {
            Some("list") => listed.extend(text.lines().filter_map(in_line)),
            Some("sources") => listed.extend(text.split("\n\n").filter_map(in_paragraph)),
            _ => {}
        }
    }
    for Listed { address, .. } in &mut listed {
        if let Some(list) = address.strip_prefix("mirror+file:") {
            let text = read_text(Path::new(list))?;
            *address = text.split_whitespace().find(|word| word.starts_with("http")).unwrap_or_default().to_owned();
        }
    }
    Ok(listed)
}

fn in_line(line: &str) -> Option<Listed> {
    let rest = line.trim().strip_prefix("deb ")?.trim_start();
    let (options, rest) = rest.strip_prefix('[').map_or(Some(("", rest)), |rest| rest.split_once(']'))?;
    let (address, rest) = rest.trim().split_once(char::is_whitespace)?;
    let (suite, components) = rest.trim().split_once(char::is_whitespace)?;
    of_debian(address, suite, components, options.split_once("signed-by=").map(|(_, keys)| keys))
}

fn in_paragraph(text: &str) -> Option<Listed> {
    let field = |key| super::index::field(text, key);
    field("Enabled").is_none_or(|it| it == "yes").then_some(())?;
    of_debian(field("URIs")?.split_whitespace().next()?, field("Suites")?, field("Components")?, field("Signed-By"))
}

/// Other vendors use Debian's names for their suites, but keys of their own.
fn of_debian(address: &str, suites: &str, components: &str, keys: Option<&str>) -> Option<Listed> {
    let suite = suites.split_whitespace().find(|suite| SUITES.contains(&suite.trim_end_matches("-security")))?;
    let is_debians = components.split_whitespace().any(|it| it == "main")
        && keys.map_or(address.contains("debian"), |keys| keys.contains("debian-archive"));
    is_debians.then(|| Listed { address: address.to_owned(), is_security: suite.ends_with("-security") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_debians_own_archive_is_taken_from_apts_settings() {
        let listed = |address: &str, is_security| Some(Listed { address: address.into(), is_security });
        assert_eq!(in_line("deb  http://a.test/debian\ttrixie main"), listed("http://a.test/debian", false));
        assert_eq!(
            in_line("deb [arch=amd64] http://a.test/debian-s stable-security main"),
            listed("http://a.test/debian-s", true)
        );
        let paragraph = "Types: deb\n# old\nURIs: http://a.test/m\nSuites: bookworm bookworm-updates\nComponents: main\n\
                         Signed-By: /k/debian-archive-keyring.gpg";
        assert_eq!(in_paragraph(paragraph), listed("http://a.test/m", false));
        assert_eq!(in_paragraph(&format!("{paragraph}\nEnabled: no")), None);
        for line in [
            "# deb http://a.test/debian bookworm main",
            "deb [signed-by=/k/vendor.gpg] http://a.test/debian bookworm main",
            "deb http://a.test/ubuntu noble main",
            "deb http://a.test/debian bookworm-backports main",
        ] {
            assert_eq!(in_line(line), None, "{line}");
        }
    }
}
