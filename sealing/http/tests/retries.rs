//! Which failures are tried again, against servers on loopback.
#![cfg(test)]

use std::io::{Read, Write};
use std::net::TcpListener;

use reqwest::Method;
use reqwest::blocking::ClientBuilder;
use sealcask_http::{AttemptError, causes, client_builder, follow_redirects, retrying};
use sealcask_manifests::Error;

/// Gives each connection the next of `answers`, and all later ones the last. An empty one hangs up.
fn server(answers: &'static [&str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            assert!(stream.read(&mut [0; 8192]).unwrap() > 0);
            let answer = answers[number.min(answers.len() - 1)];
            if !answer.is_empty() {
                write!(stream, "HTTP/1.1 {answer}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").ok();
            }
        }
    });
    host
}

/// The number of attempts, and whether the last succeeded.
fn fetch(address: &str) -> (usize, bool) {
    let (client, mut attempts) = (ClientBuilder::from(client_builder().no_proxy()).build().unwrap(), 0);
    let outcome = retrying(|| {
        attempts += 1;
        let start = format!("{address}/?token=hunter2").parse().unwrap();
        let response = follow_redirects(&Method::GET, &start, None, |_, url, _| {
            client
                .get(url.clone())
                .send()
                .map_err(|cause| AttemptError::of_request(Error::other(causes(&cause)), &cause))
        })?;
        let refusal = AttemptError::of_answer(Error::other("refused"), response.status(), response.headers());
        if response.status().is_success() { Ok(()) } else { Err(refusal) }
    });
    assert!(!format!("{outcome:?}").contains("hunter2"), "{outcome:?}");
    (attempts, outcome.is_ok())
}

#[test]
fn a_busy_server_or_a_cut_connection_is_tried_again() {
    assert_eq!(fetch(&format!("http://{}", server(&["503 Busy", "", "200 OK"]))), (3, true));
    // The first handshake is cut, and the second meets a server with no TLS.
    assert_eq!(fetch(&format!("https://{}", server(&["", "200 OK"]))), (2, false));
}

#[test]
fn what_cannot_mend_itself_is_tried_once() {
    let lasting: [&[&str]; 5] = [
        &["403 No"],
        &["501 No"],
        &["429 Busy\r\nretry-after: 3600"],
        &["302 Found\r\nlocation: /again"],
        &["302 Found\r\nlocation: ftp://127.0.0.1/"],
    ];
    for answers in lasting {
        assert_eq!(fetch(&format!("http://{}", server(answers))), (1, false), "{answers:?}");
    }
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert_eq!(fetch(&format!("http://{closed}")), (1, false));
}
