//! What a script says of itself in a comment, as PEP 723 has it.

use std::path::Path;

use sealcask_manifests::{Error, Result, toml_file};
use toml::{Table, Value};

use crate::host_settings::read_text;

/// The block as the `pyproject.toml` that would say the same.
pub(in crate::python) fn script_metadata(script: &Path) -> Result<Option<Table>> {
    let text = read_text(script)?;
    let mut lines = text.lines().map(str::trim_end).skip_while(|line| *line != "# /// script");
    let Some(_) = lines.next() else { return Ok(None) };
    let comments: Vec<&str> = lines.map_while(|line| line.strip_prefix("# ").or((line == "#").then_some(""))).collect();
    let Some(end) = comments.iter().rposition(|line| *line == "///") else { return Ok(None) };
    let mut project: Table =
        toml_file::parse(comments[..end].join("\n").as_bytes(), "the script's `# /// script` block")
            .map_err(|error| error.in_file(script))?;
    let tool = project.remove("tool").unwrap_or(Value::Table(Table::new()));
    let mut settings = tool.get("uv").and_then(Value::as_table).into_iter().flat_map(Table::keys);
    if let Some(key) = settings.find(|key| !key.ends_with("-dependencies")) {
        return Err(Error::malformed(format!("`tool.uv.{key}` is not read from a script"))
            .in_file(script)
            .help("move it to your uv.toml, or make the script a project with `uv init`"));
    }
    Ok(Some(Table::from_iter([("project".to_owned(), Value::Table(project)), ("tool".to_owned(), tool)])))
}
