//! `sealcask call`

use std::io::{self, IsTerminal, Read};

use clap::Args;
use sealcask_guard::wire::{Object, to_value};
use sealcask_host::{BundleRef, LaunchOptions};
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{ByteSize, Error, ErrorKind, IoContext, Result, json, text};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::run::launcher;
use crate::output;

#[derive(Args)]
pub(crate) struct CallArgs {
    /// A .cask file, an installed NAME, or NAME@sha256:DIGEST
    bundle: BundleRef,
    /// The tool's name
    tool: String,
    /// The arguments as a JSON object, or `-` to read that from stdin
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    options: LaunchOptions,
}

impl CallArgs {
    pub(super) fn run(self) -> Result<()> {
        let arguments = self.read_arguments()?;
        let json = launcher(&self.bundle, &self.options)?.call(&self.tool, &arguments)?;
        let result = to_value(&json).unwrap_or_default();
        let shown = if output::is_json() { json::escape_hidden(json) } else { as_text(&result) };
        let shown = shown.strip_suffix('\n').unwrap_or(&shown);
        if io::stdout().is_terminal() && !output::is_json() {
            output::report(shown)?;
        } else {
            output::write_stdout(format!("{shown}\n").as_bytes())?;
        }
        if result["isError"] == true {
            return Err(Error::other(format!("the call of `{}` failed; its result is on stdout", self.tool)));
        }
        Ok(())
    }

    /// The JSON on one line, spelt as it was given.
    fn read_arguments(&self) -> Result<String> {
        let given = if self.arguments == "-" { read_stdin()? } else { self.arguments.clone() };
        let advice = r#"give one JSON object, in single quotes for the shell: '{"path": "a.txt"}'"#;
        json::check(given.as_bytes(), "the JSON of the arguments").map_err(|error| {
            let is_json = serde_json::from_str::<IgnoredAny>(&given).is_ok();
            if is_json { error } else { error.with_kind(ErrorKind::Usage).help(advice) }
        })?;
        Object::parse(&given).ok_or_else(|| Error::usage("the arguments are not a JSON object").help(advice))?;
        Ok(given.replace(['\n', '\r'], " "))
    }
}

fn read_stdin() -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), MAX_MESSAGE_BYTES as u64);
    if io::stdin().take(limit + 1).read_to_end(&mut bytes).cannot("read", "standard input")? > MAX_MESSAGE_BYTES {
        return Err(Error::malformed(format!("the arguments are past the limit of {} for a message", ByteSize(limit))));
    }
    Ok(text::decode(&bytes)?.text)
}

fn as_text(result: &Value) -> String {
    let block = |block: &Value| {
        let field = |key| block[key].as_str().or(block["resource"][key].as_str());
        field("text").map(str::to_owned).unwrap_or_else(|| {
            let facts: Vec<&str> = ["type", "mimeType", "uri"].into_iter().filter_map(field).collect();
            format!("[{}; see --json]", facts.join(", "))
        })
    };
    match (result["content"].as_array().filter(|blocks| !blocks.is_empty()), result.get("structuredContent")) {
        (Some(blocks), _) => blocks.iter().map(block).collect::<Vec<_>>().join("\n"),
        (None, structured) => structured.map(Value::to_string).unwrap_or_default(),
    }
}
