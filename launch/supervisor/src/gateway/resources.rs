//! Which member a resource's address belongs to.
//!
//! Addresses stay as they are, since results and apps refer to them. One that two members list becomes
//! `sealcask:SERVER/ADDRESS`, and that form may be used for any.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_guard::wire::{Object, elements};
use sealcask_manifests::Name;

use super::Gateway;

const SCHEME: &str = "sealcask:";
/// What is remembered of one member. The rest can be read by the longer form.
const MAX_KNOWN_BYTES: usize = 4 << 20;

pub(super) struct List {
    pub(super) method: &'static str,
    /// The member of the result that has the items.
    pub(super) items: &'static str,
    /// The member of an item that has its address.
    pub(super) address: &'static str,
}

pub(super) static LISTS: [List; 2] = [
    List { method: "resources/list", items: "resources", address: "uri" },
    List { method: "resources/templates/list", items: "resourceTemplates", address: "uriTemplate" },
];

/// The addresses and templates that each member has listed or linked to, and their size.
#[derive(Default)]
pub(super) struct Owners(BTreeMap<usize, (BTreeSet<String>, usize)>);

impl Owners {
    pub(super) fn add(&mut self, member: usize, address: String) {
        let ((known, bytes), more) = (self.0.entry(member).or_default(), address.len());
        if *bytes + more <= MAX_KNOWN_BYTES && known.insert(address) {
            *bytes += more;
        }
    }

    /// A template counts only if nobody has the very address.
    fn of(&self, uri: &str) -> Vec<usize> {
        let having = |has_it: &dyn Fn(&BTreeSet<String>) -> bool| {
            Vec::from_iter(self.0.iter().filter(|(_, (known, _))| has_it(known)).map(|(member, _)| *member))
        };
        let could_give = |template: &String| template.split_once('{').is_some_and(|(start, _)| uri.starts_with(start));
        Some(having(&|known| known.contains(uri)))
            .filter(|all| !all.is_empty())
            .unwrap_or_else(|| having(&|known| known.iter().any(could_give)))
    }
}

impl Gateway {
    /// The member, and its own address for the resource. The error does not repeat the address.
    pub(super) fn owner_of<'a>(&self, uri: &'a str) -> Result<(usize, &'a str), String> {
        let offering = || self.members.iter().enumerate().filter(|(_, member)| member.has_resources);
        let named = uri.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
        if let Some(found) =
            named.and_then(|(server, own)| Some((offering().find(|(_, it)| it.name.as_str() == server)?.0, own)))
        {
            return Ok(found);
        }
        let mut owners = self.owners.of(uri);
        owners.retain(|member| self.members[*member].has_resources);
        if owners.is_empty() && offering().count() == 1 {
            owners.extend(offering().map(|(member, _)| member));
        }
        let advice = format!("name its server, as in `{SCHEME}SERVER/ADDRESS`");
        match owners[..] {
            [member] => Ok((member, uri)),
            [] => Err(format!("no server of the gateway lists that resource; {advice}")),
            _ => {
                let names = Vec::from_iter(owners.iter().map(|member| self.members[*member].name.as_str()));
                Err(format!("`{}` all have that resource; {advice}", names.join("`, `")))
            }
        }
    }
}

/// The address that can mean no other member's resource.
pub(super) fn in_full(server: &Name, address: &str) -> String {
    format!("{SCHEME}{server}/{address}")
}

/// Whether a member's own address could be taken for another member's.
pub(super) fn is_in_full(address: &str) -> bool {
    address.starts_with(SCHEME)
}

/// The addresses that a tool's result links to.
pub(super) fn linked_in(result: &Object<'_>) -> Vec<String> {
    let content =
        result.get("content").filter(|json| json.contains("resource_link")).and_then(elements).unwrap_or_default();
    content.into_iter().filter_map(|json| Some(Object::parse(json)?.string("uri")?.into_owned())).collect()
}
