//! What a bundle asks of a host. Asking for more is a change of its own kind; asking for less is not.

use std::collections::BTreeSet;
use std::fmt::Display;

use sealcask_manifests::{Definitions, Limits, Permissions, Pinned, SecretHost, secret_host};

use crate::ChangeKind;
use crate::change::{Action, Change};

pub(super) fn compare(old: &Permissions, new: &Permissions) -> Vec<Change> {
    [
        compare_sets("network", &old.network, &new.network, |rule| old.network.iter().any(|had| had.covers(rule))),
        compare_sets("host variable", &old.env, &new.env, |_| false),
        // The server saw its value before, and now it is redacted as well.
        compare_sets("secret", &old.secrets, &new.secrets, |name| old.env.contains(name)),
        compare_sets("writable path", &old.writable, &new.writable, |_| false),
        compare_secret_hosts(old, new),
    ]
    .concat()
}

/// To bind a secret is to ask for less, and to stop binding one is to ask for more.
fn compare_secret_hosts(old: &Permissions, new: &Permissions) -> Vec<Change> {
    let missing_in = |other: &Permissions, it: &SecretHost| {
        other.secret_hosts.get(&it.name).zip(it.host.as_ref()).is_none_or(|(hosts, host)| !hosts.contains(host))
    };
    let change = |is_wider, action, it: SecretHost| Change::new(kind(is_wider), action, "secret host").named(it);
    let added = secret_host::listed(&new.secret_hosts).filter(|it| missing_in(old, it));
    let removed = secret_host::listed(&old.secret_hosts).filter(|it| missing_in(new, it));
    let is_freed = |it: &SecretHost| new.secrets.contains(&it.name) && !new.secret_hosts.contains_key(&it.name);
    let added = added.map(|it| change(old.secret_hosts.contains_key(&it.name), Action::Added, it));
    added.chain(removed.map(|it| change(is_freed(&it), Action::Removed, it))).collect()
}

pub(super) fn compare_shell(old: bool, new: bool) -> Option<Change> {
    (old != new).then(|| Change::new(kind(new), Action::between(old.then_some(()), new.then_some(())), "shell"))
}

/// An MCP App reaches these from the client.
pub(super) fn compare_apps(old: &Definitions, new: &Definitions) -> Vec<Change> {
    let [old, new] = [old, new].map(|definitions| definitions.app_domains.iter().map(Pinned::name).collect());
    compare_sets("app domain", &old, &new, |_| false)
}

fn compare_sets<T: Ord + Display>(
    what: &'static str,
    old: &BTreeSet<T>,
    new: &BTreeSet<T>,
    was_allowed: impl Fn(&T) -> bool,
) -> Vec<Change> {
    let added = new.difference(old).map(|item| Change::new(kind(!was_allowed(item)), Action::Added, what).named(item));
    let removed = old.difference(new).map(|item| Change::new(ChangeKind::Other, Action::Removed, what).named(item));
    added.chain(removed).collect()
}

pub(super) fn compare_limits(old: &Limits, new: &Limits) -> impl Iterator<Item = Change> {
    let Limits { memory, processes, open_files, tmp, home, call_timeout } = *old;
    [
        compare_limit("memory", memory, new.memory),
        compare_limit("processes", processes, new.processes),
        compare_limit("open_files", open_files, new.open_files),
        compare_limit("tmp", tmp, new.tmp),
        compare_limit("home", home, new.home),
        compare_limit("call_timeout", call_timeout, new.call_timeout),
    ]
    .into_iter()
    .flatten()
}

fn compare_limit<T: Ord + Display>(name: &str, old: T, new: T) -> Option<Change> {
    (old != new).then(|| Change::of_value(kind(new > old), "limit", Some(old), Some(new)).named(name))
}

fn kind(is_wider: bool) -> ChangeKind {
    if is_wider { ChangeKind::Permissions } else { ChangeKind::Other }
}
