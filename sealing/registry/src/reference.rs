//! The address of a bundle in a registry.

use std::fmt;
use std::str::FromStr;

use sealcask_manifests::{Error, Result, Sha256};
use url::Url;

const SCHEME: &str = "oci://";
const PLAIN_SCHEME: &str = "oci+http://";

/// `oci://HOST[:PORT]/REPOSITORY[:TAG][@sha256:DIGEST]`. There is no default host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Written `oci+http://`: the user accepts unencrypted HTTP for this registry, even beyond loopback.
    pub(crate) plain_http: bool,
    pub(crate) host: String,
    pub(crate) repository: String,
    pub(crate) tag: Option<String>,
    pub(crate) digest: Option<Sha256>,
}

impl Reference {
    /// The same repository, at `digest`.
    #[must_use]
    pub fn pinned(&self, digest: Sha256) -> Self {
        Self { tag: None, digest: Some(digest), ..self.clone() }
    }

    /// The tag that is meant, unless a digest alone is given.
    pub(crate) fn tag(&self) -> Option<&str> {
        self.tag.as_deref().or(self.digest.is_none().then_some("latest"))
    }

    pub(crate) fn is_docker_hub(&self) -> bool {
        matches!(self.host.as_str(), "docker.io" | "index.docker.io" | "registry-1.docker.io")
    }

    pub(crate) fn api_host(&self) -> &str {
        if self.is_docker_hub() { "registry-1.docker.io" } else { &self.host }
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |cause: &str| {
            Error::usage("this is not a registry reference")
                .with("cause", cause)
                .help("write `oci://HOST/REPOSITORY:TAG` or `oci://HOST/REPOSITORY@sha256:DIGEST`")
        };
        let plain_http = text.starts_with(PLAIN_SCHEME);
        let rest = text.strip_prefix(SCHEME).or(text.strip_prefix(PLAIN_SCHEME));
        let rest = rest.ok_or_else(|| refuse("it does not start with `oci://`"))?;
        let (rest, digest) = match rest.rsplit_once('@') {
            None => (rest, None),
            // What stands before such an `@` may be a password, so none of it is shown.
            Some((before, after)) if before.contains('@') || after.contains('/') || !before.contains('/') => {
                return Err(refuse("it has a user name or password; log in with docker or podman instead"));
            }
            Some((rest, digest)) => (rest, Some(digest.parse().map_err(|_| refuse("its digest is not a SHA-256"))?)),
        };
        let (host, path) = rest.split_once('/').ok_or_else(|| refuse("it needs both a host and a repository"))?;
        let (repository, tag) = path.split_once(':').map_or((path, None), |(name, tag)| (name, Some(tag)));
        if !is_host(host) {
            return Err(refuse(&format!("`{host}` is not a host")));
        }
        if repository.len() > 255 || !repository.split('/').all(is_path_component) {
            return Err(refuse(&format!("`{repository}` is not lower-case letters and digits joined by `/._-`")));
        }
        if let Some(tag) = tag.filter(|tag| !is_tag(tag)) {
            return Err(refuse(&format!("`{tag}` is not a tag: up to 128 letters, digits and `._-`")));
        }
        Ok(Self {
            plain_http,
            host: host.to_ascii_lowercase(),
            repository: repository.to_owned(),
            tag: tag.map(Into::into),
            digest,
        })
    }
}

fn is_host(host: &str) -> bool {
    host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte))
        && Url::parse(&format!("https://{host}")).is_ok()
}

fn is_path_component(component: &str) -> bool {
    let is_word = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    component.starts_with(is_word) && component.ends_with(is_word) && component.split(is_word).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}/{}", if self.plain_http { PLAIN_SCHEME } else { SCHEME }, self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(out, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(out, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_reads_back_as_written() {
        let pinned = format!("oci://[::1]:5000/a/b--c__d.e:V1.0_x@{}", Sha256::of(b""));
        for text in ["oci://registry.test/a", "oci+http://localhost:5000/team/a:1", &pinned] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn nothing_in_a_reference_can_steer_a_request() {
        for rest in ["a", "h/", "/a", "h/A", "h/a/../b", "h/a?x", "h/a:", "h/a:../x", "h#/a", "h:x/a", "h/a@sha256:1"] {
            assert!(format!("oci://{rest}").parse::<Reference>().is_err(), "{rest}");
        }
    }

    #[test]
    fn a_password_in_a_reference_is_not_repeated() {
        for rest in
            ["me:hunter2@h/a", "me:hunter2/x@h/a", "me:hunter2@h", &format!("me:hunter2@h/a@{}", Sha256::of(b""))]
        {
            let refusal = format!("oci://{rest}").parse::<Reference>().unwrap_err().to_string();
            assert!(refusal.contains("log in") && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
