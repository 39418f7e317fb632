//! What the user sees and answers. Reports go to stdout and all else to stderr.

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use sealcask_adopt::Outcomes;
use sealcask_manifests::text::{one_line, visible};
use sealcask_manifests::{Error, ErrorKind, IoContext, Result, json};
use serde::Serialize;
use serde_json::json;

/// Whether `--json` was given. Stdout then holds one JSON value and nothing else.
pub(crate) static JSON: OnceLock<bool> = OnceLock::new();
static HAS_REPORTED: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_json() -> bool {
    JSON.get() == Some(&true)
}

/// The report for people, which `--json` leaves out. Pass foreign text through [`one_line`] if it must stay on its line.
pub(crate) fn report(text: impl Display) -> Result<()> {
    if is_json() { Ok(()) } else { write_stdout(format!("{}\n", for_terminal(text)).as_bytes()) }
}

/// The report for programs, which only `--json` gives.
pub(crate) fn data(value: &impl Serialize) -> Result<()> {
    if is_json() { report_json(value) } else { Ok(()) }
}

pub(crate) fn report_json(value: &impl Serialize) -> Result<()> {
    write_stdout(json::to_pretty(value)?.as_bytes())
}

pub(crate) fn write_stdout(bytes: &[u8]) -> Result<()> {
    HAS_REPORTED.store(true, Ordering::Relaxed);
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has seen enough.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.cannot("write to", "standard output"),
    }
}

pub(crate) fn note(text: impl Display) {
    write_stderr(&format!("{}\n", for_terminal(text)));
}

pub(crate) fn warning(text: impl Display) {
    note(format_args!("warning: {}", one_line(&text.to_string())));
}

/// A failure after which the command goes on, or one that follows a report.
pub(crate) fn error(error: &Error) {
    match is_json() {
        true => write_stderr(&format!("{}\n", json::escape_hidden(json!({"error": error}).to_string()))),
        false => write_stderr(&format!("error: {error}\n")),
    }
}

/// The failure that ends the command. With `--json` it is the report, unless there has been one.
pub(crate) fn last_error(failure: &Error) {
    if is_json() && !HAS_REPORTED.load(Ordering::Relaxed) && report_json(&json!({"error": failure})).is_ok() {
        write_stderr(&format!("error: {failure}\n"));
    } else {
        error(failure);
    }
}

/// Ends a command of several jobs.
pub(crate) fn conclude(key: &str, Outcomes { done, failure }: &Outcomes<impl Serialize>) -> Result<ExitCode> {
    let mut report = json!({key: done});
    failure.iter().for_each(|error| report["error"] = json!(error));
    data(&report).map(|()| exit_code(failure.as_ref().map(Error::kind)))
}

pub(crate) fn exit_code(failure: Option<ErrorKind>) -> ExitCode {
    failure.map_or(ExitCode::SUCCESS, |kind| kind.exit_code().into())
}

/// Asks a yes-or-no question and reads the answer from stdin. With no answer to read, it is an error.
pub(crate) fn confirm(question: impl Display) -> Result<bool> {
    answer(question)?.ok_or_else(|| {
        Error::other("nobody answered the question, so nothing was changed")
            .help("run the command on a terminal, or pass `--yes`")
    })
}

pub(crate) fn answer(question: impl Display) -> Result<Option<bool>> {
    Ok(read_line(&format!("{question} [y/N]"))?
        .map(|answer| matches!(answer.to_ascii_lowercase().as_str(), "y" | "yes")))
}

pub(crate) fn read_line(question: &str) -> Result<Option<String>> {
    const MAX_LINE_BYTES: u64 = 64 << 10;
    write_stderr(&format!("{} ", one_line(question)));
    let mut answer = String::new();
    let length = io::stdin().lock().take(MAX_LINE_BYTES).read_line(&mut answer).cannot("read", "standard input")?;
    if length == 0 || !io::stdin().is_terminal() {
        write_stderr("\n");
    }
    if length as u64 == MAX_LINE_BYTES {
        return Err(Error::malformed("the answer is past the limit of 64KiB"));
    }
    Ok((length > 0).then(|| answer.trim().to_owned()))
}

/// Lines up `rows` in columns. Each cell stays on its line.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned))
        .chain(rows.into_iter().map(|row| row.map(|cell| one_line(&cell).into_owned())))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A lone carriage return would let foreign text overwrite ours.
fn for_terminal(text: impl Display) -> String {
    visible(&text.to_string()).replace("\r\n", "\n").replace('\r', "\\r")
}

fn write_stderr(text: &str) {
    // With stderr gone there is nowhere to say so.
    let _ = io::stderr().write_all(text.as_bytes());
}
