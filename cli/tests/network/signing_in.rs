//! `--listen`, and the pages that a server asks to have opened.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use sealcask_testkit::{McpSession, Run, User, in_own_network, installed_from_npm, sealed_npm_with, tool};
use serde_json::{Value, json};

use crate::callers::{BINARY, Caller, with_node_caller};
use crate::far_ends::listening_on;

fn initialize(session: &mut McpSession, capabilities: Value) -> u64 {
    let client = json!({"name": "test", "version": "1"});
    session
        .ask("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client}))
}

#[test]
fn mcp_remote_signs_in_and_keeps_its_token() {
    let sealed =
        sealed_npm_with(BINARY, "remote", &["npm:mcp-remote@0.18.3", "--skip-check", "it needs its remote server"]);
    let sdk = installed_from_npm("@modelcontextprotocol/sdk@1.32.3");
    in_own_network(|| {
        let user = User::new(BINARY);
        user.write("protected.cjs", include_str!("protected.cjs"));
        std::os::unix::fs::symlink(sdk.join("node_modules"), user.path("node_modules")).unwrap();
        let _server = listening_on(7000, &user, "node", "protected.cjs");
        user.command(["trust", "add"]).arg(sealed.join("key.pub")).run().succeeds();
        user.command(["install"]).arg(sealed.join("remote.cask")).run().succeeds();
        let grants = "remote --net localhost:7000 --listen 7001 -- http://localhost:7000/mcp 7001";
        let start = || McpSession::start(user.command(format!("run {grants}").split(' ')));

        let mut first = start();
        let greeting = initialize(&mut first, json!({"elicitation": {"url": {}}}));
        let question = first.receive(|message| message["method"] == "elicitation/create");
        first.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}));
        let browse = "fetch(process.argv[1]).then((page) => console.log(page.status, page.url))";
        let page = question["params"]["url"].as_str().unwrap();
        Command::new(tool("node")).args(["-e", browse, page]).run().prints("200 http://localhost:7001/oauth/callback");
        assert_eq!(
            first.receive(|message| message["id"] == greeting)["result"]["serverInfo"]["name"]
                .as_str()
                .map(|it| &it[..9]),
            Some("protected")
        );
        first.finish();

        user.command(format!("approve --yes {grants}").split(' ')).run().succeeds().never_shows("open a page");
        let mut second = start();
        second.initialize();
        assert!(
            second.call("whoami", json!({}))["result"]["content"][0]["text"].as_str().unwrap().starts_with("client ")
        );
        second.finish().never_shows("open a page");
    });
}

#[test]
fn only_a_port_that_is_listened_on_leads_into_the_jail() {
    with_node_caller(|user| {
        let taken = TcpListener::bind("127.0.0.1:7002").unwrap();
        let mut caller = Caller::start(user, "--listen 7001 --listen 7002", &[]);
        caller.code(
            "for (const [port, host] of [[7001, '127.0.0.1'], [7002, '::1'], [7003, '127.0.0.1']])
               await once(net.createServer((it) => it.once('data', (data) => it.end(`got ${data}`))).listen(port, host), 'listening')",
        );
        let exchange = |address: &str| {
            let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
            stream.write_all(b"code").and_then(|()| stream.read_to_string(&mut reply)).map(|_| reply)
        };
        for address in ["127.0.0.1:7001", "[::1]:7001"].repeat(100) {
            assert_eq!(exchange(address).unwrap(), "got code");
        }
        assert!(exchange("127.0.0.1:7003").is_err() && exchange("172.31.0.1:7001").is_err());
        caller.0.await_stderr("another program listens on port 7002");
        drop(taken);
        assert_eq!(std::iter::repeat_with(|| exchange("127.0.0.1:7002")).flatten().next().unwrap(), "got code");
        caller.finish().succeeds();
        assert!(TcpListener::bind("127.0.0.1:7001").is_ok());
        user.sealcask(&["run", "caller", "--listen", "443", "--net", "api.test:443"]).exits(2).says("port 443");
    });
}

#[test]
fn a_page_to_open_reaches_the_user_and_nothing_else_does() {
    with_node_caller(|user| {
        let open = |program: &str, address: &str| json!({"text": format!("return require('child_process').spawnSync({program}, ['{address}']).status")});
        let page = "https://id.test/?redirect_uri=http%3A%2F%2Flocalhost%3A7001%2Fback";
        let mut caller = Caller::start(user, "", &[]);
        let said = caller.call("run", open("'xdg-open'", page));
        assert!(said.starts_with('0') && said.contains(page) && said.contains("`--listen 7001`"), "{said}");
        let message = caller.0.receive(|message| message["method"] == "notifications/message");
        assert!(message["params"]["data"].as_str().unwrap().ends_with(page));
        for other in ["file:///etc/passwd", "javascript:alert(1)", "https://bank.test@evil.test/"] {
            let said = caller.call("run", open("process.env.BROWSER", other));
            assert!(said.contains("nothing was opened") && !said.contains(other), "{said}");
        }
        caller.finish().says(page).never_shows("passwd");

        let mut session = McpSession::start(user.command(["run", "caller"]));
        session.initialize_with(json!({"elicitation": {}}));
        session.call("run", open("process.env.BROWSER", page));
        let question = session.receive(|message| message["method"] == "elicitation/create");
        assert!(question["params"]["message"].as_str().unwrap().contains("a page of id.test"));
    });
}
