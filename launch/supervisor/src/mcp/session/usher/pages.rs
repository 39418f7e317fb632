//! Putting a page that the server wants opened before the user, in the best way that their client has.

use std::collections::VecDeque;

use sealcask_guard::wire::{Id, Object, protocol, write};
use serde_json::json;

use super::Running;
use crate::launch::Opening;
use crate::mcp::questions::{form, shows_forms};

const MAX_OPEN: usize = 64;

#[derive(Default)]
pub(super) struct Pages {
    /// `None` until the client has sent `initialize`. One that never does can be told only in the result of a call.
    way: Option<Way>,
    asked: VecDeque<Id>,
}

#[derive(Clone, Copy)]
enum Way {
    Address,
    Form,
    Log,
}

impl Pages {
    pub(super) fn client_declared(&mut self, capabilities: &Object<'_>) {
        self.way = Some(match (capabilities.object("elicitation").present("url"), shows_forms(capabilities)) {
            (Some(_), _) => Way::Address,
            (None, true) => Way::Form,
            (None, false) => Way::Log,
        });
    }

    /// It does not wait for the handshake's end: a server that signs in first does not get that far by itself.
    pub(super) fn next_message(&mut self, server: &mut Running) -> Option<String> {
        let (way, Opening { address, message }) = (self.way?, server.take_opening()?);
        let (id, message) = (server.secret_id(), format!("sealcask: {message}"));
        let params = match (way, address) {
            (Way::Address, Some(url)) => {
                json!({"mode": "url", "url": url, "message": message, "elicitationId": id.as_json().trim_matches('"')})
            }
            (Way::Form, Some(_)) => form(&message, "opened", "Have you opened it?", &["yes", "no"]),
            _ => {
                let params = json!({"level": "warning", "logger": "sealcask", "data": message});
                return Some(write::notification("notifications/message", params));
            }
        };
        self.asked.truncate(MAX_OPEN);
        Some(write::request(self.asked.push_front_mut(id), protocol::ELICIT, params))
    }

    /// The answer changes nothing: the sign-in goes on in the browser.
    pub(super) fn takes_answer(&mut self, id: &Id) -> bool {
        self.asked.iter().position(|asked| asked == id).and_then(|index| self.asked.remove(index)).is_some()
    }
}
