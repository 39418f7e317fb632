//! `sealcask status`

use clap::Args;
use sealcask_activity::{Activity, Denied, RunningServer};
use sealcask_adopt::{ChangedSource, changed_sources};
use sealcask_host::{Host, Pin};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{ByteSize, Name, Result};
use serde_json::json;

use crate::output;

#[derive(Args)]
pub(crate) struct StatusArgs {
    /// Only this server
    name: Option<Name>,
}

impl StatusArgs {
    pub(super) fn run(self) -> Result<()> {
        let host = Host::of_this_user()?;
        let activities = match &self.name {
            Some(name) => vec![host.activity(name)?],
            None => Activity::all(host.places())?,
        };
        let (mut running, mut denied) = (Vec::new(), Vec::new());
        for activity in &activities {
            running.extend(activity.running()?);
            denied.extend(activity.denied()?.into_iter().map(|it| (&activity.name, it)));
        }
        let describe = |(name, Denied { time, digest, what, right }): &(&Name, Denied)| json!({"name": name, "time": time, "digest": digest, "what": what, "grant": right.as_ref().map(|it| it.flag())});
        let changed = changed_sources(&host, self.name.as_ref())?;
        let denials = Vec::from_iter(denied.iter().map(describe));
        let fleet = host.fleet()?;
        let in_force =
            fleet.as_ref().map(|it| json!({"origin": it.origin, "serial": it.file.serial, "expires": it.file.expires}));
        output::data(&json!({"running": running, "denied": denials, "changed_sources": changed, "fleet": in_force}))?;
        if let Some(fleet) = fleet {
            output::report(one_line(&format!("the fleet is at serial {}, from {}", fleet.file.serial, fleet.origin)))?;
            fleet.file.check_is_current().err().inspect(|error| output::warning(error.summary()));
        }
        let table = output::table(["BUNDLE", "PID", "SINCE", "MEMORY", "GRANTS"], running.iter().map(cells));
        output::report(if running.is_empty() { "no server is running" } else { &table })?;
        for ChangedSource { name, path } in &changed {
            let line = format!("the source of {name} has changed, in {path}; `sealcask update {name}` takes that up");
            output::report(one_line(&line))?;
        }
        if denied.is_empty() {
            return Ok(());
        }
        let rows = denied.iter().map(|(name, it)| [name.to_string(), format!("{:.0}", it.time), it.what.clone()]);
        output::report(format_args!("\n{}", output::table(["NAME", "TIME", "LATELY DENIED OR WITHHELD"], rows)))?;
        output::note(
            "`sealcask allow` offers what was denied, and `sealcask approve NAME --withheld` shows what was withheld.",
        );
        Ok(())
    }
}

fn cells(server: &RunningServer) -> [String; 5] {
    [
        Pin { name: server.name.clone(), digest: server.digest }.short(),
        server.pid.to_string(),
        format!("{:.0}", server.since),
        ByteSize(server.memory_bytes).rounded().to_string(),
        if server.grants.is_empty() { "none".to_owned() } else { server.grants.join(", ") },
    ]
}
