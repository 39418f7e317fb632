//! Serving one server on our own standard streams.

use sealcask_manifests::Result;
use signal_hook::consts::SIGTERM;

use super::console::Console;
use super::pipes::Wait;
use super::session::{Running, Session};

pub(super) fn serve(start: impl FnOnce() -> Result<Running> + Send + 'static) -> Result<u8> {
    let mut session = Session::default();
    session.start(start)?;
    let mut console = Console::open()?;
    loop {
        console.send(session.take_messages());
        let report = session.settle();
        console.log(report.log);
        if let Some(end) = session.take_failure().map(Err).or(report.status.map(Ok)) {
            return console.finish().and(end);
        }
        let mut wait = Wait::default();
        console.watch(&mut wait, session.has_room());
        session.watch(&mut wait, console.room());
        let ready = wait.run()?;
        console.advance(&ready, |frame| session.client_sent(frame));
        console.ending().into_iter().for_each(|ending| session.stop(ending));
        if session.is_stopped() {
            // A signal came before the server had started.
            return Ok(128 + SIGTERM as u8);
        }
        session.advance(&ready)?;
    }
}
