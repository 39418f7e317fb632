//! Changing a policy's text. Comments, order, line ends and encoding stay as they were.

use derive_more::Display;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::text::{self, Decoded};
use crate::{Error, IdentityPattern, KeyId, Policy, PublicKey, Result, Revocation, TrustRule};

/// Someone whom a rule lists.
#[derive(Display, Clone, Debug, PartialEq)]
pub enum Trustee {
    #[display("{}", _0.id())]
    Key(PublicKey),
    Identity(IdentityPattern),
}

impl Trustee {
    /// The rule's keys, and then its identities.
    pub fn all_in(rule: &TrustRule) -> Vec<Self> {
        rule.keys.iter().copied().map(Self::Key).chain(rule.identities.iter().cloned().map(Self::Identity)).collect()
    }
}

pub struct PolicyEditor {
    original: Decoded,
    document: DocumentMut,
    changes: Vec<String>,
}

impl PolicyEditor {
    /// The text of a policy that trusts nobody.
    pub const EMPTY: &[u8] = b"version = 1\n";

    pub fn new(bytes: &[u8]) -> Result<Self> {
        Policy::parse(bytes)?;
        let original = text::decode(bytes)?;
        let document = original.text.parse().map_err(|_| unexpected_shape())?;
        Ok(Self { original, document, changes: Vec::new() })
    }

    /// What has been done to it, in words.
    pub fn changes(&self) -> &[String] {
        &self.changes
    }

    /// The policy as it stands now.
    pub fn policy(&self) -> Result<Policy> {
        Policy::parse(self.document.to_string().as_bytes())
    }

    /// The file's new content. One that would not parse is never given out.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut text = self.document.to_string();
        if self.original.text.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        let bytes = self.original.encode(&text);
        Policy::parse(&bytes).map(|_| bytes)
    }

    /// Adds `trustee` to the rule for exactly `names`, whose threshold then holds for them too, or to a new rule.
    /// Returns whether that changed anything.
    pub fn trust(&mut self, trustee: &Trustee, names: &[String]) -> Result<bool> {
        let rules = self.policy()?.trust;
        let same_names = |rule: &TrustRule| is_for(rule, names);
        if rules.iter().any(|rule| same_names(rule) && Trustee::all_in(rule).contains(trustee)) {
            return Ok(false);
        }
        let index = match rules.iter().position(same_names) {
            Some(index) => index,
            None => self.add_rule(names).map(|()| rules.len())?,
        };
        self.changes.push(format!("trust {trustee} for {}", names.join(",")));
        list(self.rule(index)?, trustee).map(|()| true)
    }

    /// Lets `trustee` sign fleet files. Returns whether that changed anything.
    pub fn trust_for_fleet(&mut self, trustee: &Trustee) -> Result<bool> {
        if self.policy()?.fleet.is_some_and(|rule| Trustee::all_in(&rule).contains(trustee)) {
            return Ok(false);
        }
        self.changes.push(format!("trust {trustee} for fleet files"));
        list(self.table("fleet")?, trustee).map(|()| true)
    }

    /// Returns whether that changed anything.
    pub fn label(&mut self, key: KeyId, label: &str) -> Result<bool> {
        if self.policy()?.labels.get(&key).is_some_and(|known| known == label) {
            return Ok(false);
        }
        self.changes.push(format!("label {key} as {label}"));
        self.table("labels")?.insert(&key.to_string(), toml_edit::value(label));
        Ok(true)
    }

    /// Takes the trustees that `is_doomed` picks out of the rule for exactly `names`, or with no names out of every
    /// rule. Returns them. It refuses to leave a rule that nobody can meet.
    pub fn distrust(&mut self, is_doomed: impl Fn(&Trustee) -> bool, names: &[String]) -> Result<Vec<Trustee>> {
        let mut removed = Vec::new();
        let all_rules = |Policy { trust, fleet, .. }| Vec::from_iter(trust.into_iter().chain(fleet));
        let (for_bundles, rules) = (self.policy()?.trust.len(), all_rules(self.policy()?));
        let is_meant =
            |(index, rule): &(usize, &TrustRule)| names.is_empty() || (*index < for_bundles && is_for(rule, names));
        for (index, rule) in rules.iter().enumerate().filter(is_meant) {
            for (at, trustee) in Trustee::all_in(rule).into_iter().enumerate().rev().filter(|(_, it)| is_doomed(it)) {
                let (key, at) = at.checked_sub(rule.keys.len()).map_or(("keys", at), |at| ("identities", at));
                let table = if index < for_bundles { self.rule(index)? } else { self.table("fleet")? };
                remove(table.get_mut(key).ok_or_else(unexpected_shape)?, at);
                self.changes.push(format!("remove {trustee}"));
                removed.push(trustee);
            }
        }
        let after = all_rules(self.policy()?);
        let mut sound = rules.iter().zip(&after).filter(|(before, _)| before.check_threshold().is_ok());
        sound.try_for_each(|(_, rule)| rule.check_threshold()).map_err(|error| {
            error
                .context("the signer was not removed")
                .help("to stop their signatures from counting at once, use `sealcask trust revoke`")
        })?;
        Ok(removed)
    }

    /// Returns whether that changed anything.
    pub fn revoke(&mut self, revocation: &Revocation) -> Result<bool> {
        if self.policy()?.revoked.all().any(|listed| listed == *revocation) {
            return Ok(false);
        }
        let (key, value) = match revocation {
            Revocation::Digest(digest) => ("digests", digest.to_string().into()),
            Revocation::Key(id) => ("keys", id.to_string().into()),
            Revocation::Identity(identity) => ("identities", as_table(identity)),
            Revocation::Package(range) => ("packages", range.to_string().into()),
        };
        self.changes.push(format!("revoke {revocation}"));
        append(self.table("revoked")?, key, value).map(|()| true)
    }

    fn table(&mut self, key: &str) -> Result<&mut dyn TableLike> {
        self.document.entry(key).or_insert_with(toml_edit::table).as_table_like_mut().ok_or_else(unexpected_shape)
    }

    fn add_rule(&mut self, names: &[String]) -> Result<()> {
        let rule = InlineTable::from_iter([("names", Array::from_iter(names))]);
        let rules = self.document.entry("trust").or_insert_with(|| ArrayOfTables::new().into());
        push(rules, rule.into())
    }

    fn rule(&mut self, index: usize) -> Result<&mut dyn TableLike> {
        let rule = self.document.get_mut("trust").and_then(|rules| rules.get_mut(index));
        rule.and_then(Item::as_table_like_mut).ok_or_else(unexpected_shape)
    }
}

fn list(rule: &mut dyn TableLike, trustee: &Trustee) -> Result<()> {
    match trustee {
        Trustee::Key(key) => append(rule, "keys", key.to_pem().into()),
        Trustee::Identity(identity) => append(rule, "identities", as_table(identity)),
    }
}

fn as_table(IdentityPattern { subject, issuer, repositories }: &IdentityPattern) -> Value {
    let mut table = InlineTable::from_iter([("subject", subject), ("issuer", issuer)]);
    if !repositories.is_empty() {
        table.insert("repositories", Array::from_iter(repositories).into());
    }
    table.into()
}

fn is_for(rule: &TrustRule, names: &[String]) -> bool {
    rule.names.iter().all(|name| names.contains(name)) && names.iter().all(|name| rule.names.contains(name))
}

fn append(table: &mut dyn TableLike, key: &str, value: Value) -> Result<()> {
    push(table.entry(key).or_insert(toml_edit::value(Array::new())), value)
}

/// Adds to a list in either of TOML's spellings.
fn push(list: &mut Item, value: Value) -> Result<()> {
    match (list, value) {
        (Item::Value(Value::Array(array)), value) => push_on_own_line(array, value),
        (Item::ArrayOfTables(tables), Value::InlineTable(table)) => tables.push(Table::from_iter(table)),
        _ => return Err(unexpected_shape()),
    }
    Ok(())
}

fn push_on_own_line(array: &mut Array, value: Value) {
    // A comment after the last item is about that item, so it goes ahead of the new one.
    let mut before = String::new();
    if let Some(last) = array.iter_mut().last() {
        before.push_str(raw(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    before.push_str(raw(Some(array.trailing())));
    array.push_formatted(value.decorated(format!("{}\n    ", before.trim_end()), ""));
    array.set_trailing_comma(true);
    array.set_trailing("\n");
}

fn remove(list: &mut Item, at: usize) {
    match list {
        Item::ArrayOfTables(tables) => drop(tables.remove(at)),
        Item::Value(Value::Array(array)) => {
            // The text before an item holds the comment at the end of the line above.
            let gone = array.remove(at);
            let around = [gone.decor().prefix(), gone.decor().suffix()].map(raw).concat();
            let Some(comments) = Some(around.trim_end()).filter(|comments| !comments.is_empty()) else { return };
            let ahead_of = |rest: &str| format!("{comments}\n{}", rest.trim_start_matches(['\r', '\n']));
            match array.get_mut(at) {
                Some(next) => {
                    let prefix = ahead_of(raw(next.decor().prefix()));
                    next.decor_mut().set_prefix(prefix);
                }
                None => array.set_trailing(ahead_of(raw(Some(array.trailing())))),
            }
        }
        _ => {}
    }
}

fn raw(text: Option<&toml_edit::RawString>) -> &str {
    text.and_then(toml_edit::RawString::as_str).unwrap_or_default()
}

fn unexpected_shape() -> Error {
    Error::malformed("the policy is written in a way that sealcask cannot edit").help("make the change in an editor")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(seed: u8) -> Trustee {
        Trustee::Key(PublicKey::Ed25519([seed; 32]))
    }

    fn edited(text: &str, edit: impl FnOnce(&mut PolicyEditor)) -> String {
        let mut editor = PolicyEditor::new(text.as_bytes()).unwrap();
        edit(&mut editor);
        String::from_utf8(editor.to_bytes().unwrap()).unwrap()
    }

    #[test]
    fn every_comment_and_line_end_survives() {
        let [one, two] = [1, 2].map(|seed| PublicKey::Ed25519([seed; 32]));
        let before = format!(
            "\u{feff}# a\nversion = 1 # b\n[[trust]] # c\nthreshold = 2\nkeys = [\n  '''{one}''', # d\n  '''{two}''' # e\n]\n# f\n"
        );
        let after = edited(&before.replace('\n', "\r\n"), |editor| {
            assert!(editor.trust(&key(3), &["*".into()]).unwrap());
            assert_eq!(editor.distrust(|trustee| *trustee == key(2), &[]).unwrap(), [key(2)]);
            assert!(editor.revoke(&Revocation::Digest(crate::Sha256::of(b""))).unwrap());
        });
        for kept in ["\u{feff}# a\r\n", "1 # b\r\n", "]] # c\r\n", "# d\r\n", "# e\r\n", "# f\r\n"] {
            assert!(after.contains(kept), "{kept:?} in {after}");
        }
        assert_eq!(after.matches('\n').count(), after.matches("\r\n").count());
        let rules = Policy::parse(after.as_bytes()).unwrap().trust;
        assert_eq!((rules.len(), rules[0].threshold.get(), Trustee::all_in(&rules[0])), (1, 2, vec![key(1), key(3)]));
    }

    #[test]
    fn each_spelling_of_a_table_can_be_added_to_once() {
        let identity = Trustee::Identity(IdentityPattern {
            subject: "s".into(),
            issuer: "i".into(),
            repositories: vec!["r".into()],
        });
        let package = Revocation::Package("npm:a@1".parse().unwrap());
        for rest in [
            "",
            "trust = []\nrevoked = {}",
            "trust = [{ names = ['a'] }]\nrevoked.digests = []",
            "[[trust]]\nnames = ['a']\n[[trust.identities]]\nsubject = 'x'\nissuer = 'y'\n[revoked]\npackages = ['npm:b']",
        ] {
            edited(&format!("version = 1\n{rest}"), |editor| {
                for changes in [true, false] {
                    assert_eq!(editor.trust(&identity, &["a".into()]).unwrap(), changes, "{rest}");
                    assert_eq!(editor.trust(&key(1), &["b".into()]).unwrap(), changes, "{rest}");
                    assert_eq!(editor.revoke(&package).unwrap(), changes, "{rest}");
                }
                assert_eq!(editor.distrust(|trustee| *trustee == identity, &["b".into()]).unwrap(), []);
                assert_eq!(editor.distrust(|trustee| *trustee == identity, &[]).unwrap().len(), 1);
            });
        }
    }
}
