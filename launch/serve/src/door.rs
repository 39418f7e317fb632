//! Who may come in, and how often.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hyper::header::{AUTHORIZATION, HOST, HeaderMap, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{StatusCode, Uri};
use parking_lot::Mutex;
use sealcask_manifests::{Error, Result, Sha256};
use tokio::sync::Semaphore;

use crate::Settings;
use crate::refusal::Refusal;
use crate::tokens::{self, MIN_TOKEN_BYTES, Tokens};

/// How far ahead of its rate a holder may be.
const BURST: Duration = Duration::from_secs(10);
const BODIES_AT_ONCE: usize = 64;
/// A file that is being saved has no token for a moment, and that ends no session.
const READS_WHILE_SAVING: u32 = 2;
/// Everyone, where there is no token file.
const ANYONE: Sha256 = Sha256([0; 32]);

pub(crate) struct Door {
    origins: Vec<String>,
    port: u16,
    /// The time that one request uses up.
    cost: Duration,
    min_token_bytes: usize,
    token_file: Option<PathBuf>,
    holders: Mutex<BTreeMap<Sha256, Arc<Holder>>>,
    /// How many reads in a row have given no token.
    failed_reads: AtomicU32,
}

/// Whoever has one token.
pub(crate) struct Holder {
    pub(crate) id: Sha256,
    pub(crate) name: Option<String>,
    /// Bounds the memory that their requests take on the way in.
    pub(crate) bodies: Semaphore,
    /// When the requests so far will have been paid for.
    paid_at: Mutex<Instant>,
}

impl Holder {
    fn new(id: Sha256, name: Option<String>) -> Arc<Self> {
        Arc::new(Self { id, name, bodies: Semaphore::new(BODIES_AT_ONCE), paid_at: Mutex::new(Instant::now()) })
    }
}

impl Door {
    pub(crate) fn new(settings: &Settings, address: SocketAddr) -> Result<Self> {
        let is_local = address.ip().to_canonical().is_loopback();
        let origin = |text: &String| {
            let uri = text
                .parse::<Uri>()
                .ok()
                .filter(|uri| uri.scheme().is_some() && uri.path() == "/" && !text.contains('*'));
            uri.map(|_| text.trim_end_matches('/').to_ascii_lowercase()).ok_or_else(|| {
                Error::usage(format!("`{text}` is not an origin")).help("write it as `https://chat.example.com`")
            })
        };
        let door = Self {
            origins: settings.origins.iter().map(origin).collect::<Result<_>>()?,
            port: address.port(),
            cost: Duration::from_secs(1) / settings.rate.get(),
            min_token_bytes: if is_local { 0 } else { MIN_TOKEN_BYTES },
            token_file: settings.token_file.clone(),
            holders: Mutex::new([(ANYONE, Holder::new(ANYONE, None))].into()),
            failed_reads: AtomicU32::new(0),
        };
        if let Some(file) = &door.token_file {
            door.let_in(tokens::read(file, door.min_token_bytes)?);
        }
        Ok(door)
    }

    /// Reads the token file again, unless it was a pipe. While that fails nobody comes in, and the first failure is given.
    pub(crate) fn refresh(&self) -> Result<()> {
        let Some(file) = self.token_file.as_ref().filter(|file| file.is_file() || !file.exists()) else {
            return Ok(());
        };
        let tokens = tokens::read(file, self.min_token_bytes);
        self.let_in(tokens.clone().unwrap_or_default());
        match tokens {
            Ok(_) => self.failed_reads.store(0, Relaxed),
            Err(error) if self.failed_reads.fetch_add(1, Relaxed) == 0 => return Err(error),
            Err(_) => {}
        }
        Ok(())
    }

    pub(crate) fn has_withdrawn(&self, holder: &Sha256) -> bool {
        let may_be_saving = (1..=READS_WHILE_SAVING).contains(&self.failed_reads.load(Relaxed));
        !may_be_saving && !self.holders.lock().contains_key(holder)
    }

    pub(crate) fn admit(&self, headers: &HeaderMap) -> Result<Arc<Holder>, Refusal> {
        let texts = |name| headers.get_all(name).iter().map(|value| value.to_str().unwrap_or_default());
        if !texts(ORIGIN).all(|origin| self.knows(origin)) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the request comes from a page of another origin; `--origin` allows one",
            ));
        }
        let id = if self.token_file.is_some() {
            let bearer = texts(AUTHORIZATION)
                .next()
                .and_then(|it| it.split_once(' '))
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            bearer.map(|(_, token)| Sha256::of(token.trim().as_bytes()))
        } else if texts(HOST).all(|host| host.parse().is_ok_and(|host| is_loopback(&host))) {
            Some(ANYONE)
        } else {
            // A page whose name now leads here sends no `Origin` with a GET.
            return Err(Refusal::new(StatusCode::FORBIDDEN, "with no token file, only a loopback name is served"));
        };
        let holder = id.and_then(|id| self.holders.lock().get(&id).cloned());
        let holder = holder.ok_or_else(|| {
            Refusal::new(StatusCode::UNAUTHORIZED, "send `Authorization: Bearer TOKEN` with a valid token")
        })?;
        let (now, mut paid_at) = (Instant::now(), holder.paid_at.lock());
        if *paid_at + self.cost > now + BURST {
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "this token is past the limit of `--rate`"));
        }
        *paid_at = now.max(*paid_at) + self.cost;
        drop(paid_at);
        Ok(holder)
    }

    fn knows(&self, origin: &str) -> bool {
        let is_ours = |uri: Uri| {
            uri.scheme_str() == Some("http")
                && uri.authority().is_some_and(|it| is_loopback(it) && it.port_u16().unwrap_or(80) == self.port)
        };
        self.origins.contains(&origin.to_ascii_lowercase()) || origin.parse().is_ok_and(is_ours)
    }

    fn let_in(&self, tokens: Tokens) {
        let mut holders = self.holders.lock();
        let known = std::mem::take(&mut *holders);
        let holder = |(id, name): (Sha256, String)| {
            let same = known.get(&id).filter(|known| known.name.as_ref() == Some(&name)).cloned();
            (id, same.unwrap_or_else(|| Holder::new(id, Some(name))))
        };
        *holders = tokens.into_iter().map(holder).collect();
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
