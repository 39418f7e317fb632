//! How connections end: whole or with a reset, and without keeping their place.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use sealcask_testkit::{Run, User, tool};
use serde_json::json;

use crate::callers::{Caller, with_node_caller};

const UPLOAD_BYTES: usize = 20_000_000;

/// The server exits as soon as its kernel has taken the last byte.
fn start_upload(user: &User) -> (Caller, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:7000").unwrap();
    let mut caller = Caller::start(user, "--net api.test:7000", &[]);
    caller.ask("upload", json!({"host": "api.test", "port": 7000, "bytes": UPLOAD_BYTES}));
    (caller, listener.accept().unwrap().0)
}

fn read_slowly(mut stream: &TcpStream, mut each: impl FnMut(usize)) -> Result<usize, ErrorKind> {
    let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
    loop {
        match stream.read(&mut buffer).map_err(|cause| cause.kind())? {
            0 => return Ok(total),
            length => total += length,
        }
        each(total);
        thread::sleep(Duration::from_millis(4));
    }
}

#[test]
fn an_upload_outlives_its_server() {
    with_node_caller(|user| {
        let (caller, far_end) = start_upload(user);
        let reader = thread::spawn(move || read_slowly(&far_end, |_| ()));
        caller.finish().never_shows("reset a connection");
        assert_eq!(reader.join().unwrap(), Ok(UPLOAD_BYTES));
    });
}

#[test]
fn an_upload_that_is_cut_short_ends_in_a_reset() {
    with_node_caller(|user| {
        let (caller, far_end) = start_upload(user);
        far_end.peek(&mut [0]).unwrap();
        // That kills sealcask.
        drop(caller);
        assert_eq!(read_slowly(&far_end, |_| ()), Err(ErrorKind::ConnectionReset));

        // Bytes sent to a closed socket make its kernel drop what it had yet to send.
        let (_caller, far_end) = start_upload(user);
        let mut was_reset = false;
        let received = read_slowly(&far_end, |total| {
            was_reset |= total > UPLOAD_BYTES / 2 && (&far_end).write(b"progress").is_err();
        });
        assert!(was_reset || received.is_err() || received == Ok(UPLOAD_BYTES), "{received:?}");
    });
}

#[test]
fn a_far_end_that_stops_reading_is_reset_and_named() {
    with_node_caller(|user| {
        // The server's kernel can then take the whole upload, and the relay's cannot.
        let sizes = |name, sizes| std::fs::write(format!("/proc/sys/net/ipv4/tcp_{name}"), sizes).unwrap();
        sizes("wmem", "4096 4096 4096");
        sizes("rmem", "4096 4096 4096");
        let listener = TcpListener::bind("127.0.0.1:7000").unwrap();
        let mut caller = Caller::start(user, "--net api.test:7000", &[]);
        caller.ask("upload", json!({"host": "api.test", "port": 7000, "bytes": 500_000}));
        caller.finish().says("api.test:7000 did not take all that was sent");
        assert_eq!(read_slowly(&listener.accept().unwrap().0, |_| ()), Err(ErrorKind::ConnectionReset));
    });
}

#[test]
fn closed_connections_give_way_and_one_that_awaits_its_reply_does_not() {
    with_node_caller(|user| {
        let [patient, deaf] = [7000, 7001].map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap());
        let (keep, _kept) = mpsc::channel();
        thread::spawn(move || {
            deaf.incoming().flatten().try_for_each(|mut stream| keep.send((stream.write_all(b"hello"), stream)))
        });
        let mut caller = Caller::start(user, "--net api.test:7000 --net api.test:7001", &[]);
        let question = caller.ask("tcp", json!({"host": "api.test", "port": 7000, "send": "?"}));
        let mut asked = patient.accept().unwrap().0;
        assert_eq!(io::read_to_string(&asked).unwrap(), "?");

        let turns = json!({"host": "api.test", "port": 7001, "times": 300, "bytes": 1});
        assert_eq!(caller.call("abandon", turns), "done");
        asked.write_all(b"late").unwrap();
        drop(asked);
        assert_eq!(caller.reply_to(question)["result"]["content"][0]["text"], "late");
    });
}

#[test]
fn an_idle_connection_is_kept_alive() {
    with_node_caller(|user| {
        let listener = TcpListener::bind("127.0.0.1:7000").unwrap();
        let mut caller = Caller::start(user, "--net api.test:7000", &[]);
        let greeting = caller.ask("greeting", json!({"host": "api.test", "port": 7000}));
        let mut far_end = listener.accept().unwrap().0;
        far_end.write_all(b"hello").unwrap();
        caller.reply_to(greeting);
        Command::new(tool("ss")).args(["-tno", "dport", "7000"]).run().prints("keepalive");
    });
}
