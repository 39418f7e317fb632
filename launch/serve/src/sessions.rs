//! The sessions that callers have, and the started ones that wait for a caller. None is ever handed out twice.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use parking_lot::Mutex;
use sealcask_host::Shared;
use sealcask_manifests::{Error, Result, Sha256};
use sealcask_supervisor::Memory;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::Settings;
use crate::door::{Door, Holder};
use crate::refusal::Refusal;
use crate::session::Session;

/// A start takes every core, so it waits until the session that has used up a spare has had its first replies.
const REFILL_AFTER: Duration = Duration::from_millis(200);
/// After a spare has failed to start, or has ended by itself.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// A session's holder and its id. It has none under the revision without sessions.
pub(crate) type Key = (Sha256, Option<String>);

pub(crate) struct Sessions {
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    /// One for each that may have processes: a session that has ended has them for some seconds more.
    running: Arc<Semaphore>,
    capacity: u32,
    table: Mutex<Table>,
}

struct Table {
    taken: BTreeMap<Key, Arc<Session>>,
    spares: VecDeque<Arc<Session>>,
    refill_at: Instant,
    /// By the holder. Without sessions a client does not learn that its jails were ended, so its routes must not either.
    memories: BTreeMap<Sha256, Memory>,
}

impl Sessions {
    pub(crate) fn new(shared: Arc<Shared>, settings: Arc<Settings>) -> Self {
        let capacity = (2 * settings.max_sessions.get().min(1 << 20) + usize::from(settings.warm)) as u32;
        let table = Table {
            taken: BTreeMap::new(),
            spares: VecDeque::new(),
            refill_at: Instant::now(),
            memories: BTreeMap::new(),
        };
        Self {
            shared,
            settings,
            running: Arc::new(Semaphore::new(capacity as usize)),
            capacity,
            table: Mutex::new(table),
        }
    }

    pub(crate) fn find(&self, key: &Key) -> Option<Arc<Session>> {
        self.table.lock().taken.get(key).filter(|session| is_alive(session)).cloned()
    }

    /// The one with that key, which is made if there is none.
    pub(crate) fn ensure(&self, key: Key, holder: &Holder) -> Result<Arc<Session>, Refusal> {
        if let Some(session) = self.find(&key) {
            return Ok(session);
        }
        let unavailable = |reason: String| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason);
        // A spare was started under the last whole policy, and the next may refuse it.
        block_in_place(|| self.shared.check_policies_are_whole()).map_err(|error| unavailable(error.summary()))?;
        let mut table = self.table.lock();
        if let Some(session) = table.taken.get(&key).filter(|session| is_alive(session)) {
            return Ok(Arc::clone(session));
        }
        table.taken.retain(|_, session| is_alive(session));
        if table.taken.len() >= self.settings.max_sessions.get() && !table.make_room_for(&key.0) {
            return Err(unavailable(format!(
                "the server has reached its limit of {} sessions",
                self.settings.max_sessions
            )));
        }
        let spare = std::iter::from_fn(|| table.spares.pop_front()).find(|spare| is_alive(spare));
        let session = spare.map_or_else(|| self.start(), Ok).map_err(|error| unavailable(error.summary()))?;
        holder.name.iter().for_each(|name| session.caller.is_held_by(name));
        if key.1.is_none() {
            session.caller.goes_on_with(table.memories.entry(key.0).or_default().clone());
        }
        let mut streams = session.streams();
        (streams.is_stateless, streams.last_used) = (key.1.is_none(), Instant::now());
        drop(streams);
        table.refill_at = Instant::now() + REFILL_AFTER;
        table.taken.insert(key, Arc::clone(&session));
        Ok(session)
    }

    /// How many have a caller, and how many wait for one.
    pub(crate) fn counts(&self) -> (usize, usize) {
        let table = self.table.lock();
        (table.taken.values().filter(|it| is_alive(it)).count(), table.spares.iter().filter(|it| is_alive(it)).count())
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.table.lock().taken.values().any(|session| session.streams().is_busy())
    }

    /// Ends those that are idle or whose token is gone, and starts a spare if one is due.
    pub(crate) fn tend(&self, door: &Door) {
        let mut table = self.table.lock();
        for ((holder, _), session) in &table.taken {
            let is_idle =
                Some(session.streams()).is_some_and(|it| !it.is_busy() && it.last_used.elapsed() >= self.settings.idle);
            if door.has_withdrawn(holder) {
                session.close("its token has been withdrawn");
            } else if is_idle {
                session.close("the session was idle for too long");
            }
        }
        table.taken.retain(|_, session| is_alive(session));
        if !table.spares.iter().all(|spare| is_alive(spare)) {
            table.spares.retain(|spare| is_alive(spare));
            table.refill_at = Instant::now() + RETRY_AFTER;
        }
        if table.spares.len() < self.settings.warm.into() && table.refill_at <= Instant::now() {
            match self.start() {
                Ok(spare) => table.spares.push_back(spare),
                Err(error) => {
                    (self.settings.warn)(&format!("no session is started ahead for now: {}", error.summary()));
                    table.refill_at = Instant::now() + RETRY_AFTER;
                }
            }
        }
    }

    /// Returns when no process of any is left.
    pub(crate) async fn close_all(&self, reason: &str) {
        {
            let table = self.table.lock();
            table.taken.values().chain(&table.spares).for_each(|session| session.close(reason));
        }
        let _all = self.running.acquire_many(self.capacity).await;
    }

    fn start(&self) -> Result<Arc<Session>> {
        let running = Arc::clone(&self.running)
            .try_acquire_owned()
            .map_err(|_| Error::other("too many sessions are still ending"))?;
        Session::start(&self.shared, running, self.settings.warn)
    }
}

impl Table {
    /// Ends the longest unused session of whoever has the most, if they would still have as many as `holder`.
    fn make_room_for(&mut self, holder: &Sha256) -> bool {
        let mut counts = BTreeMap::from([(*holder, 0)]);
        self.taken.keys().for_each(|(other, _)| *counts.entry(*other).or_default() += 1);
        let spare =
            self.taken.iter().filter(|((other, _), it)| counts[other] > counts[holder] + 1 && !it.streams().is_busy());
        let chosen = spare.min_by_key(|((other, _), it)| (std::cmp::Reverse(counts[other]), it.streams().last_used));
        let ended = chosen.map(|(key, _)| key.clone()).and_then(|key| self.taken.remove(&key));
        ended.inspect(|session| session.close("it has made room for another caller")).is_some()
    }
}

fn is_alive(session: &Session) -> bool {
    session.streams().end.is_none()
}
