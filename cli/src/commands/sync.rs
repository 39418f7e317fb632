//! `sealcask sync`

use clap::Args;
use sealcask_fleet::{Action, Change, Report};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, Result};

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct SyncArgs {
    /// A fleet file, or its oci:// reference
    #[arg(value_name = "FILE|REFERENCE")]
    fleet: String,
    /// Change nothing, and exit 113 if this machine differs from the file
    #[arg(long)]
    check: bool,
}

impl SyncArgs {
    pub(super) fn run(self) -> Result<()> {
        let sealer = Terminal::default().sealer(false)?;
        let report = if self.check {
            sealcask_fleet::check(&sealer, &self.fleet)
        } else {
            sealcask_fleet::sync(&sealer, &self.fleet)
        }?;
        output::data(&report)?;
        report.changes.iter().try_for_each(|change| output::report(line(change)))?;
        let Report { serial, previous_serial, signers, .. } = &report;
        if self.check && report.has_drift() {
            let in_force = previous_serial.map_or_else(|| "none".to_owned(), |serial| format!("serial {serial}"));
            return Err(Error::refused(format!("this machine has drifted from the fleet file of serial {serial}"))
                .with("in force", in_force)
                .help("run the command without `--check`"));
        }
        let signed = if signers.is_empty() { String::new() } else { format!(", signed by {}", signers.join(", ")) };
        let state = if report.has_drift() { "now matches" } else { "matches" };
        output::report(one_line(&format!("this machine {state} serial {serial}{signed}")))
    }
}

fn line(Change { name, action, from, to }: &Change) -> String {
    let verb = match action {
        Action::Install => "install",
        Action::Replace => "replace",
        Action::Repair => "repair",
        Action::Withdraw => "withdraw",
    };
    let digests = from.iter().filter(|_| from != to).chain(to).map(ToString::to_string);
    format!("{verb:8} {name}  {}", Vec::from_iter(digests).join(" -> "))
}
