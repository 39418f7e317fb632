//! Asking the probing server (programs/probe.c) to try things.

use std::process::Command;

use sealcask_testkit::{McpSession, Outcome};
use serde_json::json;

use crate::processes::eventually;

/// A session, and the name that the probe's tool has in it.
pub(crate) struct Probe(McpSession, &'static str);

impl Probe {
    pub(crate) fn start(command: Command) -> Self {
        let mut session = McpSession::start(command);
        session.initialize();
        Self(session, "attempt")
    }

    /// The gateway must call its server `probe`.
    pub(crate) fn behind_gateway(command: Command) -> Self {
        Self(Self::start(command).0, "probe__attempt")
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.pid()
    }

    /// The whole reply, with whatever sealcask has added to it.
    pub(crate) fn reply_to(&mut self, words: &str) -> String {
        self.0.call(self.1, json!({ "words": words })).to_string()
    }

    /// What was found, or the name of the errno.
    pub(crate) fn attempt(&mut self, words: &str) -> Result<String, String> {
        let reply = self.0.call(self.1, json!({ "words": words }));
        let text = reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{words}: {reply}"));
        text.strip_prefix("ok ").map(|found| found.trim_end().to_owned()).ok_or_else(|| text.trim_end().to_owned())
    }

    #[track_caller]
    pub(crate) fn does(&mut self, words: &str) -> String {
        match self.attempt(words) {
            Ok(found) => found,
            Err(errno) => panic!("{words} failed with {errno}"),
        }
    }

    #[track_caller]
    pub(crate) fn fails(&mut self, words: &str, errno: &str) {
        assert_eq!(self.attempt(words), Err(errno.to_owned()), "{words}");
    }

    /// Does not wait for the answer.
    pub(crate) fn ask(&mut self, words: &str) {
        self.0.ask("tools/call", json!({"name": self.1, "arguments": {"words": words}}));
    }

    /// Waits until stderr has said each of these.
    #[track_caller]
    pub(crate) fn runs_until_told(&self, texts: &[&str]) {
        for text in texts {
            eventually(text, || self.0.stderr_so_far().contains(text));
        }
    }

    pub(crate) fn ends_after(mut self, words: &str) -> Outcome {
        self.ask(words);
        self.wait()
    }

    pub(crate) fn wait(self) -> Outcome {
        self.0.wait()
    }

    pub(crate) fn finish(self) -> Outcome {
        self.0.finish()
    }
}
