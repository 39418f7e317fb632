//! Binding a new entry's secrets to their hosts, where those are known and a secret can work so.

use std::collections::BTreeSet;

use sealcask_clients::RunWords;
use sealcask_manifests::secret_host::{self, KnownHost};
use sealcask_manifests::{NetRule, SecretHosts};
use sealcask_options::Flag;

/// `named` are the hosts in the entry's settings, `signed` is what its spec binds, and `value_of` gives a variable.
pub(super) fn bind(
    words: &mut RunWords,
    named: &[KnownHost],
    signed: &SecretHosts,
    value_of: impl Fn(&str) -> Option<String>,
) {
    let granted = |wanted: Flag| words.grants().filter(move |(flag, _)| *flag == wanted).map(|(_, value)| value);
    let mut known = Vec::new();
    for rule in granted(Flag::NET).flat_map(str::parse::<NetRule>) {
        let labelled = Vec::from_iter(named.iter().filter(|host| host.rule == rule).cloned());
        known.extend(if labelled.is_empty() { vec![KnownHost::unlabelled(rule)] } else { labelled });
    }
    let all_web = Vec::from_iter(known.iter().map(|host| KnownHost { is_web: true, ..host.clone() }));
    let name_in = |grant: &str| grant.split('=').next().unwrap_or_default().to_owned();
    let secrets = BTreeSet::from_iter(granted(Flag::SECRET_ENV).chain(granted(Flag::SECRET)).map(name_in));
    for name in &secrets - &BTreeSet::from_iter(granted(Flag::SECRET_HOST).map(name_in)) {
        let fits =
            value_of(&name).is_none_or(|value| value.is_empty() || secret_host::hidden_parts(value.trim()).is_some());
        let own = secret_host::likely(&name, &known);
        let hosts = match name.parse().ok().and_then(|name| signed.get(&name)) {
            Some(_) if !fits || own != secret_host::likely(&name, &all_web) => vec!["none".to_owned()],
            // A token for the user's own instance is none for the public one, or for another tenant.
            Some(_) if named.iter().any(|host| own.contains(&host.rule)) => {
                own.iter().map(NetRule::to_string).collect()
            }
            Some(signed) if own.iter().all(|host| signed.iter().any(|wide| wide.covers(host))) => Vec::new(),
            Some(signed) => signed.union(&own).map(NetRule::to_string).collect(),
            None => own.iter().filter(|_| fits).map(NetRule::to_string).collect(),
        };
        hosts.iter().for_each(|host| words.grant(Flag::SECRET_HOST, &format!("{name}={host}")));
    }
}
