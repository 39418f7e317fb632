//! The hosts and servers of a test's own network.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use sealcask_testkit::{Run, User, mount_over, tool};

/// Not a special-purpose address. It and [`PRIVATE_ADDRESS`] exist only in the test's namespace.
pub(crate) const PUBLIC_ADDRESS: &str = "172.32.0.1";
const PRIVATE_ADDRESS: &str = "172.31.0.1";

pub(crate) fn name_the_hosts(user: &User) {
    for address in [PUBLIC_ADDRESS, PRIVATE_ADDRESS] {
        Command::new(tool("ip")).args(["address", "add", address, "dev", "lo"]).run().succeeds();
    }
    let hosts = format!(
        "127.0.0.1 localhost api.test other.test db.test loopback.a.test\n{PUBLIC_ADDRESS} public.a.test a.test\n{PRIVATE_ADDRESS} private.a.test\n"
    );
    mount_over("/etc/hosts", &user.write("hosts", hosts));
    mount_over("/etc/resolv.conf", &user.write("resolv.conf", "nameserver 127.0.0.1\n"));
}

pub(crate) struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub(crate) fn listening_on(port: u16, user: &User, program: &str, args: &str) -> Running {
    let mut command = Command::new(tool(program));
    let mut running =
        Running(user.configure(&mut command).args(args.split(' ')).stdout(Stdio::null()).spawn().unwrap());
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(running.0.try_wait().unwrap().is_none(), "{program} ended");
        thread::sleep(Duration::from_millis(10));
    }
    running
}

/// Writes `ca.pem`, a self-signed certificate for `api.test` and `other.test`, and its `key.pem`.
pub(crate) fn authority(user: &User) {
    let args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem -subj /CN=test \
                -addext subjectAltName=DNS:api.test,DNS:other.test";
    user.configure(&mut Command::new(tool("openssl"))).args(args.split(' ')).run().succeeds();
}

pub(crate) fn https_server(user: &User) -> Running {
    authority(user);
    listening_on(443, user, "openssl", "s_server -accept 127.0.0.1:443 -cert ca.pem -key key.pem -www")
}

pub(crate) fn api_server(user: &User) -> Running {
    authority(user);
    user.write("api.js", include_str!("api.js"));
    user.write("requests.log", "");
    listening_on(443, user, "node", "api.js")
}

pub(crate) fn redis_server(user: &User) -> Running {
    listening_on(6379, user, "redis-server", "--bind 127.0.0.1 --port 6379")
}

fn serve(port: u16, handle: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> thread::JoinHandle<()> {
    let listener = TcpListener::bind(("0.0.0.0", port)).unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let handle = handle.clone();
            thread::spawn(move || handle(client));
        }
    })
}

fn copy_to_end(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
}

/// Says "hello" first, and then repeats what it is told.
pub(crate) fn echo_server(port: u16) -> thread::JoinHandle<()> {
    serve(port, |mut client| client.write_all(b"hello").and_then(|()| copy_to_end(&client, &client)))
}

/// Leads every tunnel to one port of loopback, and reports each request.
pub(crate) fn proxy_server(port: u16, leads_to: u16) -> Receiver<String> {
    let (report, requests) = mpsc::channel();
    serve(port, move |mut client| {
        let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        report.send(head.collect::<Vec<_>>().join("\n")).unwrap();
        let far_end = TcpStream::connect(("127.0.0.1", leads_to))?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        thread::scope(|scope| {
            scope.spawn(|| copy_to_end(&client, &far_end));
            copy_to_end(&far_end, &client)
        })
    });
    requests
}
