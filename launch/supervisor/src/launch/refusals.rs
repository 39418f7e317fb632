//! What a user is told of a path that the jail refused.

use std::path::Path;

use sealcask_access::{Place, Right};
use sealcask_manifests::programs::{Provider, provider_of};
use sealcask_protection::{Reason, Refusal};

const NO_DESKTOP: &str = "the server tried to open something on the desktop, which is out of its reach";

/// Why it was refused, and what would allow it.
pub(crate) fn explain_refusal(Refusal { path, reason, is_change }: &Refusal, server: &str) -> (String, Option<Right>) {
    let why = match reason {
        Reason::HoldsSecrets => "is hidden from the server, since it may hold secrets",
        Reason::RunsCode => "is read-only to the server, since your own tools run what it holds",
        Reason::GrantedToRead => "is granted only for reading",
        Reason::StatesLaunch => "is read-only to the server, since it holds the server's grants",
        Reason::SoughtInHome => "is not in the server's own home",
        Reason::ListOutOfReach => "says how git is to stage this repository's files, and is not granted",
        Reason::HoldsGrant => "cannot be moved or replaced by the server, since a path in it is granted by itself",
        Reason::BesideGrant => "is not granted, but for one file, and the server writes another there",
        Reason::NotOfBundle => "cannot be started by the server, which runs only the programs in its bundle",
        Reason::SocketInGrant => "is a socket, which only a grant of its own path lets the server connect to",
        Reason::Opening => return (NO_DESKTOP.to_owned(), None),
        Reason::NoSuchProgram => return (explain_missing_program(path, server), None),
        Reason::HookLeftOut => "cannot run in the jail, so git went on without that hook",
        Reason::HookCannotRun => {
            "cannot run in the jail, so git was stopped at that hook; run that git command yourself"
        }
    };
    let can_be_granted =
        !matches!(reason, Reason::HoldsGrant | Reason::NotOfBundle | Reason::HookLeftOut | Reason::HookCannotRun);
    let place = can_be_granted.then(|| Place::of(Path::new(path)).ok()).flatten();
    (format!("{path} {why}"), place.map(|it| Right::to_path(it, *is_change && *reason != Reason::ListOutOfReach)))
}

pub(crate) fn explain_missing_program(path: &str, server: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    let (what, flag) = match provider_of(name) {
        _ if ["xdg-open", "open"].contains(&name) => return NO_DESKTOP.to_owned(),
        Provider::Nobody => return format!("the server tried to start `{name}`, which no bundle holds"),
        Provider::Shell if name.ends_with("sh") => ("a shell".to_owned(), "--shell".to_owned()),
        Provider::Shell => (format!("`{name}`"), "--shell".to_owned()),
        Provider::Browser => ("a browser".to_owned(), "--browser chromium".to_owned()),
        Provider::Package(package) => (format!("`{name}`"), format!("--program {package}")),
    };
    format!(
        "the server tried to start {what}, which its bundle lacks; the user can add it with `sealcask update {server} {flag}`"
    )
}
