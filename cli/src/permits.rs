//! Saying what a spec or a bundle permits.

use sealcask_manifests::text::one_line;
use sealcask_manifests::{About, Manifest, Permissions, Spec, catalog, secret_host};

use crate::output;

/// With what the catalog has to say of its server.
pub(crate) fn show_spec(spec: &Spec) {
    let entry = catalog::find(&spec.source);
    let origin = if entry.is_some() { ", from the catalog," } else { "" };
    let more = [
        shell(spec.shell),
        ("browser", joined(spec.browser)),
        ("programs", joined(&spec.programs)),
        ("build_scripts", joined(&spec.build_scripts)),
    ];
    output::note(format_args!("The spec of `{}`{origin} permits{}", spec.name, listed(&spec.permissions, &more)));
    show_about(&spec.about());
    entry.and_then(|entry| entry.note).into_iter().for_each(output::note);
}

pub(crate) fn show_bundle(manifest: &Manifest) {
    output::note(format_args!(
        "Bundle `{}` permits{}",
        manifest.name,
        listed(&manifest.permissions, &[shell(manifest.has_shell())])
    ));
    show_about(&manifest.about());
}

fn show_about(about: &About) {
    about.description.iter().for_each(|text| output::note(format_args!("It says of itself: {}", one_line(text))));
    about.needs.iter().for_each(|need| output::note(format_args!("It asks for {}", one_line(&need.to_string()))));
}

fn shell(has_one: bool) -> (&'static str, String) {
    ("shell", joined(has_one.then_some("yes")))
}

fn listed(
    Permissions { network, env, secrets, writable, secret_hosts }: &Permissions,
    more: &[(&str, String)],
) -> String {
    let rows = [
        ("network", joined(network)),
        ("secrets", joined(secrets)),
        ("secret hosts", joined(secret_host::listed(secret_hosts))),
        ("env", joined(env)),
        ("writable", joined(writable)),
    ];
    let rows = rows.iter().chain(more).filter(|(_, list)| !list.is_empty());
    let rows: String = rows.map(|(key, list)| format!("\n  {:15}{}", format!("{key}:"), one_line(list))).collect();
    if rows.is_empty() { " no network and no variable of yours".to_owned() } else { format!(":{rows}") }
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
