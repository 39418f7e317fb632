//! Making Playwright, Puppeteer and their kin find the packed browser with no setting of the server's.

use sealcask_manifests::Result;
use sealcask_manifests::layout::APP;
use sealcask_manifests::programs::BROWSERS;
use sealcask_tree::{Node, Spool, Tree};
use serde_json::Value;

use super::{PREFIX, PROGRAM};
use crate::programs::BIN;

const PLAYWRIGHTS: &str = "/opt/ms-playwright";

/// Chromium's own sandbox needs namespaces, which the jail lets nobody make. The jail stands in for it.
pub(crate) const VARIABLES: [(&str, &str); 7] = [
    ("CHROME_PATH", PROGRAM),
    ("PLAYWRIGHT_BROWSERS_PATH", PLAYWRIGHTS),
    ("PLAYWRIGHT_MCP_EXECUTABLE_PATH", PROGRAM),
    ("PLAYWRIGHT_MCP_HEADLESS", "true"),
    ("PLAYWRIGHT_MCP_SANDBOX", "false"),
    ("PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS", "true"),
    ("PUPPETEER_EXECUTABLE_PATH", PROGRAM),
];

/// Playwright's names for its two builds, and where its releases expect the program of each.
#[rustfmt::skip]
const BUILDS: [(&str, [&str; 2]); 2] = [
    ("chromium", ["chrome-linux/chrome", "chrome-linux64/chrome"]),
    ("chromium-headless-shell", ["chrome-linux/headless_shell", "chrome-headless-shell-linux64/chrome-headless-shell"]),
];

#[rustfmt::skip]
const USUAL_PLACES: [&str; 5] = [
    "/opt/google/chrome/chrome", "/opt/google/chrome/google-chrome", "/snap/bin/chromium", "/usr/lib/chromium/chromium",
    "/usr/lib/chromium/chromium-headless-shell",
];

/// Playwright asks for no sandbox by itself, and it is the one driver that a Python server can use.
pub(crate) fn suit_node(tree: &mut Tree, entry_point: &mut Vec<String>, spool: &Spool) -> Result<()> {
    let preload = format!("{PREFIX}/no_sandbox.cjs");
    if entry_point.first().is_some_and(|program| *program == format!("{BIN}/node")) {
        entry_point.insert(1, format!("--require={preload}"));
        tree.insert(preload.parse()?, Node::file(spool, include_str!("no_sandbox.cjs"))?)?;
    }
    Ok(())
}

pub(super) fn add_links(tree: &mut Tree) -> Result<()> {
    let mut links = Vec::from(USUAL_PLACES.map(str::to_owned));
    links.extend(BROWSERS.iter().flat_map(|name| [format!("{BIN}/{name}"), format!("/usr/bin/{name}")]));
    // Each release of Playwright looks only for the revision that it lists.
    for (_, list) in tree.files().filter(|(path, _)| path.is_within(APP) && path.file_name() == "browsers.json") {
        let list: Value = serde_json::from_slice(&list.head(1 << 20)?).unwrap_or_default();
        for (name, files) in BUILDS {
            let builds = list["browsers"].as_array().into_iter().flatten().filter(|build| build["name"] == name);
            for revision in builds.filter_map(|build| build["revision"].as_str()?.parse::<u32>().ok()) {
                links.extend(files.map(|file| format!("{PLAYWRIGHTS}/{}-{revision}/{file}", name.replace('-', "_"))));
            }
        }
    }
    tree.add_links(links.into_iter().map(|link| (link, PROGRAM)))
}
