//! A client that speaks raw JSON-RPC to a running command, for what an SDK would not send or show.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Outcome;

const PATIENCE: Duration = Duration::from_secs(180);

pub struct McpSession {
    command: String,
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    /// Lines that came while a reply was awaited.
    passed_over: VecDeque<String>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: Option<JoinHandle<()>>,
    requests: u64,
}

impl McpSession {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, mut stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let collected = Arc::new(Mutex::new(Vec::new()));
        let collecting = Arc::clone(&collected);
        let stderr_reader = thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let count @ 1.. = stderr.read(&mut chunk).unwrap() {
                collecting.lock().unwrap().extend(&chunk[..count]);
            }
        });
        Self {
            command: format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>()),
            stdin: child.stdin.take(),
            child,
            lines,
            passed_over: VecDeque::new(),
            stderr: collected,
            stderr_reader: Some(stderr_reader),
            requests: 0,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stderr_so_far(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap()).into_owned()
    }

    pub fn await_stderr(&mut self, text: &str) {
        let until = Instant::now() + PATIENCE;
        while !self.stderr_so_far().contains(text) {
            if Instant::now() > until
                || self.stderr_reader.as_ref().unwrap().is_finished() && !self.stderr_so_far().contains(text)
            {
                self.fail(&format!("stderr never had {text:?}"));
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// The handshake of a client with no capabilities. Returns the server's result.
    pub fn initialize(&mut self) -> Value {
        self.initialize_with(json!({}))
    }

    pub fn initialize_with(&mut self, capabilities: Value) -> Value {
        let client = json!({"name": "test", "version": "1"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
        let result = self.request("initialize", params)["result"].take();
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        result
    }

    /// The names on every page of the list.
    pub fn tool_names(&mut self) -> Vec<String> {
        let (mut names, mut params) = (Vec::new(), json!({}));
        loop {
            let page = self.request("tools/list", params)["result"].take();
            names
                .extend(page["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()));
            let Some(cursor) = page.get("nextCursor") else { return names };
            params = json!({"cursor": cursor});
        }
    }

    /// The whole reply, with its `result` or `error`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The whole reply, with its `result` or `error`.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        self.receive(|message| message["id"] == id && message.get("method").is_none())
    }

    /// Sends a request, and returns its id without waiting.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    pub fn send(&mut self, line: impl ToString) {
        if self.stdin.as_ref().unwrap().write_all((line.to_string() + "\n").as_bytes()).is_err() {
            self.fail("the command stopped reading");
        }
    }

    /// The first message that is `wanted`. Others are kept for later.
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let parse =
            |line: &str| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON on stdout: {line}"));
        if let Some(index) = self.passed_over.iter().position(|line| wanted(&parse(line))) {
            return parse(&self.passed_over.remove(index).unwrap());
        }
        loop {
            let line =
                self.lines.recv_timeout(PATIENCE).unwrap_or_else(|_| self.fail("the awaited message never came"));
            match parse(&line) {
                message if wanted(&message) => return message,
                _ => self.passed_over.push_back(line),
            }
        }
    }

    /// Closes stdin and waits for the exit. Stdout holds the lines that nobody received.
    pub fn finish(mut self) -> Outcome {
        self.stdin = None;
        self.outcome()
    }

    /// Waits for the exit with stdin still open.
    pub fn wait(mut self) -> Outcome {
        self.outcome()
    }

    fn outcome(&mut self) -> Outcome {
        let code = self.child.wait().unwrap().code();
        let stdout = self.passed_over.drain(..).chain(self.lines.iter()).map(|line| line + "\n").collect();
        self.stderr_reader.take().unwrap().join().unwrap();
        let stderr = self.stderr_so_far();
        Outcome { command: self.command.clone(), code, stdout, stderr }
    }

    fn fail(&mut self, why: &str) -> ! {
        let _ = self.child.kill();
        panic!("{why}: {:#?}", self.outcome());
    }
}

impl Drop for McpSession {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
