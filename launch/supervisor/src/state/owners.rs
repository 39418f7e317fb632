//! `homes.json`: whose each home is.

use std::collections::BTreeSet;

use sealcask_manifests::{KeyId, Purl, Signer};
use serde::{Deserialize, Serialize};

pub(super) const FORMAT: u32 = 2;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Owners {
    pub(super) format: u32,
    /// In the order in which the homes were made.
    pub(super) homes: Vec<BTreeSet<Owner>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredOwner")]
pub(super) struct Owner {
    /// `None` is this user, with whichever key they seal.
    pub(super) signer: Option<Signer>,
    /// Format 1 did not say.
    pub(super) package: Option<String>,
    /// Tells apart the sources that can bear one package's name. `None` is any.
    pub(super) program: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum StoredOwner {
    Format1(Signer),
    Format2 { signer: Option<Signer>, package: Option<String>, program: Option<String> },
}

impl From<StoredOwner> for Owner {
    fn from(stored: StoredOwner) -> Self {
        match stored {
            StoredOwner::Format1(signer) => Self { signer: Some(signer), package: None, program: None },
            StoredOwner::Format2 { signer, package, program } => Self { signer, package, program },
        }
    }
}

pub(super) fn package_of(server: &Purl) -> String {
    format!("{}:{}", server.ecosystem, server.name)
}

impl Owner {
    /// The same package, from the same party.
    fn is_kin_of(&self, other: &Self) -> bool {
        let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
        let party = |owner: &Self| owner.signer.as_ref().map(Signer::party);
        agree(&self.package, &other.package) && agree(&self.program, &other.program) && party(self) == party(other)
    }
}

impl Owners {
    pub(super) fn new() -> Self {
        Self { format: FORMAT, homes: Vec::new() }
    }

    /// Finds the home of a bundle, which makes one claim for each of its signers, and adds one if it has none.
    ///
    /// Those who sign a bundle along with a home's signer are not added to it, or anyone could earn a home by
    /// countersigning its bundle.
    pub(super) fn admit(&mut self, claims: &BTreeSet<Owner>, inherit: bool) -> usize {
        let is_kin = |owner: &Owner| claims.iter().any(|claim| owner.is_kin_of(claim));
        if let (true, [first, others @ ..]) = (inherit, &mut self.homes[..]) {
            first.extend(claims.iter().cloned());
            others.iter_mut().for_each(|owners| owners.retain(|owner| !is_kin(owner)));
        }
        let has_signed = |owner: &Owner| {
            claims.iter().any(|claim| owner.is_kin_of(claim) && claim.signer.is_some() && claim.signer == owner.signer)
        };
        // Under format 1 a party got a new home with each key or ref, so the last of them is the one in use.
        let found = (self.homes.iter().position(|owners| owners.iter().any(has_signed)))
            .or_else(|| self.homes.iter().rposition(|owners| owners.iter().any(is_kin)));
        let Some(index) = found else {
            self.homes.push(claims.clone());
            return self.homes.len() - 1;
        };
        self.settle(claims.first().and_then(|claim| claim.package.as_deref()), &BTreeSet::new());
        index
    }

    pub(super) fn is_settled(&self) -> bool {
        self.homes.iter().flatten().all(|owner| owner.package.is_some())
    }

    /// Says what format 1 left open: the package, and which keys were this user's own.
    pub(super) fn settle(&mut self, package: Option<&str>, own_keys: &BTreeSet<KeyId>) {
        self.edit(|owner| {
            let is_own =
                owner.package.is_none() && matches!(owner.signer, Some(Signer::Key(id)) if own_keys.contains(&id));
            let owner = Owner { package: owner.package.or(package.map(str::to_owned)), ..owner };
            [is_own.then(|| Owner { signer: None, ..owner.clone() }), Some(owner)].into_iter().flatten()
        });
    }

    /// Keeps the homes that any program of `package` could use for `program` alone.
    pub(super) fn reserve(&mut self, package: &str, program: &str) {
        self.edit(|mut owner| {
            if owner.package.as_deref() == Some(package) {
                owner.program.get_or_insert_with(|| program.to_owned());
            }
            [owner]
        });
    }

    fn edit<I: IntoIterator<Item = Owner>>(&mut self, change: impl Fn(Owner) -> I) {
        for owners in &mut self.homes {
            *owners = std::mem::take(owners).into_iter().flat_map(&change).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(package: &str, subjects: &[&str]) -> BTreeSet<Owner> {
        let signer = |subject: &str| Some(Signer::Identity { subject: subject.into(), issuer: "i".into() });
        subjects.iter().map(|it| Owner { signer: signer(it), package: Some(package.into()), program: None }).collect()
    }

    #[test]
    fn countersigning_a_bundle_does_not_earn_its_home() {
        let mut owners = Owners::new();
        assert_eq!(owners.admit(&claims("p", &["a"]), false), 0);
        assert_eq!(owners.admit(&claims("p", &["a", "b"]), false), 0);
        assert_eq!(owners.admit(&claims("p", &["b"]), false), 1);
        assert_eq!(owners.admit(&claims("p", &["b"]), true), 0);
        assert_eq!(owners.admit(&claims("p", &["b"]), false), 0);
    }

    #[test]
    fn a_workflow_keeps_its_home_from_tag_to_tag() {
        let released =
            r#"{"format": 1, "homes": [["identity:https://w@v1 issued by i"], ["identity:https://w@v2 issued by i"]]}"#;
        let mut owners: Owners = serde_json::from_str(released).unwrap();
        for (subject, home) in [("https://w@v1", 0), ("https://w@v2", 1), ("https://w@v3", 1), ("https://x@v3", 2)] {
            assert_eq!(owners.admit(&claims("p", &[subject]), false), home, "{subject}");
        }
        assert_eq!(owners.admit(&claims("q", &["https://w@v1"]), false), 3);
    }
}
