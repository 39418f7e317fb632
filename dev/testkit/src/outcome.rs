//! Running a program and making claims about what it did.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

#[derive(Debug)]
pub struct Outcome {
    pub(crate) command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    /// Runs to the end with `input` on stdin.
    fn run_with_input(&mut self, input: &[u8]) -> Outcome;

    fn run(&mut self) -> Outcome {
        self.run_with_input(b"")
    }
}

impl Run for Command {
    fn run_with_input(&mut self, input: &[u8]) -> Outcome {
        let command = format!("{:?} {:?}", self.get_program(), self.get_args().collect::<Vec<_>>());
        let spawned = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|cause| panic!("cannot start {command}: {cause}"));
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // A program may exit without reading.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { command, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        self.claim(self.code == Some(code), &format!("exit {code}"));
        self
    }

    /// Claims that stdout contains `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        self.claim(self.stdout.contains(text), &format!("{text:?} on stdout"));
        self
    }

    /// Claims that stderr contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        self.claim(self.stderr.contains(text), &format!("{text:?} on stderr"));
        self
    }

    /// Claims that neither stream contains `text`.
    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        self.claim(!self.stdout.contains(text) && !self.stderr.contains(text), &format!("no {text:?}"));
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let parsed = serde_json::from_str(&self.stdout);
        self.claim(parsed.is_ok(), "JSON on stdout");
        parsed.unwrap()
    }

    #[track_caller]
    fn claim(&self, holds: bool, expected: &str) {
        let Self { command, code, stdout, stderr } = self;
        assert!(
            holds,
            "expected {expected} from {command}\nexit: {code:?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}"
        );
    }
}
