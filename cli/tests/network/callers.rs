//! Sealed servers that make connections on request.

use sealcask_testkit::{McpSession, Outcome, User, ensure_built, in_own_network};
use serde_json::{Value, json};

use crate::far_ends::name_the_hosts;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");
const SPEC: (&str, &str) = ("sealcask.toml", "name = 'caller'\nsource = 'path:.'\nbefore = '2026-12-01'\n");

pub(crate) fn with_node_caller(test: impl FnOnce(&User)) {
    let package = r#"{"name": "caller", "version": "1.0.0", "bin": "caller.js", "dependencies": {"ioredis": "5"}}"#;
    with_caller("node-caller", &[SPEC, ("package.json", package), ("caller.js", include_str!("caller.js"))], test);
}

pub(crate) fn with_python_caller(test: impl FnOnce(&User)) {
    let project =
        "[project]\nname = 'caller'\nversion = '1'\ndependencies = ['httpx']\nscripts.caller = 'caller:main'\n";
    with_caller("python-caller", &[SPEC, ("pyproject.toml", project), ("caller.py", include_str!("caller.py"))], test);
}

/// Runs `test` in its own network, as a user who has the project installed as `caller`.
fn with_caller(key: &str, files: &[(&str, &str)], test: impl FnOnce(&User)) {
    let key = format!("{key}-{}", &sealcask_manifests::Sha256::of(format!("{files:?}").as_bytes()).hex()[..8]);
    let sealed = ensure_built(BINARY, &key, |folder| {
        let user = User::sealing(BINARY);
        files.iter().for_each(|(name, content)| drop(user.write(name, content)));
        user.sealcask(&["lock"]).succeeds();
        user.sealcask(&["build", "-o", "caller.cask"]).succeeds();
        user.trust_and_install(&user.path("caller.cask"));
        for kept in ["config", "store"] {
            let mut copy = std::process::Command::new("cp");
            assert!(copy.arg("-a").arg(user.sealcask_home().join(kept)).arg(folder).status().unwrap().success());
        }
    });
    in_own_network(|| {
        let user = User::new(BINARY);
        std::fs::create_dir_all(user.sealcask_home()).unwrap();
        for kept in ["config", "store"] {
            let _ = std::fs::remove_dir_all(user.sealcask_home().join(kept));
            std::os::unix::fs::symlink(sealed.join(kept), user.sealcask_home().join(kept)).unwrap();
        }
        name_the_hosts(&user);
        test(&user);
    });
}

pub(crate) struct Caller(pub(crate) McpSession);

impl Caller {
    pub(crate) fn start(user: &User, grants: &str, variables: &[(&str, &str)]) -> Self {
        let mut command = user.command(["run", "caller"].into_iter().chain(grants.split_whitespace()));
        command.envs(variables.iter().copied());
        let mut session = McpSession::start(command);
        session.initialize();
        Self(session)
    }

    /// All the text of the result.
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> String {
        let reply = self.0.call(tool, arguments);
        let content = reply["result"]["content"].as_array().unwrap_or_else(|| panic!("{reply}"));
        content.iter().filter_map(|part| part["text"].as_str()).collect()
    }

    /// The value of the body of a JavaScript function in the server, past the guard's redaction.
    #[track_caller]
    pub(crate) fn code(&mut self, text: &str) -> String {
        from_hex(&self.call("code", json!({ "text": text })))
    }

    /// Does not wait for the result.
    pub(crate) fn ask(&mut self, tool: &str, arguments: Value) -> u64 {
        self.0.ask("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub(crate) fn reply_to(&mut self, id: u64) -> Value {
        self.0.receive(|message| message["id"] == id)
    }

    pub(crate) fn finish(self) -> Outcome {
        self.0.finish()
    }
}

/// What follows the hex stays as it is.
pub(crate) fn from_hex(text: &str) -> String {
    let (digits, rest) = text.split_at(text.find(['s', 'i']).unwrap_or(text.len()));
    let bytes = digits.as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16));
    String::from_utf8(bytes.collect::<Result<_, _>>().expect(text)).expect(text) + rest
}
