//! Serving one server to one client.

use sealcask_access::Right;
use sealcask_manifests::Result;
use signal_hook::consts::SIGTERM;

use super::pipes::Wait;
use super::session::{Ending, Running, Session, Understudy};
use super::{Console, Launcher};

/// `start` is told whether the server starts later than this launch did.
pub(super) fn serve(
    mut launcher: Launcher,
    console: impl FnOnce() -> Result<Console>,
    understudy: Option<Understudy>,
    start: impl Fn(Vec<Right>, bool) -> Result<Running> + Clone + Send + 'static,
) -> Result<u8> {
    let starting = |is_later: bool| {
        let start = start.clone();
        move |rights| start(rights, is_later)
    };
    let mut session = Session::default();
    match understudy {
        Some(understudy) => session = Session::lazy(understudy),
        None => session.start(starting(false))?,
    }
    let mut console = console()?;
    launcher.guarded().serves(console.caller());
    loop {
        match session.is_stopped().then(|| launcher.verdict()).flatten() {
            Some(Ok(denied)) => session.forbid_tools(denied),
            Some(Err(refusal)) => session.fail(refusal),
            None => {}
        }
        console.send(session.take_messages());
        let report = session.settle();
        console.log(report.log);
        let starts_again = report.is_outdated && console.ending() <= Some(Ending::Drained);
        if let Some(end) = session.take_failure().map(Err).or(report.status.filter(|_| !starts_again).map(Ok)) {
            return console.finish().and(end);
        }
        if report.status.is_some() {
            session.start(starting(true))?;
        }
        let mut wait = Wait::default();
        console.watch(&mut wait, session.has_room());
        session.watch(&mut wait, console.room());
        wait.until(session.is_stopped().then(|| launcher.next_verdict()));
        let ready = wait.run()?;
        console.advance(&ready, |frame| session.client_sent(frame));
        if session.needs_server() && console.ending() <= Some(Ending::Drained) {
            session.start(starting(true))?;
        }
        console.ending().into_iter().for_each(|ending| session.stop(ending));
        if let Some(ending) = console.ending().filter(|_| session.is_stopped()) {
            console.send(session.take_messages());
            return console.finish().map(|()| if ending == Ending::Interrupted { 128 + SIGTERM as u8 } else { 0 });
        }
        session.advance(&ready)?;
    }
}
