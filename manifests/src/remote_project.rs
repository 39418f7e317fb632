//! The address of a `git:` or `archive:` source, as npm and pip let people write it.

use crate::{Error, Result};

const FORGES: [(&str, &str); 3] =
    [("github:", "github.com"), ("gitlab:", "gitlab.com"), ("bitbucket:", "bitbucket.org")];
const MAX_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteProject {
    pub address: String,
    /// A branch, a tag or a commit.
    pub reference: Option<String>,
    /// The project's folder, which is empty if it is the whole.
    pub subdirectory: String,
}

impl RemoteProject {
    pub(crate) fn is_repository(text: &str) -> bool {
        ["git+", "git://"].into_iter().chain(FORGES.map(|(prefix, _)| prefix)).any(|prefix| text.starts_with(prefix))
    }

    /// Reads `ADDRESS#REF`, `ADDRESS@REF` and `github:OWNER/NAME#REF`, each with `subdirectory=FOLDER` after the `#`.
    pub fn repository(text: &str) -> Result<Self> {
        let text = text.strip_prefix("git+").unwrap_or(text);
        let short =
            FORGES.iter().find_map(|(prefix, host)| Some(format!("https://{host}/{}", text.strip_prefix(prefix)?)));
        let mut project = Self::parse(short.as_deref().unwrap_or(text))?;
        if let Some((address, reference)) = project.address.clone().split_once('@') {
            (project.address, project.reference) = (address.to_owned(), Some(reference.to_owned()));
        }
        let is_reference = |text: &str| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./+@".contains(&byte))
        };
        match project.reference.as_deref().is_none_or(is_reference) {
            true => Ok(project),
            false => Err(Error::malformed("the source does not name one branch, tag or commit")
                .help("write it after a `#`, as in `#v1.2.3`; a range of versions is not read")),
        }
    }

    pub fn archive(text: &str) -> Result<Self> {
        let project = Self::parse(text)?;
        match project.reference {
            None => Ok(project),
            Some(_) => Err(Error::malformed("an archive's address has only `subdirectory=FOLDER` after its `#`")
                .help("take the rest out; the lock pins the hash")),
        }
    }

    /// No message quotes the text, which may hold a password.
    fn parse(text: &str) -> Result<Self> {
        let (address, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        if text.len() > MAX_BYTES || text.contains(|it: char| it.is_whitespace() || it.is_control()) {
            return Err(Error::malformed(format!("the source's address holds a space, or is past {MAX_BYTES} bytes"))
                .help("write a space as %20"));
        }
        if !["https", "http", "git"].contains(&scheme) {
            return Err(Error::malformed("the source's address must be an HTTPS one").help(
                "write `https://…`, with any login in ~/.netrc; or check the project out, and use `path:FOLDER`",
            ));
        }
        if rest.split('/').next().is_some_and(|authority| authority.contains('@')) {
            return Err(Error::malformed("the source's address holds a login, which would be kept in the clear")
                .help("move it to ~/.netrc"));
        }
        let mut project = Self { address: address.to_owned(), reference: None, subdirectory: String::new() };
        for part in fragment.split('&').flat_map(|part| part.split("::")).filter(|part| !part.is_empty()) {
            match part.strip_prefix("subdirectory=").or_else(|| part.strip_prefix("path:")) {
                Some(folder) => folder.trim_matches('/').clone_into(&mut project.subdirectory),
                None if part.starts_with("egg=") => {}
                None => project.reference = Some(part.to_owned()),
            }
        }
        if project.subdirectory.split('/').any(|name| name == "..") {
            return Err(Error::malformed("the source's `subdirectory` leads out of it").help("take out the `..`"));
        }
        Ok(project)
    }

    /// The last name in its address, less `.git` or an archive's ending.
    pub fn name(&self) -> &str {
        let path = self.address.split('?').next().unwrap_or_default().trim_end_matches('/');
        let file = path.rsplit('/').next().unwrap_or_default();
        [".git", ".tar.gz", ".tgz", ".tar", ".zip"].iter().find_map(|ending| file.strip_suffix(ending)).unwrap_or(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_grammars_name_the_same_project() {
        for text in [
            "git+https://github.com/a/b@release/1#subdirectory=src/x&egg=b",
            "github:a/b#release/1::path:/src/x",
            "https://github.com/a/b#release/1&subdirectory=src/x/",
        ] {
            let project = RemoteProject::repository(text).unwrap();
            assert_eq!(project.address, "https://github.com/a/b");
            assert_eq!((project.reference.as_deref(), &*project.subdirectory), (Some("release/1"), "src/x"));
        }
    }

    #[test]
    fn what_could_be_an_option_a_program_or_a_secret_is_refused() {
        for text in [
            "https://a.test/b#--upload-pack=x",
            "https://a.test/b#semver:^1",
            "https://a.test/b#subdirectory=../x",
            "https://me:hunter2@a.test/b",
            "ext::sh%20-c%20x",
            "git+ssh://git@a.test/b",
            "https://a.test/b\n[core]",
        ] {
            assert!(!RemoteProject::repository(text).unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }
}
