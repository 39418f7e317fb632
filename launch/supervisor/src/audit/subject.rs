//! Whom and what a record is about.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use sealcask_guard::wire::{Line, protocol};
use sealcask_manifests::Sha256;

const MAX_CLIENT_BYTES: usize = 200;

pub(super) static HOST: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
pub(super) static USER: LazyLock<String> =
    LazyLock::new(|| sealcask_jail::passwd_name().unwrap_or_else(|| rustix::process::geteuid().as_raw().to_string()));
/// It stands for the client until that has given a name.
static PARENT: LazyLock<Option<String>> = LazyLock::new(|| {
    let name = std::fs::read_to_string(format!("/proc/{}/comm", rustix::process::getppid()?.as_raw_nonzero())).ok()?;
    Some(name.trim_end().to_owned())
});

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub server: &'a str,
    pub digest: Option<Sha256>,
    pub caller: Option<&'a Caller>,
}

/// Who is at the other end of one session. Its copies all learn what any of them does.
#[derive(Clone, Default)]
pub struct Caller(Arc<Mutex<Names>>);

#[derive(Clone, Default)]
pub(super) struct Names {
    /// The client's own word.
    pub(super) client: Option<String>,
    pub(super) holder: Option<String>,
}

impl<'a> From<&'a str> for Subject<'a> {
    fn from(server: &'a str) -> Self {
        Self { server, digest: None, caller: None }
    }
}

impl<'a> Subject<'a> {
    pub fn bundle(server: &'a str, digest: Sha256) -> Self {
        Self { server, digest: Some(digest), caller: None }
    }

    pub(super) fn names(self) -> Names {
        let names = self
            .caller
            .map(|caller| caller.0.lock().unwrap_or_else(PoisonError::into_inner).clone())
            .unwrap_or_default();
        Names { client: names.client.or_else(|| PARENT.clone()), ..names }
    }
}

impl Caller {
    /// Names the one whose token has opened the session.
    pub fn is_held_by(&self, holder: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).holder = Some(holder.to_owned());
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
                let name = name[..name.floor_char_boundary(MAX_CLIENT_BYTES)].to_owned();
                self.0.lock().unwrap_or_else(PoisonError::into_inner).client = Some(name);
            }
        }
    }
}
