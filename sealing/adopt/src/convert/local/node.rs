//! `node FILE` and `tsx FILE`.

use std::path::Path;

use sealcask_clients::{PackageLaunch, Reason};
use sealcask_manifests::layout::APP;
use sealcask_places::read_bounded;
use serde_json::Value;

use super::{Found, MAX_CODE_BYTES, Setting, name_in};

pub(super) fn find(
    launch: &mut PackageLaunch,
    setting: &Setting<'_>,
    script: &str,
    options: &[String],
    uses_tsx: bool,
) -> Result<Found, Reason> {
    if setting.variable("NODE_PATH").is_some() {
        return Err("it sets NODE_PATH, whose packages cannot be pinned; list them in a package.json".to_owned());
    }
    // As node looks for it.
    let main = || Some(format!("/{}", metadata_in(&setting.place(script).ok()?)["main"].as_str()?));
    let spellings = [String::new(), ".js".to_owned()].into_iter().chain(main()).chain(["/index.js".to_owned()]);
    let found = spellings.flat_map(|ending| setting.real(&format!("{script}{ending}"))).find(|path| path.is_file());
    let script = found.map_or_else(
        || setting.real(script).and_then(|it| Err(format!("{} has no script to start", it.display()))),
        Ok,
    )?;
    if script.iter().any(|name| name == "node_modules") {
        return Err("it runs an installed copy of a package; name the package, as with `npx -y`".to_owned());
    }
    let source = setting.source_of(&script, &["package.json"]);
    if metadata_in(&source)["scripts"]["postinstall"].as_str().is_some_and(|line| line.contains("patch-package")) {
        return Err("its project patches its dependencies, so they cannot be pinned as releases".to_owned());
    }
    (launch.bin, launch.runtime) = (Some(name_in(&source, &script)?), Some("node".to_owned()));
    let mut found = Found { source, ..Found::default() };
    found.env.extend((!options.is_empty()).then(|| ("NODE_OPTIONS", options.join(" "))));
    if uses_tsx {
        let installed = found
            .source
            .ancestors()
            .find_map(|folder| Some(metadata_in(&folder.join("node_modules/tsx"))["version"].as_str()?.to_owned()));
        launch.with.retain(|package| package != "tsx" && package != "tsx@latest");
        if !launch.with.iter().any(|package| package.starts_with("tsx@")) {
            launch.with.push(installed.map_or("tsx".to_owned(), |version| format!("tsx@{version}")));
        }
        // tsx looks for it from the working folder. In a workspace, the member is found by its name.
        if found.source.join("tsconfig.json").is_file() {
            let is_member = found
                .source
                .ancestors()
                .skip(1)
                .any(|it| it.join("pnpm-workspace.yaml").exists() || !metadata_in(it)["workspaces"].is_null());
            let name = metadata_in(&found.source)["name"]
                .as_str()
                .filter(|_| is_member)
                .map(|name| format!("/node_modules/{name}"));
            found.env.push(("TSX_TSCONFIG_PATH", format!("{APP}{}/tsconfig.json", name.unwrap_or_default())));
        }
    }
    Ok(found)
}

fn metadata_in(folder: &Path) -> Value {
    let text = read_bounded(&folder.join("package.json"), MAX_CODE_BYTES)
        .and_then(|bytes| sealcask_manifests::text::decode(&bytes));
    text.ok().and_then(|it| serde_json::from_str(&it.text).ok()).unwrap_or_default()
}
