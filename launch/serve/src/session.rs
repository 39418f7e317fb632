//! One session: the supervisor's thread that tends its jails, and the socket to it.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Body, Flaw, Id, Line, Message, Object, protocol};
use sealcask_host::Shared;
use sealcask_manifests::{IoContext, Result};
use sealcask_supervisor::{Caller, Console};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc, oneshot};

use crate::refusal::Refusal;
use crate::streams::{MAX_OPEN, Piece, Route, Stream, Streams};

/// A client that takes nothing for this long loses its session, which it holds up meanwhile.
const READER_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Session {
    pub(crate) caller: Caller,
    to_server: mpsc::Sender<String>,
    streams: Mutex<Streams>,
    closing: Notify,
}

/// What comes back for one HTTP request.
pub(crate) struct Exchange {
    pub(crate) pieces: mpsc::Receiver<Piece>,
    /// Without sessions, closing a response cancels its request.
    cancels: Option<(Arc<Session>, Id)>,
}

impl Session {
    /// `running` is held until every process of the session is gone.
    pub(crate) fn start(shared: &Arc<Shared>, running: OwnedSemaphorePermit, warn: fn(&str)) -> Result<Arc<Self>> {
        let (ours, theirs) = UnixStream::pair().cannot("start", "a session")?;
        let (caller, (tell_end, end)) = (Caller::default(), oneshot::channel());
        let (console, shared) =
            (Console::over(theirs.into_std().cannot("start", "a session")?, caller.clone())?, Arc::clone(shared));
        let tend = move || {
            let _running = running;
            let outcome = shared.serve(console).map_err(|error| error.summary()).inspect_err(|reason| warn(reason));
            let _ = tell_end
                .send(outcome.map_or_else(|reason| reason, |status| format!("the server exited with status {status}")));
        };
        std::thread::Builder::new().name("session".into()).spawn(tend).cannot("start", "a session")?;
        let ((to_server, lines), (input, output)) = (mpsc::channel(1), ours.into_split());
        let session = Arc::new(Self { caller, to_server, streams: Mutex::new(Streams::new()), closing: Notify::new() });
        let relaying = Arc::clone(&session);
        tokio::spawn(async move {
            tokio::select! {
                () = relaying.closing.notified() => {}
                () = feed(output, lines) => {}
                () = relaying.distribute(input, end) => {}
            }
        });
        Ok(session)
    }

    pub(crate) fn streams(&self) -> MutexGuard<'_, Streams> {
        self.streams.lock()
    }

    /// Its servers get the end of their input, then TERM and KILL.
    pub(crate) fn close(&self, reason: &str) {
        self.streams().close(reason);
        self.closing.notify_one();
    }

    pub(crate) async fn send(
        self: &Arc<Self>,
        messages: &[Message<'_>],
        takes_events: bool,
    ) -> Result<Exchange, Refusal> {
        let ids = Vec::from_iter(
            messages.iter().filter_map(|it| if let Body::Request { id, .. } = &it.body { Some(id) } else { None }),
        );
        // Room comes first, so that a client who gives up meanwhile leaves no request that the server never gets.
        let room = self.to_server.reserve().await;
        let mut streams = self.streams();
        let (Ok(room), None) = (room, &streams.end) else {
            let reason = streams.end.as_deref().unwrap_or("the session has ended");
            return Err(Refusal::about(
                ids.first().copied(),
                StatusCode::SERVICE_UNAVAILABLE,
                Code::Unavailable,
                reason,
            ));
        };
        if !streams.has_room_for(ids.len()) {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the session is past the limit of {MAX_OPEN} open requests"),
            ));
        }
        if let Some((_, id)) = ids.iter().enumerate().find(|(at, id)| streams.is_in_use(id) || ids[..*at].contains(id))
        {
            return Err(Refusal::bad_request(Flaw::id_in_use((*id).clone()).reply()));
        }
        let (sender, pieces) = mpsc::channel(Stream::capacity(ids.len()));
        let (stream, mut lines, mut cancels) = (Stream { pieces: sender, takes_events }, String::new(), None);
        for message in messages {
            let (line, id) = streams.client_sent(message, &stream);
            lines.extend([&line, "\n"]);
            cancels = id.filter(|_| streams.is_stateless).map(|id| (Arc::clone(self), id));
        }
        room.send(lines);
        Ok(Exchange { pieces, cancels })
    }

    /// For the messages that are about no request.
    pub(crate) fn listen(&self) -> Exchange {
        let (sender, pieces) = mpsc::channel(Stream::capacity(0));
        let mut streams = self.streams();
        if streams.end.is_none() {
            streams.listen(Stream { pieces: sender, takes_events: true });
        }
        Exchange { pieces, cancels: None }
    }

    async fn distribute(&self, input: OwnedReadHalf, end: oneshot::Receiver<String>) {
        // The guard has bounded each line.
        let mut lines = BufReader::with_capacity(64 << 10, input).split(b'\n');
        while let Ok(Some(bytes)) = lines.next_segment().await {
            let line = Line::new(bytes.trim_ascii_end());
            let routes = Vec::from_iter(
                line.parts().into_iter().flat_map(Message::parse).map(|it| self.streams().server_sent(&it)),
            );
            for route in routes {
                match route {
                    Route::To(stream, piece) => {
                        if tokio::time::timeout(READER_PATIENCE, stream.send(piece)).await.is_err() {
                            return self.close("its client has stopped reading a response");
                        }
                    }
                    Route::Back(line) => drop(self.to_server.send(line + "\n").await),
                    Route::Nowhere => {}
                }
            }
        }
        self.close(&end.await.unwrap_or_default());
    }
}

/// It never ends by itself: what the server has last said is still to be read.
async fn feed(mut output: OwnedWriteHalf, mut lines: mpsc::Receiver<String>) {
    while let Some(lines) = lines.recv().await {
        let _ = output.write_all(lines.as_bytes()).await;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some((session, id)) = self.cancels.take().filter(|(session, id)| session.streams().abandon(id)) {
            let notice = write::notification(protocol::CANCELLED, Object::default().with("requestId", id.as_json()));
            tokio::spawn(async move { session.to_server.send(notice + "\n").await });
        }
    }
}
