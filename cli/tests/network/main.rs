//! The network allowlist, against servers that each test starts in a network namespace of its own.
#![allow(clippy::unwrap_used)]

mod broker;
mod callers;
mod endings;
mod far_ends;
mod outbound;
mod secret_sources;
mod signing_in;

use std::net::{TcpListener, UdpSocket};
use std::process::Command;

use sealcask_testkit::{Run, tool};
use serde_json::json;

use callers::{Caller, with_node_caller, with_python_caller};
use far_ends::{PUBLIC_ADDRESS, authority, echo_server, https_server, proxy_server, redis_server};

#[test]
fn fetch_and_a_database_driver_connect_with_no_proxy_variable() {
    with_node_caller(|user| {
        let (_https, _redis) = (https_server(user), redis_server(user));
        let grants = "--net api.test:443 --net db.test:6379 --net localhost:6379 --ca-file ca.pem";
        let mut caller = Caller::start(user, grants, &[]);
        assert!(caller.call("fetch", json!({"url": "https://api.test/"})).contains("s_server"));
        for host in ["db.test", "localhost", "127.0.0.1"] {
            assert_eq!(caller.call("redis", json!({"host": host, "port": 6379})), "from the jail");
        }
        assert!(!caller.call("environment", json!({})).to_lowercase().contains("proxy"));
        caller.finish().succeeds().never_shows("denied");
        Command::new(tool("redis-cli")).args(["get", "key"]).run().prints("from the jail");
    });
}

#[test]
fn httpx_connects_and_trusts_only_the_authorities_that_it_is_given() {
    with_python_caller(|user| {
        let _https = https_server(user);
        let get = |grants| Caller::start(user, grants, &[]).call("fetch", json!({"url": "https://api.test/"}));
        assert!(get("--net api.test:443 --ca-file ca.pem").contains("s_server"));
        assert!(get("--net api.test:443").contains("CERTIFICATE_VERIFY_FAILED"));
    });
}

#[test]
fn with_no_rule_nothing_is_reached_and_no_query_leaves() {
    with_node_caller(|user| {
        let name_server = UdpSocket::bind("0.0.0.0:53").unwrap();
        let listener = TcpListener::bind("0.0.0.0:7000").unwrap();
        let mut caller = Caller::start(user, "", &[]);
        for _ in 0..2 {
            let failure = caller.call("fetch", json!({"url": "https://secret.leak.test/"}));
            assert!(failure.contains("ENOTFOUND") && failure.contains("--net secret.leak.test:443"), "{failure}");
        }
        for host in ["127.0.0.1", PUBLIC_ADDRESS] {
            assert!(caller.call("tcp", json!({"host": host, "port": 7000})).contains("ECONNREFUSED"));
        }
        assert!(caller.call("ask", json!({"name": "leak.test", "server": PUBLIC_ADDRESS})).contains("failed"));
        assert_eq!(caller.call("own", json!({"port": 7001})), "itself");

        let outcome = caller.finish().says("--net localhost:7000").says(&format!("--net {PUBLIC_ADDRESS}:7000"));
        assert_eq!(outcome.never_shows(":7001").stderr.matches("`--net secret.leak.test:443").count(), 1);
        name_server.set_nonblocking(true).and(listener.set_nonblocking(true)).unwrap();
        assert!(name_server.recv(&mut [0; 512]).is_err() && listener.accept().is_err());
    });
}

#[test]
fn a_rule_covers_only_its_own_names_and_port() {
    with_node_caller(|user| {
        let _servers = [7000, 7001].map(echo_server);
        let mut caller = Caller::start(user, "--net api.test:7000 --net db.test:7001 --net *.a.test:7000", &[]);
        let mut reach = |host, port| caller.call("tcp", json!({"host": host, "port": port, "send": "!"}));
        assert_eq!(reach("api.test", 7000), "hello!");
        assert_eq!(reach("public.a.test", 7000), "hello!");
        assert!(reach("api.test", 7001).contains("--net api.test:7001"));
        assert!(reach("api.test", 7002).contains("--net api.test:7002"));
        assert!(reach("a.test", 7000).contains("not that name itself; allow it with `--net a.test:7000`"));
        assert!(reach(PUBLIC_ADDRESS, 7000).contains("denied"));
        user.sealcask(&["run", "caller", "--net", "api.test"]).exits(2).says("`host:port`");
    });
}

#[test]
fn a_wildcard_or_public_never_leads_to_a_local_address() {
    with_node_caller(|user| {
        let (_server, untouched) = (echo_server(7000), TcpListener::bind("0.0.0.0:7001").unwrap());
        for grants in ["--net *.a.test:7000 --net *.a.test:7001", "--net public"] {
            let mut caller = Caller::start(user, grants, &[]);
            assert_eq!(caller.call("tcp", json!({"host": "public.a.test", "port": 7000})), "hello");
            for host in ["loopback.a.test", "private.a.test", "127.0.0.1", "::ffff:127.0.0.1", "0.0.0.0"] {
                assert!(caller.call("tcp", json!({"host": host, "port": 7001})).contains("denied"), "{host}");
            }
        }
        let mut caller = Caller::start(user, "--net public", &[]);
        assert_eq!(caller.call("tcp", json!({"host": PUBLIC_ADDRESS, "port": 7000})), "hello");
        untouched.set_nonblocking(true).unwrap();
        assert!(untouched.accept().is_err());
    });
}

#[test]
fn a_tls_hello_for_another_site_is_not_passed_on() {
    with_node_caller(|user| {
        let _https = https_server(user);
        let mut caller = Caller::start(user, "--net api.test:443 --ca-file ca.pem", &[]);
        let mut hello = |name| caller.call("hello", json!({"host": "api.test", "port": 443, "servername": name}));
        assert_eq!(hello("api.test"), "connected");
        assert!(hello("other.test").contains("its TLS hello names other.test"));
        assert!(hello("").contains("its TLS hello names no server"));
    });
}

#[test]
fn streams_pass_whole_whoever_speaks_first() {
    with_node_caller(|user| {
        let _server = echo_server(7000);
        let mut caller = Caller::start(user, "--net api.test:7000 --net api.test:7001", &[]);
        assert_eq!(caller.call("greeting", json!({"host": "api.test", "port": 7000})), "hello");
        let echoed = caller.call("tcp", json!({"host": "api.test", "port": 7000, "send": "0123456", "times": 300_000}));
        assert!(echoed == format!("hello{}", "0123456".repeat(300_000)));
        assert!(caller.call("greeting", json!({"host": "api.test", "port": 7001})).contains("ECONNRESET"));
        caller.finish().says("cannot connect to api.test:7001: Connection refused");
    });
}

#[test]
fn the_launchers_proxy_is_used_and_stays_hidden() {
    with_node_caller(|user| {
        let (_server, requests) = (echo_server(7000), proxy_server(3128, 7000));
        let variables = [("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:3128"), ("NO_PROXY", "db.test")];
        let grants = "--net behind.test:443 --net db.test:7000 --net localhost:7000 --net *.a.test:443";
        let mut caller = Caller::start(user, grants, &variables);
        for (host, port) in [("behind.test", 443), ("db.test", 7000), ("localhost", 7000), ("public.a.test", 443)] {
            assert_eq!(caller.call("tcp", json!({"host": host, "port": port})), "hello", "{host}");
        }
        assert!(caller.call("tcp", json!({"host": "private.a.test", "port": 443})).contains("denied"));
        assert!(!caller.call("environment", json!({})).contains(":3128"));
        caller.finish().never_shows("hunter2");
        let requests: Vec<String> = requests.try_iter().collect();
        assert_eq!(requests.len(), 2);
        assert!(requests[0].starts_with("CONNECT behind.test:443 ") && requests[0].contains("Basic bWU6aHVudGVyMg=="));
        assert!(requests[1].starts_with(&format!("CONNECT {PUBLIC_ADDRESS}:443 ")));
    });
}

#[test]
fn a_ca_file_without_a_certificate_is_an_error() {
    with_node_caller(|user| {
        authority(user);
        user.sealcask(&["run", "caller", "--ca-file", "key.pem"]).exits(114).says("key.pem").says("no PEM certificate");
    });
}

#[test]
fn denied_destinations_past_the_audit_logs_limit_are_counted() {
    with_node_caller(|user| {
        let mut caller = Caller::start(user, "--net api.test:7000", &[]);
        for turn in 0..350 {
            caller.call("tcp", json!({"host": format!("n{}.denied.test", turn % 300), "port": 7000}));
        }
        caller.finish().succeeds();
        let denials = user.sealcask(&["audit", "show", "--kind", "denial"]).succeeds().stdout.lines().count();
        assert_eq!((denials, &user.sealcask(&["audit", "verify", "--json"]).json()["missing"]), (256, &json!(44)));
    });
}
