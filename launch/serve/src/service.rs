//! Listening, from the first connection to the end of the last jail.

use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sealcask_host::Shared;
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{ByteSize, Error, IoContext, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::Settings;
use crate::door::Door;
use crate::endpoint::Endpoint;
use crate::mirrored::Mirrored;
use crate::sessions::Sessions;

const MAX_CONNECTIONS: usize = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// It is also how long an unused connection is kept, which should be longer than an ingress keeps its own.
const HEAD_PATIENCE: Duration = Duration::from_secs(75);
const TICK: Duration = Duration::from_millis(100);
const TOKEN_PERIOD: Duration = Duration::from_secs(1);
/// A server gets KILL after four seconds.
const END_PATIENCE: Duration = Duration::from_secs(5);

pub struct Service {
    listener: std::net::TcpListener,
    address: SocketAddr,
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    endpoint: Arc<Endpoint>,
    is_told_to_stop: Arc<AtomicBool>,
}

impl Service {
    /// It starts no server yet.
    pub fn bind(shared: Shared, settings: Settings) -> Result<Self> {
        let wanted = resolve(&settings)?;
        if settings.max_body.0 > MAX_MESSAGE_BYTES as u64 {
            return Err(Error::usage(format!(
                "`--max-body` is past the limit of {} for a message",
                ByteSize(MAX_MESSAGE_BYTES as u64)
            )));
        }
        sealcask_jail::probe()?;
        // Each session takes dozens. A jail has its own limit.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })
            .cannot("raise", "the limit on open files")?;
        let is_told_to_stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&is_told_to_stop)).cannot("catch", "signals")?;
        }
        let listener = std::net::TcpListener::bind(wanted).cannot("listen on", wanted.to_string())?;
        // The library's own queue is too short for all sessions to begin at once.
        rustix::net::listen(&listener, MAX_CONNECTIONS as i32).cannot("listen on", wanted.to_string())?;
        let address = listener
            .set_nonblocking(true)
            .and_then(|()| listener.local_addr())
            .cannot("listen on", wanted.to_string())?;
        let (shared, settings) = (Arc::new(shared), Arc::new(settings));
        let endpoint = Endpoint {
            door: Door::new(&settings, address)?,
            sessions: Sessions::new(Arc::clone(&shared), Arc::clone(&settings)),
            mirrored: Mirrored::of(&shared.tools()),
            lacks_stateless_revision: shared.lacks_stateless_revision(),
            max_body: settings.max_body,
            is_draining: AtomicBool::new(false),
        };
        Ok(Self { listener, address, shared, settings, endpoint: Arc::new(endpoint), is_told_to_stop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns when it has drained: after a signal, or with the reason why the policy now refuses the server.
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().cannot("start", "serving")?;
        runtime.block_on(async {
            let listener = self
                .listener
                .try_clone()
                .and_then(TcpListener::from_std)
                .cannot("listen on", self.address.to_string())?;
            let (closing, _) = watch::channel(());
            let accepting = tokio::spawn(accept(listener, Arc::clone(&self.endpoint), closing.clone()));
            let outcome = self.tend().await;
            self.endpoint.is_draining.store(true, Ordering::Relaxed);
            let deadline = Instant::now().checked_add(self.settings.drain);
            while outcome.is_ok() && self.endpoint.sessions.is_busy() && deadline.is_none_or(|at| Instant::now() < at) {
                sleep(TICK).await;
            }
            accepting.abort();
            closing.send_replace(());
            let reason = outcome.as_ref().map_or_else(Error::summary, |()| "the server has shut down".to_owned());
            let _ = timeout(END_PATIENCE, async {
                tokio::join!(self.endpoint.sessions.close_all(&reason), closing.closed())
            })
            .await;
            outcome
        })
    }

    async fn tend(&self) -> Result<()> {
        let mut tokens_read = Instant::now();
        while !self.is_told_to_stop.load(Ordering::Relaxed) {
            self.shared.follow_policy()?;
            if tokens_read.elapsed() >= TOKEN_PERIOD {
                tokens_read = Instant::now();
                let failure = self.endpoint.door.refresh().err();
                failure
                    .inspect(|error| (self.settings.warn)(&format!("nobody is let in for now: {}", error.summary())));
            }
            self.endpoint.sessions.tend(&self.endpoint.door);
            sleep(TICK).await;
        }
        Ok(())
    }
}

fn resolve(Settings { address, token_file, .. }: &Settings) -> Result<SocketAddr> {
    let found = address.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    let found = found.ok_or_else(|| {
        Error::usage(format!("`{address}` is not an address"))
            .help("write it as `127.0.0.1:8000`, `0.0.0.0:8000` or `[::]:8000`")
    })?;
    if token_file.is_none() && !found.ip().to_canonical().is_loopback() {
        return Err(Error::usage(format!("with no token file, only loopback is served, and not {found}"))
            .help("pass `--token-file FILE`"));
    }
    Ok(found)
}

async fn accept(listener: TcpListener, endpoint: Arc<Endpoint>, closing: watch::Sender<()>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&room).acquire_owned().await {
        // With no descriptor to spare, the connection waits in the kernel.
        let Ok((stream, _)) = listener.accept().await else {
            sleep(TICK).await;
            continue;
        };
        let (endpoint, closing) = (Arc::clone(&endpoint), closing.subscribe());
        tokio::spawn(async move {
            let _place = place;
            converse(stream, &endpoint, closing).await;
        });
    }
}

async fn converse(stream: TcpStream, endpoint: &Endpoint, mut closing: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| async { Ok::<_, Infallible>(endpoint.answer(request).await) });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
