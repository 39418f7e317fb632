//! `sealcask audit show` and `sealcask audit verify`

use std::collections::VecDeque;

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use sealcask_host::Host;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{CutOff, Error, Result, Sha256, Span};
use sealcask_supervisor::{Audit, AuditEvent, AuditRecord, AuditSummary};
use serde_json::{Value, json};

use crate::output;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the records, oldest first
    Show(ShowArgs),
    /// Check the hash chain, and print its head to keep elsewhere
    Verify(VerifyArgs),
}

#[derive(Args)]
pub(crate) struct ShowArgs {
    /// Only records of these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = PossibleValuesParser::new(AuditEvent::KINDS))]
    kind: Vec<String>,
    /// Only records about these servers
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    server: Vec<String>,
    /// Only calls and routing decisions for this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only records since a date, an RFC 3339 time, or this long ago (as in 15m or 2d)
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Print only the last N records that match
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Exit 113 if a record that matches is of one of these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = PossibleValuesParser::new(AuditEvent::KINDS))]
    fail_on: Vec<String>,
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// The head that an earlier run printed; the log must still hold that record
    #[arg(long, value_name = "HASH", value_parser = parse_head)]
    head: Option<Sha256>,
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        let audit = Audit::new(Host::of_this_user()?.places(), Default::default());
        match self {
            Self::Show(args) => args.run(&audit),
            Self::Verify(args) => args.run(&audit),
        }
    }
}

impl ShowArgs {
    fn run(self, audit: &Audit) -> Result<()> {
        let (mut kept, mut alarming) = (VecDeque::new(), 0);
        let chain = audit.read(None, |record| {
            let event = json!(record.event);
            let is_match = self.matches(&record, &event);
            // What the log could not write may have been anything.
            let hides_any = matches!(record.event, AuditEvent::Gap { .. })
                && record.server.is_empty()
                && self.since.is_none_or(|since| record.time >= since);
            alarming += usize::from(self.fail_on.iter().any(|kind| hides_any || (is_match && event["kind"] == *kind)));
            if !is_match {
                return Ok(());
            }
            if self.last.is_none() && !output::is_json() {
                return output::report(line(&record));
            }
            kept.push_back(record);
            kept.drain(..kept.len().saturating_sub(self.last.unwrap_or(usize::MAX)));
            Ok(())
        });
        output::data(&kept)?;
        kept.iter().try_for_each(|record| output::report(line(record)))?;
        // An alert that a removed line could silence would be no alert.
        let missing = chain?.missing;
        if missing > 0 {
            output::warning(format!(
                "the log is missing {missing} record(s); `--kind gap,recovery` shows when and why"
            ));
        }
        match alarming {
            0 => Ok(()),
            count => {
                let (kinds, or_gaps) = (self.fail_on.join(" or "), if missing > 0 { ", or gaps" } else { "" });
                Err(Error::refused(format!("the audit log has records of the kind {kinds}{or_gaps}"))
                    .with("count", count))
            }
        }
    }

    fn matches(&self, record: &AuditRecord, event: &Value) -> bool {
        (self.kind.is_empty() || self.kind.iter().any(|kind| event["kind"] == *kind))
            && (self.server.is_empty() || self.server.contains(&record.server))
            && self.tool.as_ref().is_none_or(|tool| event["tool"] == *tool)
            && self.since.is_none_or(|since| record.time >= since)
    }
}

impl VerifyArgs {
    fn run(self, audit: &Audit) -> Result<()> {
        let summary = audit.read(self.head, |_| Ok(()))?;
        if summary.torn_bytes > 0 {
            output::warning("the last line is unfinished, as after a crash; the next record will drop it and say so");
        }
        if output::is_json() {
            return output::report_json(&summary);
        }
        let AuditSummary { records, head, missing, waiting, .. } = summary;
        let verdict = head.map(|head| format!("the chain holds\n  records: {records}\n  head:    {head}"));
        let gaps =
            format!("  missing: {missing} left out or lost; `sealcask audit show --kind gap,recovery` has each gap");
        let lines = [
            verdict.or_else(|| Some("the audit log is empty".to_owned())),
            (missing > 0).then_some(gaps),
            (waiting > 0).then(|| format!("  waiting: {waiting} for the next writer to put in the chain")),
        ];
        output::report(lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
    }
}

fn line(record: &AuditRecord) -> String {
    let event = json!(record.event);
    let fields = event.as_object().into_iter().flatten().filter(|(key, _)| *key != "kind");
    let fields: String = fields.map(|(key, value)| format!(" {key}={}", word(value))).collect();
    let is_about_bundle = ["launch", "approval", "install", "removal"].iter().any(|kind| event["kind"] == *kind);
    let digest = record.digest.filter(|_| is_about_bundle).map(|digest| digest.to_string());
    let who = [("digest", &digest), ("client", &record.client), ("caller", &record.caller)];
    let who: String =
        who.iter().filter_map(|(key, value)| Some(format!(" {key}={}", word(&json!(value.as_ref()?))))).collect();
    let (kind, server) = (word(&event["kind"]), word(&json!(record.server)));
    one_line(&format!("{:.0} {kind:8} {server}{fields}{who}", record.time)).into_owned()
}

/// Text that is no plain word is JSON with no `=` left in it, so that not even `grep` takes it for a field.
fn word(value: &Value) -> String {
    let is_plain = |character: char| character.is_ascii_graphic() && !"=\"\\".contains(character);
    let plain = value.as_str().filter(|text| text.chars().all(is_plain));
    plain.map_or_else(|| value.to_string().replace('=', "\\u003d"), str::to_owned)
}

fn parse_since(text: &str) -> Result<Timestamp> {
    let ago = |span: Span| Timestamp::now().checked_sub(span.duration()).unwrap_or(Timestamp::MIN);
    text.parse().map(ago).or_else(|_| text.parse().map(|CutOff(time)| time)).map_err(|_: Error| {
        Error::usage("it is neither a time nor a span").help("write 2026-12-01, 2026-12-01T09:00:00Z, 15m or 2d")
    })
}

fn parse_head(text: &str) -> Result<Sha256> {
    format!("sha256:{}", text.trim().trim_start_matches("sha256:")).parse()
}
