//! A folder's files over HTTP, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

/// Gives the port. It lasts as long as the test process.
pub fn serve_folder(folder: PathBuf) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let folder = folder.clone();
            std::thread::spawn(move || {
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                let path = head.first()?.split([' ', '?']).nth(1)?.trim_start_matches('/');
                let (status, body) = std::fs::read(folder.join(path)).map_or((404, Vec::new()), |body| (200, body));
                let kind = if path.ends_with(".html") { "text/html" } else { "application/octet-stream" };
                let head = format!(
                    "HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                    body.len()
                );
                stream.write_all(&[head.into_bytes(), body].concat()).ok()
            });
        }
    });
    port
}
