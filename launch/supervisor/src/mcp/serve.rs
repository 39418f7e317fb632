//! Serving one server on our own standard streams.

use sealcask_manifests::Result;

use super::console::Console;
use super::pipes::Wait;
use super::session::Session;

pub(super) fn serve(mut session: Session) -> Result<u8> {
    let mut console = Console::open()?;
    loop {
        console.send(session.take_messages());
        session.record_events();
        console.log(session.take_log());
        if let Some(status) = session.status() {
            return console.finish().map(|()| status);
        }
        let mut wait = Wait::default();
        console.watch(&mut wait, session.has_room());
        session.watch(&mut wait, console.appetite());
        let ready = wait.run()?;
        console.advance(&ready, |frame| session.client_sent(frame));
        if let Some(ending) = console.ending() {
            session.end(ending);
        }
        session.advance(&ready)?;
    }
}
