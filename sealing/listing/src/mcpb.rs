//! Reading the `manifest.json` of an MCP Bundle.

use sealcask_manifests::about::VALUE;
use sealcask_manifests::layout::{APP, HOME};
use sealcask_manifests::{About, Error, Need, NeedKind, Result, Spec};
use serde_json::Value;

use crate::draft;

const CONSTANTS: [(&str, &str); 4] =
    [("${__dirname}", APP), ("${HOME}", HOME), ("${pathSeparator}", "/"), ("${/}", "/")];
const ANSWER: &str = "${user_config.";

/// Writes into `spec` how the server is started, and what it needs.
pub fn apply_mcpb(manifest: &Value, spec: &mut Spec) -> Result<()> {
    let (server, config) = (&manifest["server"], &manifest["server"]["mcp_config"]);
    let platforms = manifest["compatibility"]["platforms"].as_array();
    if platforms.is_some_and(|all| !all.is_empty() && !all.iter().any(|platform| platform == "linux")) {
        return Err(
            Error::malformed("the bundle is not made for Linux").help("seal its npm or PyPI package, if it has one")
        );
    }
    let on_linux = &config["platform_overrides"]["linux"];
    let setting = |key: &str| on_linux.get(key).unwrap_or(&config[key]);
    let entry_point = server["entry_point"].as_str().unwrap_or_default().trim_start_matches("./");
    let command = expand(setting("command").as_str().unwrap_or_default());
    let mut args = Vec::from_iter(setting("args").as_array().into_iter().flatten().map(plain));
    match (server["type"].as_str(), command.rsplit('/').next().unwrap_or_default()) {
        (Some("binary"), _) => {
            spec.bin = Some(
                if entry_point.is_empty() { &command } else { entry_point }
                    .trim_start_matches(APP)
                    .trim_start_matches('/')
                    .to_owned(),
            )
        }
        (Some("node"), "node" | "") => spec.runtime = Some("node".to_owned()),
        (Some("python"), program) if program.starts_with("python") || program.is_empty() => {
            spec.runtime = Some("python".to_owned())
        }
        _ => {
            return Err(Error::malformed("the bundle is not started by node, by Python or as a program of its own")
                .with("type", &server["type"])
                .with("command", &command)
                .help(
                    "one that fetches its dependencies can be unzipped, and sealed with `sealcask add path:FOLDER`",
                ));
        }
    }
    if spec.runtime.is_some() && args.is_empty() {
        args.push(entry_point.to_owned());
    }
    spec.description = spec.description.take().or(manifest["description"].as_str().and_then(About::sentence));
    let is_answer = |word: &String| {
        word.starts_with(ANSWER) && split(word, manifest).is_ok_and(|(_, need)| need.is_some_and(|it| !it.multiple))
    };
    let mut args = args.into_iter().peekable();
    while let Some(word) = args.next() {
        let is_entry_point = !entry_point.is_empty() && word.trim_start_matches("./") == entry_point;
        let word = if is_entry_point { format!("{APP}/{entry_point}") } else { word };
        // A flag is left out with its answer.
        let (flag, word) = match args.next_if(|next| word.starts_with('-') && !word.contains('=') && is_answer(next)) {
            Some(answer) => (Some(word), answer),
            None => (None, word),
        };
        let (text, need) = split(&word, manifest)?;
        draft::add_arguments(spec, flag.into_iter().chain([text]).collect(), need)?;
    }
    let mut env = config["env"].as_object().cloned().unwrap_or_default();
    env.extend(on_linux["env"].as_object().cloned().unwrap_or_default());
    for (name, value) in &env {
        let (text, need) = split(&plain(value), manifest)?;
        draft::add_variable(spec, name, text, need)?;
    }
    if server["type"] == "python" {
        // The bundle's Python leaves the script's folder off its path, since that could be the server's home.
        let beside = entry_point.rsplit_once('/').map_or(APP.to_owned(), |(folder, _)| format!("{APP}/{folder}"));
        spec.env.entry("PYTHONPATH".parse()?).and_modify(|path| *path = format!("{beside}:{path}")).or_insert(beside);
    }
    Ok(())
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn expand(text: &str) -> String {
    CONSTANTS.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
}

/// The text, and the need whose answer goes into it.
fn split(written: &str, manifest: &Value) -> Result<(String, Option<Need>)> {
    let text = expand(written);
    let key = text.split_once(ANSWER).and_then(|(_, rest)| rest.split_once('}')).map(|(key, _)| key);
    let filled = key.map_or(text.clone(), |key| text.replace(&format!("{ANSWER}{key}}}"), VALUE));
    let declared = key.map(|key| (key, &manifest["user_config"][key]));
    if filled.contains(ANSWER) {
        return Err(draft::two_answers(written));
    }
    if filled.contains("${") || declared.is_some_and(|(_, option)| !option.is_object()) {
        return Err(Error::malformed(format!("`{written:.200}` names something that the bundle does not declare"))
            .help("tell its publisher, or unzip it and seal it with `sealcask add path:FOLDER`"));
    }
    Ok((filled, declared.map(|(key, option)| as_need(key, option)).transpose()?))
}

fn as_need(key: &str, option: &Value) -> Result<Need> {
    let kind = match option["type"].as_str() {
        _ if option["sensitive"] == true => NeedKind::Secret,
        Some("directory" | "file") => NeedKind::Read,
        _ => NeedKind::Setting,
    };
    let default = Some(&option["default"]).filter(|it| !it.is_null() && !it.is_array()).map(|it| expand(&plain(it)));
    let need = draft::need(kind, key, option["description"].as_str().or(option["title"].as_str()), default)?;
    // Its own client would have filled in the default, so the server may not do without.
    let has_lost_default =
        need.default.is_none() && kind == NeedKind::Read && option["default"].to_string().contains(['/', '$']);
    Ok(Need { optional: option["required"] != true && !has_lost_default, multiple: option["multiple"] == true, ..need })
}
