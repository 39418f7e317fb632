//! A server's wish to open a web page. Only the user opens it: an address can carry data out of the jail.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use sealcask_jail::OPENER;
use sealcask_manifests::{EntryKind, Manifest, Name, layout};
use url::Url;

const FOLDER: &str = "/cask/opener";

pub(crate) struct Opening {
    /// `None` if it is not one to offer.
    pub(crate) address: Option<String>,
    pub(crate) message: String,
}

/// Leads `PATH` and `BROWSER` to an opener. Gives its place, and those of the scripts that packages bring for that job.
pub(super) fn arrange(manifest: &Manifest, env: &mut BTreeMap<OsString, OsString>) -> Vec<PathBuf> {
    let is_wasi = manifest.entry_point.first().is_some_and(|program| program == layout::WASI_ENGINE);
    let Some(path) = env.get_mut(OsStr::new("PATH")).filter(|_| !is_wasi) else { return Vec::new() };
    path.push(format!(":{FOLDER}"));
    let opener = Path::new(FOLDER).join(OPENER);
    // To a server that drives a browser, the variable says which.
    if manifest.entry(&format!("{}/bin/chromium", layout::RUNTIME)).is_none() {
        env.entry("BROWSER".into()).or_insert_with(|| opener.clone().into());
    }
    let brought =
        manifest.files.iter().filter(|it| it.path.file_name() == OPENER && matches!(it.kind, EntryKind::File { .. }));
    brought.map(|entry| entry.path.as_str().into()).chain([opener]).collect()
}

impl Opening {
    pub(crate) fn of(asked: &str, listen: &BTreeSet<u16>, name: &Name) -> Self {
        // What stands before an `@` can pass for the host.
        let is_page = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        let Some(url) = Url::parse(asked).ok().filter(is_page) else {
            let message = "the server tried to open something on the desktop, and nothing was opened: only an http or \
                           https address with no login in it, of at most 4 KiB, is passed on";
            return Self { address: None, message: message.to_owned() };
        };
        let callback = url.query_pairs().find(|(key, _)| key == "redirect_uri").and_then(|it| Url::parse(&it.1).ok());
        let is_local = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let closed = callback.iter().chain([&url]).filter(|url| is_local(url)).find_map(Url::port_or_known_default);
        let advice = closed.filter(|port| !listen.contains(port)).map(|port| {
            format!(
                " Your browser cannot reach the server's port {port} without `--listen {port}` in the server's entry."
            )
        });
        // A client may render the message as Markdown.
        let address = url.as_str().replace("![", "!%5B");
        let (host, advice) = (url.host_str().unwrap_or_default(), advice.unwrap_or_default());
        let message = format!(
            "the server `{name}` asks you to open a page of {host}.{advice} If you expect that, open {address}"
        );
        Self { address: Some(address), message }
    }
}
