//! `sealcask trust list`

use std::path::PathBuf;

use clap::Args;
use sealcask_host::{Host, read_policy_file};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{PublicKey, Result, TrustRule, Trustee};
use sealcask_verifier::{Policies, PolicyFile};
use serde_json::{Map, Value, json};

use crate::output;

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Show this policy in place of the system's and the user's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl ListArgs {
    pub(super) fn run(self) -> Result<()> {
        let policies = self.policy.as_deref().map_or_else(|| Host::of_this_user()?.policies(), read_policy_file)?;
        let ranges = policies.files().flat_map(|file| &file.policy.revoked.packages);
        ranges.filter_map(|range| range.check().err()).for_each(|slip| output::warning(slip.summary()));
        for PolicyFile { path, policy, .. } in policies.files() {
            let checked = policy.trust.iter().chain(&policy.fleet).try_for_each(TrustRule::check_threshold);
            checked.map_err(|error| path.iter().fold(error, |error, path| error.in_file(path)))?;
        }
        output::data(&as_json(&policies))?;
        if policies.files().next().is_none() {
            output::note(
                "there is no policy, so nothing is trusted; `sealcask trust add KEY.pub --for NAME` starts one",
            );
            return Ok(());
        }
        let mut lines: Vec<String> = policies.files().flat_map(file_lines).collect();
        if !policies.own_seals.is_empty() {
            lines.push("sealed by you, and trusted for that digest alone".to_owned());
            lines.extend(policies.own_seals.keys().map(|digest| format!("  {digest}")));
        }
        output::report(
            lines.iter().map(|line| one_line(&policies.labelled(line)).into_owned()).collect::<Vec<_>>().join("\n"),
        )
    }
}

fn file_lines(PolicyFile { path, policy, .. }: &PolicyFile) -> Vec<String> {
    let mut lines: Vec<String> = path.iter().map(|path| path.display().to_string()).collect();
    lines.extend(policy.allow_local_keys.map(|allowed| format!("  allow_local_keys = {allowed}")));
    lines.extend(policy.trust.iter().flat_map(|rule| rule_lines(&rule.names.join(", "), rule)));
    lines.extend(policy.fleet.iter().flat_map(|rule| rule_lines("fleet files", rule)));
    lines.extend(policy.revoked.all().map(|revocation| format!("  revoked {revocation}")));
    lines.extend(policy.ceiling.bounds().iter().map(|(key, bound)| format!("  ceiling {key} = {bound}")));
    for (name, ceiling) in &policy.servers {
        lines.extend(ceiling.bounds().iter().map(|(key, bound)| format!("  ceiling for {name}: {key} = {bound}")));
    }
    lines.extend(policy.remote_servers.iter().map(|allowed| format!("  remote_servers = {}", json!(allowed))));
    lines.extend((policy.audit != Default::default()).then(|| format!("  audit = {}", json!(policy.audit))));
    lines
}

fn rule_lines(purpose: &str, rule: &TrustRule) -> Vec<String> {
    let max_age = rule.max_age.map(|age| format!(", max age {age}")).unwrap_or_default();
    let heading = format!("  for {purpose} (threshold {}{max_age})", rule.threshold);
    std::iter::once(heading).chain(Trustee::all_in(rule).iter().map(|it| format!("    {it}"))).collect()
}

fn as_json(policies: &Policies) -> Value {
    let key = |key: &PublicKey| json!({"id": key.id(), "algorithm": key.algorithm(), "pem": key, "label": policies.label(&key.id())});
    let rule = |rule: &TrustRule| {
        json!({"names": rule.names, "keys": rule.keys.iter().map(key).collect::<Vec<_>>(),
            "identities": rule.identities, "threshold": rule.threshold, "max_age": rule.max_age})
    };
    let file = |PolicyFile { path, policy, .. }: &PolicyFile| {
        json!({"path": path.as_ref().map(|path| path.to_string_lossy()), "allow_local_keys": policy.allow_local_keys,
            "trust": policy.trust.iter().map(rule).collect::<Vec<_>>(), "revoked": policy.revoked,
            "ceiling": Map::from_iter(policy.ceiling.bounds()), "fleet": policy.fleet.as_ref().map(rule),
            "servers": Map::from_iter(policy.servers.iter().map(|(name, it)| (name.clone(), Value::from_iter(it.bounds())))),
            "remote_servers": policy.remote_servers, "audit": policy.audit})
    };
    json!({
        "policies": policies.files().map(file).collect::<Vec<_>>(),
        "own_seals": policies.own_seals.keys().collect::<Vec<_>>(),
    })
}
