//! `sealcask serve` on loopback, and raw requests to it.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder, Response};
use sealcask_testkit::{McpSession, Outcome, User};
use serde_json::{Value, json};

pub(crate) const ANN: &str = "token-of-ann-0123456789";
pub(crate) const BOB: &str = "token-of-bob-0123456789";

pub(crate) struct Served {
    process: McpSession,
    pub(crate) url: String,
    client: Client,
}

/// Someone with a token, and with a session if they have had a handshake.
#[derive(Clone)]
pub(crate) struct Visitor<'a> {
    served: &'a Served,
    pub(crate) token: &'static str,
    pub(crate) session: Option<String>,
}

impl Served {
    /// With the tokens of Ann and Bob, and no spare unless `words` ask for one.
    pub(crate) fn with_tokens(user: &User, words: &str) -> Self {
        user.write("tokens", format!("ann {ANN}\nbob {BOB}\n"));
        Self::start(
            user,
            &format!("--token-file tokens {} {words}", if words.contains("--warm") { "" } else { "--warm 0" }),
        )
    }

    pub(crate) fn start(user: &User, words: &str) -> Self {
        let mut process =
            McpSession::start(user.command(format!("serve --address 127.0.0.1:0 {words}").split_whitespace()));
        process.await_stderr("/mcp\n");
        let url =
            process.stderr_so_far().split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned();
        Self { process, url, client: Client::builder().no_proxy().timeout(None).build().unwrap() }
    }

    pub(crate) fn visitor(&self, token: &'static str) -> Visitor<'_> {
        Visitor { served: self, token, session: None }
    }

    pub(crate) fn health(&self) -> Response {
        self.client.get(self.url.replace("/mcp", "/healthz")).send().unwrap()
    }

    pub(crate) fn terminate(&self) {
        let pid = rustix::process::Pid::from_raw(self.process.pid() as i32).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    }

    pub(crate) fn wait(self) -> Outcome {
        self.process.wait()
    }
}

impl Visitor<'_> {
    pub(crate) fn request(&self, method: Method) -> RequestBuilder {
        let request = self
            .served
            .client
            .request(method, &self.served.url)
            .header("accept", "application/json, text/event-stream");
        let request = if self.token.is_empty() { request } else { request.bearer_auth(self.token) };
        self.session.iter().fold(request, |request, id| request.header("mcp-session-id", id))
    }

    pub(crate) fn post(&self, body: impl ToString) -> RequestBuilder {
        self.request(Method::POST).header("content-type", "application/json").body(body.to_string())
    }

    pub(crate) fn greeting(&self) -> RequestBuilder {
        let client = json!({"name": "raw", "version": "1"});
        self.post(request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        ))
    }

    pub(crate) fn greeted(mut self) -> Self {
        let response = self.greeting().send().unwrap();
        self.session = Some(response.headers()["mcp-session-id"].to_str().unwrap().to_owned());
        assert!(reply(response)["result"]["serverInfo"].is_object());
        assert_eq!(status(self.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))), 202);
        self
    }

    /// In its session, or else under 2026-07-28. The id is always 1, and so is the token of any progress.
    pub(crate) fn calling(&self, tool: &str, arguments: Value) -> RequestBuilder {
        let mut params = json!({"name": tool, "arguments": arguments, "_meta": {}});
        if tool.ends_with("slow") {
            params["_meta"]["progressToken"] = json!(1);
        }
        if self.session.is_some() {
            return self.post(request("tools/call", params));
        }
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        let post = self.post(request("tools/call", params));
        post.header("mcp-protocol-version", "2026-07-28").header("mcp-method", "tools/call").header("mcp-name", tool)
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Value {
        reply(self.calling(tool, arguments).send().unwrap())
    }

    pub(crate) fn state(&self) -> Value {
        serde_json::from_str(crate::rig::text(&self.call("state", json!({})))).unwrap()
    }
}

pub(crate) fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub(crate) fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

/// The one JSON value, or each event as it comes.
pub(crate) fn messages(response: Response) -> impl Iterator<Item = Value> {
    let lines = BufReader::new(response).lines().map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ").unwrap_or(&line)).ok())
}

pub(crate) fn reply(response: Response) -> Value {
    messages(response).last().unwrap()
}
