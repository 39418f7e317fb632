//! What a launch may need from outside the core. The binary plugs it in; without that, such a launch is refused.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::sync::{Arc, OnceLock};

use sealcask_manifests::{Error, NetRule, Result};

static PLUGS: OnceLock<Plugs> = OnceLock::new();

pub struct Plugs {
    pub broker: StartBroker,
    /// Gives the value that is kept under a key.
    pub keyring: fn(&str) -> Result<Vec<u8>>,
}

/// It is given the certificates of every `--ca-file` too.
pub type StartBroker = fn(&[BoundSecret], &str) -> Result<Arc<dyn Broker>>;

/// The part of a secret that stays outside the jail. It has no `Debug`.
#[derive(Clone)]
pub struct BoundSecret {
    pub name: String,
    pub real: String,
    /// It is as long, and differs only in its letters and digits.
    pub stand_in: String,
    pub hosts: BTreeSet<NetRule>,
}

/// Carries one jail's connections to the destinations that secrets are bound to.
pub trait Broker: Send + Sync {
    /// The certificate that the server is to trust, in PEM.
    fn authority(&self) -> String;

    /// Returns when the connection has ended.
    fn carry(self: Arc<Self>, passage: Passage);

    /// The names of the secrets that have gone into a request since the last call.
    fn take_sent(&self) -> Vec<&str>;
}

pub struct Passage {
    pub inside: TcpStream,
    pub outside: TcpStream,
    /// What has been read from `inside`.
    pub opening: Vec<u8>,
    pub destination: NetRule,
    /// The name or address that the host's certificate must be for. `None` for plain HTTP.
    pub server_name: Option<String>,
    /// Takes the reason why a request failed, or went without its secret.
    pub report: Box<dyn Fn(String) + Send + Sync>,
}

impl Plugs {
    pub fn plug_in(self) {
        PLUGS.get_or_init(|| self);
    }

    pub(crate) fn get() -> Result<&'static Self> {
        PLUGS.get().ok_or_else(|| Error::other("this program has no secret broker and no keyring"))
    }
}

impl BoundSecret {
    pub fn may_go_to(&self, destination: &NetRule) -> bool {
        self.hosts.iter().any(|host| host.clone().by_usual_name().covers(&destination.clone().by_usual_name()))
    }

    /// `cause` says why its value was not sent.
    pub fn advice(&self, cause: &str) -> String {
        let (name, hosts) = (&self.name, Vec::from_iter(self.hosts.iter().map(NetRule::to_string)).join(", "));
        format!(
            "the server has only a stand-in for {name}, which becomes the real value in the headers and query of \
             requests to {hosts}, and {cause}; the user can name other hosts with `--secret-host {name}=HOST:PORT`, or \
             hand the server the real value with `--secret-host {name}=none`"
        )
    }
}
