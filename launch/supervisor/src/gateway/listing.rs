//! Gathering the members' lists of resources, which are not signed, into one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Instant;

use sealcask_guard::wire::write::Code;
use sealcask_guard::wire::{Body, Id, Message, protocol, to_value};
use sealcask_manifests::text::one_line;
use serde_json::{Value, json};

use super::Gateway;
use super::resources::{self, LISTS, List};
use super::worker::Request;
use crate::mcp::questions::Call;
use crate::mcp::{Era, PATIENCE};

const MAX_PAGES: usize = 100;
const MAX_BYTES: usize = 8 << 20;

/// A request of the client's that waits for the members' lists.
pub(super) struct Listing {
    call: Call,
    /// `None` for a read, which only needs to know whose the address is.
    wanted: Option<&'static List>,
    parts: Vec<Part>,
    deadline: Instant,
}

/// One list of one member.
struct Part {
    member: usize,
    list: &'static List,
    /// The request for its next page.
    asked: Option<Id>,
    pages: usize,
    bytes: usize,
    items: Vec<Value>,
    failure: Option<String>,
}

impl Gateway {
    pub(super) fn list(&mut self, list: &'static List, call: Call) {
        self.begin_listing(call, Some(list));
    }

    pub(super) fn read(&mut self, call: Call) {
        match self.owner_of(&call.params().string("uri").unwrap_or_default()).is_ok() {
            true => self.call(protocol::READ_RESOURCE, call),
            false => self.begin_listing(call, None),
        }
    }

    pub(super) fn cancel_listings(&mut self, id: &Id) {
        for listing in Vec::from_iter(self.listings.extract_if(.., |listing| listing.call.id == *id)) {
            listing.parts.into_iter().filter_map(|part| part.asked).for_each(|asked| self.give_up(&asked));
        }
    }

    pub(super) fn advance_listings(&mut self) {
        for mut listing in std::mem::take(&mut self.listings) {
            for part in &mut listing.parts {
                if let Some(reply) = part.asked.as_ref().and_then(|id| self.front.take_own_reply(id)) {
                    part.asked = part.take_page(&reply).map(|cursor| self.ask_for_page(part, Some(&cursor)));
                }
                if let Some(asked) = part.asked.take_if(|_| listing.deadline <= Instant::now()) {
                    self.give_up(&asked);
                    part.failure = Some(format!("it did not answer within {}s", PATIENCE.as_secs() / 2));
                }
            }
            match listing.parts.iter().any(|part| part.asked.is_some()) {
                true => self.listings.push(listing),
                false => self.finish_listing(listing),
            }
        }
    }

    fn begin_listing(&mut self, call: Call, wanted: Option<&'static List>) {
        let members =
            self.members.iter().enumerate().filter(|(_, member)| member.has_resources && member.refusal.is_none());
        let lists = || LISTS.iter().filter(|list| wanted.is_none_or(|wanted| wanted.method == list.method));
        let part =
            |member, list| Part { member, list, asked: None, pages: 0, bytes: 0, items: Vec::new(), failure: None };
        let mut parts = Vec::from_iter(members.flat_map(|(member, _)| lists().map(move |list| part(member, list))));
        parts.iter_mut().for_each(|part| part.asked = Some(self.ask_for_page(part, None)));
        // The client must have the others' lists before its own patience ends.
        self.listings.push(Listing { call, wanted, parts, deadline: Instant::now() + PATIENCE / 2 });
    }

    /// Nothing of the client's request is in it, so it needs no route.
    fn ask_for_page(&mut self, part: &Part, cursor: Option<&str>) -> Id {
        let call = Call::new(&self.front.own_id(), &Default::default());
        let request = Request { call: &call, method: part.list.method, target: cursor, revision: self.revision };
        self.members[part.member].call(request, &mut self.front);
        call.id
    }

    fn give_up(&mut self, asked: &Id) {
        self.workers().for_each(|worker| worker.cancel(asked));
        self.front.forget_own(asked);
    }

    fn finish_listing(&mut self, Listing { call, wanted, parts, .. }: Listing) {
        let (mut listers, mut failed) = (BTreeMap::<String, BTreeSet<usize>>::new(), Vec::new());
        for Part { member, list, items, failure, .. } in &parts {
            for address in items.iter().filter_map(|item| item[list.address].as_str()) {
                self.owners.add(*member, address.to_owned());
                listers.entry(address.to_owned()).or_default().insert(*member);
            }
            if let Some(why) = failure {
                self.members[*member].log += &format!("its resources are not all listed: {}\n", one_line(why));
                failed.push(self.members[*member].name.to_string());
            }
        }
        let Some(list) = wanted else { return self.call(protocol::READ_RESOURCE, call) };
        let mut all = Vec::new();
        for Part { member, items, .. } in parts {
            let member = &self.members[member];
            // Names from a folder or a host may be anyone's words.
            if !items.is_empty() && member.has_reached_out.load(Ordering::SeqCst) {
                self.caller.memory().add(&member.name);
            }
            all.extend(items.into_iter().map(|mut item| {
                let address = item[list.address].as_str().unwrap_or_default();
                if listers.get(address).is_some_and(|all| all.len() > 1) || resources::is_in_full(address) {
                    item[list.address] = json!(resources::in_full(&member.name, address));
                }
                item
            }));
        }
        if all.is_empty() && !failed.is_empty() {
            let reason = format!("`{}` did not list its resources; the gateway's stderr says why", failed.join("`, `"));
            return self.front.error(&call.id, Code::Unavailable, reason);
        }
        self.reply(&call.id, json!({list.items: all}), call.era == Era::Stateless);
    }
}

impl Part {
    /// Gives the cursor of the next page, if that is to be asked for.
    fn take_page(&mut self, reply: &str) -> Option<String> {
        (self.pages, self.bytes) = (self.pages + 1, self.bytes + reply.len());
        let result = match Message::parse(reply).ok()?.body {
            Body::Result { result, .. } if self.pages <= MAX_PAGES && self.bytes <= MAX_BYTES => result,
            Body::Error { error, .. } => {
                let has_no_such_list = error.get("code") == Some(&(Code::MethodNotFound as i32).to_string());
                self.failure = (!has_no_such_list).then(|| error.string("message").unwrap_or_default().into_owned());
                return None;
            }
            _ => {
                self.failure = Some(format!("they are past the limit of {MAX_PAGES} pages or {} MiB", MAX_BYTES >> 20));
                return None;
            }
        };
        if let Some(Value::Array(items)) = result.get(self.list.items).and_then(to_value) {
            // One that a client cannot read would fail its whole list.
            self.items.extend(
                items.into_iter().filter(|item| item[self.list.address].is_string() && item["name"].is_string()),
            );
        }
        result.string("nextCursor").map(Into::into)
    }
}
