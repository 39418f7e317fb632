//! The one place where a policy meets authenticated signers, whatever kind of signature they made.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use sealcask_manifests::{Error, ErrorKind, KeyId, Name, Result, Signer, TrustRule};

use crate::authenticated::{Authenticated, clock_is_behind};

/// How far a signer's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(15 * 60);

/// The key with which this user sealed this very digest.
pub(crate) struct OwnSeal {
    pub key: KeyId,
    pub allowed: bool,
}

/// A bundle or a fleet file, as far as its signers go.
pub(crate) struct Candidate<'a> {
    /// `None` is a fleet file.
    pub name: Option<&'a Name>,
    /// For each signature, who made it or why that is not known.
    pub signatures: Vec<Result<Authenticated>>,
    pub own_seal: Option<OwnSeal>,
}

impl Candidate<'_> {
    fn title(&self) -> String {
        self.name.map_or_else(|| "the fleet file".to_owned(), |name| format!("bundle `{name}`"))
    }

    fn is_covered_by(&self, rule: &TrustRule) -> bool {
        self.name.is_none_or(|name| rule.covers(name))
    }
}

/// Gives the signers by whom `rules` admit the bundle.
pub(crate) fn admit(
    rules: &[TrustRule],
    is_revoked: impl Fn(&Signer) -> bool,
    candidate: &Candidate<'_>,
    now: Timestamp,
) -> Result<BTreeSet<Signer>> {
    let (revoked, valid): (Vec<_>, Vec<_>) =
        candidate.signatures.iter().flatten().partition(|signature| is_revoked(&signature.signer));
    let mut refusal = revoked.first().map(|signature| revoked_signer(candidate, &signature.signer));
    let mut admitted = BTreeSet::new();
    for rule in rules.iter().filter(|rule| candidate.is_covered_by(rule)) {
        match rule.check_threshold().and_then(|()| apply_rule(rule, &valid, now)) {
            Ok(signers) => admitted.extend(signers),
            Err(error) => drop(refusal.get_or_insert(error.context(format!("{} is refused", candidate.title())))),
        }
    }
    if let Some(OwnSeal { key, allowed }) = candidate.own_seal
        && valid.iter().any(|signature| signature.signer == Signer::Key(key))
    {
        if allowed {
            admitted.insert(Signer::Key(key));
        } else {
            refusal.get_or_insert_with(own_seal_refusal);
        }
    }
    if admitted.is_empty() { Err(refusal.unwrap_or_else(|| untrusted(rules, candidate))) } else { Ok(admitted) }
}

/// The rule's signers, if there are enough. None, and no error, if none of its signers signed at all.
fn apply_rule(rule: &TrustRule, valid: &[&Authenticated], now: Timestamp) -> Result<BTreeSet<Signer>> {
    let (mut signers, mut stale) = (BTreeSet::new(), None);
    for signature in valid.iter().filter(|signature| signature.is_listed_in(rule)) {
        match check_age(rule, signature, now) {
            Ok(()) => drop(signers.insert(signature.signer.clone())),
            Err(error) => stale = Some(error),
        }
    }
    let distinct = signers.iter().map(Signer::party).collect::<BTreeSet<_>>().len();
    match stale {
        _ if distinct >= rule.threshold.get() as usize => Ok(signers),
        Some(error) => Err(error),
        None if signers.is_empty() => Ok(signers),
        None => {
            Err(Error::refused(format!("it has {distinct} trusted signer(s), and the threshold is {}", rule.threshold))
                .help("have another trusted signer add theirs, with `sealcask sign`"))
        }
    }
}

fn check_age(rule: &TrustRule, signature: &Authenticated, now: Timestamp) -> Result<()> {
    let Some(max_age) = rule.max_age else { return Ok(()) };
    let flaw = match signature.time.map(|time| (time, now.duration_since(time))) {
        None => format!("it has no time, or a log's that is ahead of this machine's clock ({now:.0})"),
        Some((time, age)) if age.is_negative() && age.unsigned_abs() > CLOCK_SKEW => {
            return Err(clock_is_behind(time, now).with("signer", &signature.signer));
        }
        Some((time, age)) if age.is_positive() && age.unsigned_abs() > max_age.duration() => {
            format!("it is too old, from {time}")
        }
        Some(_) => return Ok(()),
    };
    Err(Error::refused(format!("its signature does not meet `max_age = \"{max_age}\"`: {flaw}"))
        .with("signer", &signature.signer)
        .help("have the bundle signed again with `sealcask sign`, or move to a newer release"))
}

fn revoked_signer(candidate: &Candidate<'_>, signer: &Signer) -> Error {
    let what = if matches!(signer, Signer::Key(_)) { "key" } else { "identity" };
    Error::refused(format!("{} is signed by a revoked {what}", candidate.title()))
        .with("signer", signer)
        .help("get a release that a trusted signer has signed")
}

pub(crate) fn own_seal_refusal() -> Error {
    Error::refused("the policy does not let users run what they sealed themselves")
        .help("install a bundle from a trusted signer, or have the policy's owner set `allow_local_keys = true`")
}

fn untrusted(rules: &[TrustRule], candidate: &Candidate<'_>) -> Error {
    let name = candidate.name;
    let mut error =
        Error::new(ErrorKind::Untrusted, format!("{} has no valid signature from a trusted signer", candidate.title()));
    let rules: Vec<&TrustRule> = rules.iter().filter(|rule| candidate.is_covered_by(rule)).collect();
    if let Some(name) = name.filter(|_| rules.is_empty()) {
        error = error.with("cause", format!("no `[[trust]]` rule covers the name `{name}`"));
    }
    let is_listed_workflow = |valid: &Authenticated| {
        rules.iter().any(|rule| Authenticated { repository: None, ..valid.clone() }.is_listed_in(rule))
    };
    for signature in &candidate.signatures {
        error = match signature {
            Ok(valid @ Authenticated { signer, repository: Some(repository), .. }) if is_listed_workflow(valid) => {
                error
                    .with("signature", format!("it is by {signer}, but was made for another repository, {repository}"))
                    .help(
                        "if that repository may sign, name it in the identity's `repositories`, or with `--repository`",
                    )
            }
            Ok(valid) => {
                let purpose = name.map_or_else(|| "fleet files".to_owned(), |name| format!("`{name}`"));
                error.with("signature", format!("it is by {}, who is not trusted for {purpose}", valid.signer))
            }
            Err(flaw) => error.with("signature", flaw.summary()),
        };
    }
    error.help(advice_to_trust(name))
}

pub(crate) fn advice_to_trust(name: Option<&Name>) -> String {
    let purpose = name.map_or_else(|| "--fleet".to_owned(), |name| format!("--for {name}"));
    format!("if you trust its publisher, add their key with `sealcask trust add KEY.pub {purpose}`")
}

#[cfg(test)]
mod tests {
    use sealcask_manifests::{Policy, PublicKey};

    use super::*;

    const NOW: &str = "2026-06-01T00:00:00Z";

    fn key(seed: u8) -> PublicKey {
        PublicKey::Ed25519([seed; 32])
    }

    fn by_key(seed: u8, time: Option<&str>) -> Authenticated {
        Authenticated {
            signer: Signer::Key(key(seed).id()),
            time: time.map(|time| time.parse().unwrap()),
            repository: None,
        }
    }

    fn by_identity(subject: &str) -> Authenticated {
        Authenticated {
            signer: Signer::Identity { subject: subject.into(), issuer: "i".into() },
            time: None,
            repository: None,
        }
    }

    /// `rest` continues a rule that lists keys 1 and 2, and every identity from the issuer `i`.
    fn verdict(rest: &str, signatures: &[Authenticated]) -> Result<usize, ErrorKind> {
        let keys = format!("keys = ['''{}''', '''{}''']", key(1), key(2));
        let text = format!("version = 1\n[[trust]]\n{keys}\nidentities = [{{ subject = '*', issuer = 'i' }}]\n{rest}");
        let signatures = signatures.iter().cloned().map(Ok).collect();
        let candidate = Candidate { name: Some(&"web-a".parse().unwrap()), signatures, own_seal: None };
        let policy = Policy::parse(text.as_bytes()).unwrap();
        let admitted =
            admit(&policy.trust, |signer| policy.revoked.has_signer(signer), &candidate, NOW.parse().unwrap());
        admitted.map(|signers| signers.len()).map_err(|error| error.kind())
    }

    #[test]
    fn a_signer_is_trusted_only_for_the_names_of_their_rule() {
        assert_eq!(verdict("names = ['web-*']", &[by_key(1, None)]), Ok(1));
        assert_eq!(verdict("names = ['web']", &[by_key(1, None)]), Err(ErrorKind::Untrusted));
        assert_eq!(verdict("", &[by_key(3, None)]), Err(ErrorKind::Untrusted));
    }

    #[test]
    fn a_threshold_counts_distinct_parties() {
        let two = |signatures: &[Authenticated]| verdict("threshold = 2", signatures);
        assert_eq!(two(&[by_key(1, None), by_key(1, Some(NOW)), by_key(3, None)]), Err(ErrorKind::Refused));
        assert_eq!(
            two(&[by_identity("https://a/r.yml@v1"), by_identity("https://a/r.yml@v2")]),
            Err(ErrorKind::Refused)
        );
        assert_eq!(two(&[by_identity("a@x.test"), by_identity("a@y.test")]), Ok(2));
        assert_eq!(two(&[by_key(1, None), by_identity("a@x.test")]), Ok(2));
    }

    #[test]
    fn an_old_undated_or_postdated_signature_fails_max_age() {
        let at = |time| verdict("max_age = '30d'", &[by_key(1, time)]);
        assert_eq!(at(Some("2026-05-02T00:00:00Z")), Ok(1));
        assert_eq!(at(Some("2026-06-01T00:05:00Z")), Ok(1));
        for time in [None, Some("2026-05-01T23:59:59Z"), Some("2027-01-01T00:00:00Z")] {
            assert_eq!(at(time), Err(ErrorKind::Refused), "{time:?}");
        }
    }

    #[test]
    fn a_revoked_key_does_not_count_and_does_not_spoil_the_others() {
        let revoked = format!("[revoked]\nkeys = ['{}']", key(1).id());
        assert_eq!(verdict(&revoked, &[by_key(1, None)]), Err(ErrorKind::Refused));
        assert_eq!(verdict(&revoked, &[by_key(1, None), by_key(2, None)]), Ok(1));
        let both = [by_key(1, None), by_key(2, None)];
        assert_eq!(verdict(&format!("threshold = 2\n{revoked}"), &both), Err(ErrorKind::Refused));
    }
}
