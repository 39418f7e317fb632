//! Serving one server on our own standard streams.

use sealcask_access::Right;
use sealcask_manifests::Result;
use signal_hook::consts::SIGTERM;

use super::console::Console;
use super::pipes::Wait;
use super::session::{Ending, Running, Session};

pub(super) fn serve(start: impl Fn(Vec<Right>) -> Result<Running> + Clone + Send + 'static) -> Result<u8> {
    let mut session = Session::default();
    session.start(start.clone())?;
    let mut console = Console::open()?;
    loop {
        console.send(session.take_messages());
        let report = session.settle();
        console.log(report.log);
        let starts_again = report.is_outdated && console.ending() <= Some(Ending::Drained);
        if let Some(end) = session.take_failure().map(Err).or(report.status.filter(|_| !starts_again).map(Ok)) {
            return console.finish().and(end);
        }
        if report.status.is_some() {
            session.start(start.clone())?;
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
