//! `sealcask allow`

use std::path::PathBuf;

use clap::Args;
use sealcask_access::{Place, Right};
use sealcask_activity::Activity;
use sealcask_host::{BundleRef, Host};
use sealcask_manifests::{Error, Name, NetRule, Result};
use serde_json::json;

use crate::output;

#[derive(Args)]
#[command(after_help = "With no grant, it lists what is remembered and offers what was lately denied.")]
pub(crate) struct AllowArgs {
    /// An installed NAME, NAME@sha256:DIGEST, or a .cask file [default: every server]
    bundle: Option<BundleRef>,
    /// Let it read this file or folder
    #[arg(long, value_name = "PATH", requires = "bundle")]
    read: Vec<PathBuf>,
    /// Let it read and write this file or folder
    #[arg(long, value_name = "PATH", requires = "bundle")]
    write: Vec<PathBuf>,
    /// Let it connect to HOST:PORT, *.DOMAIN:PORT, localhost:PORT or `public`
    #[arg(long, value_name = "HOST:PORT", requires = "bundle")]
    net: Vec<NetRule>,
    /// Take these grants back, or with none, all of them
    #[arg(long, requires = "bundle")]
    withdraw: bool,
    /// List what is remembered, and offer nothing
    #[arg(long, conflicts_with_all = ["read", "write", "net", "withdraw"])]
    list: bool,
}

impl AllowArgs {
    pub(super) fn run(self) -> Result<()> {
        let (host, rights) = (Host::of_this_user()?, self.rights()?);
        let name = self.bundle.as_ref().map(|bundle| name_of(&host, bundle)).transpose()?;
        match (&self.bundle, name) {
            (_, Some(name)) if self.withdraw => withdraw(&host, &name, &rights),
            (Some(bundle), _) if !rights.is_empty() => {
                let name = add(&host, bundle, &rights)?;
                output::data(&json!({"name": name, "allowed": flags(&rights)}))
            }
            (_, name) => review(&host, name, !self.list),
        }
    }

    fn rights(&self) -> Result<Vec<Right>> {
        let paths = self.read.iter().map(|path| (path, false)).chain(self.write.iter().map(|path| (path, true)));
        let paths = paths.map(|(path, is_writable)| Place::of(path).map(|place| Right::to_path(place, is_writable)));
        paths.chain(self.net.iter().cloned().map(Right::Net).map(Ok)).collect()
    }
}

/// A grant can be withdrawn from a name that is no longer installed.
fn name_of(host: &Host, bundle: &BundleRef) -> Result<Name> {
    match bundle {
        BundleRef::Installed { name, .. } if !host.allowed(name)?.is_empty() => Ok(name.clone()),
        _ => Ok(host.open(bundle)?.image.manifest().name.clone()),
    }
}

fn flags(rights: &[Right]) -> Vec<String> {
    rights.iter().map(ToString::to_string).collect()
}

fn add(host: &Host, bundle: &BundleRef, rights: &[Right]) -> Result<Name> {
    let allowances = host.allowances(bundle)?;
    let name = allowances.name().clone();
    allowances.add(rights)?;
    for right in rights {
        output::report(sealcask_manifests::text::one_line(&format!("`{name}` may {}", right.in_words())))?;
    }
    match Activity::of(host.places(), &name).running()?.iter().find(|server| !server.asks) {
        Some(server) => {
            output::warning(format_args!("process {} runs it without `--ask`, and so without this", server.pid))
        }
        None => output::note("Each launch with `--ask` has this from its next call on."),
    }
    Ok(name)
}

fn withdraw(host: &Host, name: &Name, rights: &[Right]) -> Result<()> {
    let is_same = |one: &Right, other: &Right| match one.place().zip(other.place()) {
        Some((one, other)) => one.real == other.real || one.written == other.written,
        None => one == other,
    };
    let allowed = host.allowed(name)?;
    if let Some(unknown) = rights.iter().find(|right| !allowed.iter().any(|(_, known)| is_same(known, right))) {
        return Err(Error::other(format!("`{}` is not remembered for `{name}`", unknown.flag())).help(format!(
            "`sealcask allow {name} --list` shows what is; a flag in the server's entry is changed there"
        )));
    }
    let withdrawn =
        host.withdraw(name, |known| rights.is_empty() || rights.iter().any(|right| is_same(known, right)))?;
    output::report(format_args!("withdrew {} grant(s) from `{name}`", withdrawn.len()))?;
    output::data(&json!({"name": name, "withdrawn": flags(&withdrawn)}))
}

fn review(host: &Host, name: Option<Name>, has_offers: bool) -> Result<()> {
    let (mut rows, mut offers) = (Vec::new(), Vec::new());
    for name in name.clone().map_or_else(|| host.names_with_allowances(), |name| Ok(vec![name]))? {
        rows.extend(
            host.allowed(&name)?.into_iter().map(|(package, right)| [name.to_string(), package, right.to_string()]),
        );
    }
    for activity in Activity::all(host.places())? {
        if has_offers && name.as_ref().is_none_or(|name| *name == activity.name) {
            offers.extend(host.offers(&activity)?);
        }
    }
    let command = |offer: &sealcask_host::Offer| format!("sealcask allow {} {}", offer.bundle, offer.right.flag());
    output::data(&json!({
        "allowed": Vec::from_iter(rows.iter().map(|[name, package, grant]| json!({"name": name, "package": package, "grant": grant}))),
        "denied": Vec::from_iter(offers.iter().map(|it| json!({"name": it.name, "what": it.what, "command": command(it)}))),
    }))?;
    output::report(if rows.is_empty() {
        "no remembered grants".into()
    } else {
        output::table(["NAME", "PACKAGE", "GRANT"], rows)
    })?;
    let mut can_ask = !output::is_json();
    for offer in &offers {
        output::report(sealcask_manifests::text::one_line(&format!("lately denied: {}", command(offer))))?;
        let question = format!("Allow `{}` to {}?", offer.name, offer.right.in_words());
        match can_ask.then(|| output::answer(question)).transpose()?.flatten() {
            Some(true) => drop(add(host, &offer.bundle.parse()?, std::slice::from_ref(&offer.right))?),
            Some(false) => {}
            None => can_ask = false,
        }
    }
    Ok(())
}
