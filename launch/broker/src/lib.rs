//! The secret broker. It ends a server's TLS for the destinations that secrets are bound to, puts each real value in
//! its stand-in's place in a request, and the stand-in back wherever the reply shows the value.
//!
//! Each connection of the server's has one of its own to the host, in the same version of HTTP, and ends with it.

mod authority;
mod bodies;
mod exchange;
mod host_check;
mod route;
mod swap;
mod tls;
mod websocket;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use sealcask_manifests::{Error, Result};
use sealcask_supervisor::{BoundSecret, Passage};
use tokio::runtime::{Builder, Runtime};

use authority::Authority;
use host_check::HostCheck;
use swap::Swaps;

/// With one thread, no request waits for another thread to wake.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("broker").enable_all().build());

struct Broker {
    authority: Authority,
    host_check: Arc<HostCheck>,
    secrets: Vec<Held>,
    /// From every real value to its stand-in.
    hiding: Swaps,
}

struct Held {
    secret: BoundSecret,
    revealing: Swaps,
    was_sent: AtomicBool,
}

/// `added_roots` are certificates in PEM that count beside this machine's own.
pub fn start(secrets: &[BoundSecret], added_roots: &str) -> Result<Arc<dyn sealcask_supervisor::Broker>> {
    let cannot_start = |cause| Error::other("cannot start the secret broker").with("cause", cause);
    let held = |secret: &BoundSecret| Held {
        revealing: Swaps::default().with(secret.stand_in.as_bytes(), secret.real.as_bytes()),
        secret: secret.clone(),
        was_sent: false.into(),
    };
    let hiding = |all: Swaps, it: &BoundSecret| all.with_base64(it.real.as_bytes(), it.stand_in.as_bytes());
    Ok(Arc::new(Broker {
        authority: Authority::new().map_err(cannot_start)?,
        host_check: Arc::new(HostCheck::new(added_roots)),
        secrets: secrets.iter().map(held).collect(),
        hiding: secrets.iter().fold(Swaps::default(), hiding),
    }))
}

impl sealcask_supervisor::Broker for Broker {
    fn authority(&self) -> String {
        self.authority.pem()
    }

    fn carry(self: Arc<Self>, passage: Passage) {
        match &*RUNTIME {
            Ok(runtime) => drop(runtime.block_on(runtime.spawn(tls::carry(self, passage)))),
            Err(cause) => (passage.report)(format!("cannot start the secret broker: {cause}")),
        }
    }

    fn take_sent(&self) -> Vec<&str> {
        let sent = self.secrets.iter().filter(|held| held.was_sent.swap(false, Ordering::Relaxed));
        sent.map(|held| held.secret.name.as_str()).collect()
    }
}
