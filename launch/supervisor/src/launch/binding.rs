//! Giving a server stand-ins for the secrets that are bound to their hosts. Nothing here does I/O.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use memchr::memmem;
use sealcask_manifests::secret_host::{self, MIN_HIDDEN};
use sealcask_manifests::{Ceiling, Error, Manifest, NetRule, Result, SecretHost, Sha256};
use sealcask_options::LaunchOptions;

use super::Secret;
use super::environment::{Environment, SECRETS};
use crate::BoundSecret;

const WITHHELD: &str = "withheld-by-sealcask";

#[derive(Clone, Default)]
pub(crate) struct Bindings {
    pub(crate) bound: Vec<BoundSecret>,
    /// The secrets that the bundle binds and that can have no stand-in, each with what to tell the user.
    pub(crate) withheld: Vec<(String, String)>,
}

impl Bindings {
    /// Takes the bound secrets out of `given`. With the same `seed` the stand-ins are the same, for servers that keep them.
    pub(super) fn apply(
        given: &mut Environment,
        manifest: &Manifest,
        launch: &LaunchOptions,
        seed: &[u8],
    ) -> Result<Self> {
        check_names(manifest, launch)?;
        let mut all = Self::default();
        for (name, hosts) in secret_host::in_force(&manifest.permissions.secret_hosts, &launch.secret_host) {
            let is_stated = launch.secret_host.iter().any(|stated| stated.name == name);
            let name = name.as_str();
            for secret in given.secrets.clone().into_iter().filter(|secret| secret.name == name) {
                let Some(stand_in) = all.bind(&secret, &hosts, seed) else {
                    let (problem, remedy) = unfit(name);
                    if is_stated {
                        return Err(Error::usage(problem).help(remedy));
                    }
                    all.withheld.push((name.to_owned(), format!("{problem}, so the server does not get it; {remedy}")));
                    given.overwrite(name, &secret.value, WITHHELD);
                    continue;
                };
                given.overwrite(name, &secret.value, &stand_in);
                // Left as it is in a result, it would pass for the real one.
                given.secrets.push(Secret { name: name.to_owned(), value: stand_in.into_bytes() });
            }
        }
        all.bound.sort_by_key(|secret| std::cmp::Reverse(secret.real.len()));
        all.bound.iter().for_each(|secret| given.replace_everywhere(secret));
        Ok(all)
    }

    pub(super) fn check_rest(&self, secrets: &[Secret], ceiling: &Ceiling) -> Result<()> {
        let is_kept_out = |secret: &&Secret| {
            self.names().any(|name| name == secret.name)
                || self.bound.iter().any(|bound| memmem::find(&secret.value, bound.real.as_bytes()).is_some())
        };
        secrets.iter().filter(|it| !is_kept_out(it)).try_for_each(|secret| ceiling.check_unbound(&secret.name))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.bound.iter().map(|secret| secret.name.as_str()).chain(self.withheld.iter().map(|(name, _)| name.as_str()))
    }

    /// As `--secret-host` takes them.
    pub(super) fn listed(&self) -> BTreeSet<String> {
        self.bound.iter().flat_map(|it| it.hosts.iter().map(|host| format!("{}={host}", it.name))).collect()
    }

    /// Gives the whole value as the server is to have it.
    fn bind(&mut self, Secret { name, value }: &Secret, hosts: &BTreeSet<NetRule>, seed: &[u8]) -> Option<String> {
        let mut value = str::from_utf8(value).ok()?.to_owned();
        for span in secret_host::hidden_parts(&value)? {
            let nth = self.bound.iter().filter(|other| other.name == *name).count();
            let real = value[span.clone()].to_owned();
            let twin = self.bound.iter().find(|other| other.real == real).map(|other| other.stand_in.clone());
            let stand_in = twin.unwrap_or_else(|| shaped_like(&real, &format!("{seed:?} {name} {nth}")));
            value.replace_range(span, &stand_in);
            self.bound.push(BoundSecret { name: name.clone(), real, stand_in, hosts: hosts.clone() });
        }
        Some(value)
    }
}

impl Environment {
    /// Whatever the encoding of its file.
    fn overwrite(&mut self, name: &str, real: &[u8], instead: &str) {
        if let Some(value) = self.variables.get_mut(OsStr::new(name)).filter(|it| it.as_bytes().trim_ascii() == real) {
            *value = instead.into();
        }
        if let Some(content) = self.files.get_mut(&Path::new(SECRETS).join(name)) {
            *content = instead.into();
        }
    }

    /// A client may expand the same variable in an argument, or in another variable.
    fn replace_everywhere(&mut self, secret: &BoundSecret) {
        let replaced = |mut bytes: Vec<u8>| {
            for start in Vec::from_iter(memmem::find_iter(&bytes, &secret.real)) {
                bytes[start..][..secret.real.len()].copy_from_slice(secret.stand_in.as_bytes());
            }
            bytes
        };
        for text in self.variables.values_mut().chain(&mut self.args) {
            *text = OsStringExt::from_vec(replaced(std::mem::take(text).into_vec()));
        }
        self.files.values_mut().for_each(|content| *content = replaced(std::mem::take(content)));
    }
}

/// A slip in a name would leave the secret that was meant unbound.
fn check_names(manifest: &Manifest, launch: &LaunchOptions) -> Result<()> {
    for SecretHost { name, host } in &launch.secret_host {
        let mut secrets = launch.secret.iter().chain(&launch.secret_env).map(|it| &it.name);
        if !manifest.permissions.secrets.contains(name) && !secrets.any(|secret| secret == name) {
            return Err(Error::usage(format!("`--secret-host` names {name}, which is no secret of this launch"))
                .help(format!("correct the name, or add `--secret-env {name}`")));
        }
        if host.is_none() && launch.secret_host.iter().any(|other| other.name == *name && other.host.is_some()) {
            return Err(Error::usage(format!("`--secret-host` gives {name} both a host and `none`")).help("remove one"));
        }
    }
    Ok(())
}

fn unfit(name: &str) -> (String, String) {
    (
        format!(
            "{name} cannot be bound to a host: that takes one line of ASCII, with {MIN_HIDDEN} or more secret letters and digits"
        ),
        format!("to hand the server the real value, pass `--secret-host {name}=none`"),
    )
}

/// It takes from `real` only the punctuation, and which kinds of character occur.
fn shaped_like(real: &str, seed: &str) -> String {
    let is_hex = real.bytes().filter(u8::is_ascii_alphanumeric).all(|byte| byte.is_ascii_hexdigit());
    let kinds = [b'0'..=b'9', b'a'..=if is_hex { b'f' } else { b'z' }, b'A'..=if is_hex { b'F' } else { b'Z' }];
    let alphabet = Vec::from_iter(kinds.into_iter().filter(|kind| real.bytes().any(|it| kind.contains(&it))).flatten());
    let pick = |at: usize| {
        let random = u16::from_str_radix(&Sha256::of(format!("{seed} {at}").as_bytes()).hex()[..4], 16);
        char::from(alphabet[usize::from(random.unwrap_or_default()) % alphabet.len()])
    };
    real.char_indices().map(|(at, it)| if it.is_ascii_alphanumeric() { pick(at) } else { it }).collect()
}
