//! What a client asks for once and expects to last. A server that is started again is asked anew.

use std::collections::BTreeMap;

use sealcask_guard::wire::protocol::LISTEN;
use sealcask_guard::wire::{Id, Object, write};

pub(super) const REPLAY_ID: &str = "sealcask-replay-";
const MAX_REQUESTS: usize = 1024;
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// By the method and what it is about, with the client's id and the parameters.
#[derive(Default)]
pub(super) struct Standing(BTreeMap<(&'static str, String), (Id, String)>);

impl Standing {
    pub(super) fn note(&mut self, id: &Id, method: &str, params: &Object<'_>) {
        let resource = || ("resources/subscribe", params.string("uri").unwrap_or_default().into_owned());
        let key = match method {
            "logging/setLevel" => ("logging/setLevel", String::new()),
            "resources/subscribe" => resource(),
            "resources/unsubscribe" => return drop(self.0.remove(&resource())),
            LISTEN => (LISTEN, id.to_string()),
            _ => return,
        };
        let params = params.to_string();
        if self.0.len() < MAX_REQUESTS && params.len() <= MAX_REQUEST_BYTES {
            self.0.insert(key, (id.clone(), params));
        }
    }

    pub(super) fn cancel(&mut self, id: &Id) {
        self.0.remove(&(LISTEN, id.to_string()));
    }

    /// Each request with the client's id. Only a subscription keeps that, by which the client knows its notifications.
    pub(super) fn replay(&self) -> impl Iterator<Item = (&Id, String)> {
        self.0.iter().enumerate().map(|(index, ((method, _), (id, params)))| {
            let ours = Id::from(format!("{REPLAY_ID}{index}").as_str());
            (id, write::request(if *method == LISTEN { id } else { &ours }, method, params))
        })
    }
}
