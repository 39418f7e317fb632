//! Who is at the other end of one session. That is learnt after its server has started, and all copies learn it.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use sealcask_guard::wire::{Line, protocol};
use sealcask_manifests::Name;

const MAX_CLIENT_BYTES: usize = 200;

#[derive(Clone, Default)]
pub struct Caller(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// The client's own word.
    client: Option<String>,
    holder: Option<String>,
    memory: Memory,
}

/// The members of a gateway whose words have reached a caller.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<BTreeSet<Name>>>);

impl Caller {
    /// Names the one whose token has opened the session.
    pub fn is_held_by(&self, holder: &str) {
        self.0.lock().holder = Some(holder.to_owned());
    }

    /// For a caller who cannot tell that this is a new session.
    pub fn goes_on_with(&self, memory: Memory) {
        self.0.lock().memory = memory;
    }

    pub(crate) fn memory(&self) -> Memory {
        self.0.lock().memory.clone()
    }

    pub(crate) fn names(&self) -> (Option<String>, Option<String>) {
        let known = self.0.lock();
        (known.client.clone(), known.holder.clone())
    }

    /// Learns the client's name, if `line` gives it. Hardly any other line is parsed.
    pub(crate) fn sent(&self, line: &[u8]) {
        if memchr::memmem::find(line, b"clientInfo").is_none() {
            return;
        }
        for (_, method, params) in Line::new(line).requests() {
            let is_greeting = method == protocol::INITIALIZE;
            let client = if is_greeting {
                params.object("clientInfo")
            } else {
                params.object("_meta").object(protocol::META_CLIENT)
            };
            if let Some(name) = client.string("name") {
                self.0.lock().client = Some(name[..name.floor_char_boundary(MAX_CLIENT_BYTES)].to_owned());
            }
        }
    }
}

impl Memory {
    pub(crate) fn add(&self, member: &Name) {
        self.0.lock().insert(member.clone());
    }

    pub(crate) fn all(&self) -> BTreeSet<Name> {
        self.0.lock().clone()
    }
}
