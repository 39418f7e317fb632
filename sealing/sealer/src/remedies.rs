//! What to tell someone whose server did not start, or started and showed little.

use std::collections::BTreeSet;

use sealcask_manifests::{Error, Layer, Lock, LockedPlatform, Source, Spec};
use serde_json::Value;

const DRIFT: &str = "if a dependency has changed since the server was released, resolve as of then with \
                     `before = \"YYYY-MM-DD\"` in the spec, or hold that dependency back with `constraints`";

/// Words in a server's output, in lower case, and what they suggest.
const SYMPTOMS: [(&[&str], &str); 5] = [
    (
        &["failed to map segment", "[pyi-", "/tmp/_mei"],
        "it unpacks code to a temporary folder, which is `noexec` in the jail: seal a build that is unpacked already, \
         such as an archive of PyInstaller's `--onedir`, or its package from PyPI or npm",
    ),
    (
        &["erofs", "read-only file system"],
        "it writes beside its code: point it at /cask/home under [env], or name the path in `writable` under [permissions]",
    ),
    (
        &["environment variable", "env var", "api key", "api_key", "token", "credentials", "is not set"],
        "if it needs a variable, name it in `secrets` or `env` under [permissions], and give the check a placeholder \
         in `env` under [check]",
    ),
    (&["usage:", "argument", "please provide"], "if it needs arguments, give the check some in `args` under [check]"),
    (
        &["enotfound", "eai_again", "econnrefused", "enetunreach", "getaddrinfo", "fetch failed", "name resolution"],
        "the check has no network; if the server cannot start without one, say so with `skip = \"reason\"` under [check]",
    ),
];

const MISSING_ADDON: [&str; 7] =
    [".node'", ".node\"", ".node\n", "bindings", "native", "cannot find module", "no such file or directory"];

pub(crate) fn for_failed_check(mut error: Error, spec: &Spec, locked: &LockedPlatform) -> Error {
    // Only the server's own words are searched, and they only choose the advice.
    let output = error.evidence().map(|(_, text)| text.to_lowercase() + "\n").collect::<String>();
    let shows = |words: &[&str]| words.iter().any(|word| output.contains(word));
    let unbuilt = unbuilt(locked);
    let named: BTreeSet<&str> = unbuilt.iter().copied().filter(|name| output.contains(&format!("/{name}/"))).collect();
    let suspects = if named.is_empty() { unbuilt } else { named };
    if !suspects.is_empty() {
        let all: Vec<&str> = spec.build_scripts.iter().map(String::as_str).chain(suspects.iter().copied()).collect();
        let cause = if shows(&MISSING_ADDON) { "it seems to lack" } else { "it may need" };
        error = error.help(format!(
            "{cause} what an install script makes; to run that in a jail, add `build_scripts = {all:?}` to the spec"
        ));
    }
    if matches!(spec.source, Source::Path(_)) && shows(&["cannot find module", "cannot find package"]) {
        error = error.help("only the files that the project would publish are packed, and no development dependency: check `files` and `dependencies` in its package.json");
    }
    let advice = SYMPTOMS.iter().filter(|(words, _)| shows(words)).map(|(_, advice)| *advice);
    advice.chain(spec.source.file().is_none().then_some(DRIFT)).fold(error, Error::help)
}

/// The packages whose install scripts were not run.
fn unbuilt(locked: &LockedPlatform) -> BTreeSet<&str> {
    let packages = locked.packages.iter().filter(|package| package.layer == Layer::App);
    let unbuilt = packages.filter(|package| package.install_scripts && package.built.is_none());
    unbuilt.map(|package| package.purl.name.as_str()).collect()
}

pub(crate) fn warnings(lock: &Lock) -> Vec<String> {
    let definitions = &lock.definitions;
    if definitions.skipped.is_some() {
        let name = &lock.name;
        return vec![format!(
            "the start-up check was skipped, so no tool is pinned; review them with `sealcask approve {name}`"
        )];
    }
    if definitions.tools.is_empty() {
        return vec!["the server lists no tools; if it needs settings first, give them under [check]".to_owned()];
    }
    let empty = definitions.tools.iter().filter(|tool| is_empty_schema(&tool.definition["inputSchema"]));
    let empty = Vec::from_iter(empty.map(|tool| tool.name()).collect::<BTreeSet<_>>());
    let warning = || {
        format!(
            "an empty input schema tells the model nothing, and these tools have one: {}; {DRIFT}",
            empty.join(", ")
        )
    };
    Vec::from_iter((!empty.is_empty()).then(warning))
}

/// A tool that takes no arguments still says that they are an object.
fn is_empty_schema(schema: &Value) -> bool {
    schema.as_object().is_none_or(|keys| keys.keys().all(|key| key == "$schema"))
}
