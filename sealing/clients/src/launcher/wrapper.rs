//! Seeing through `env`, `cmd /c` and `sh -c`, where they do nothing but start one program.

use super::{Reason, program_name};
use crate::entry::CommandLine;

const MAX_WRAPPERS: usize = 8;
const LAUNCHERS: [&str; 9] = ["npx", "npm", "bunx", "pnpm", "yarn", "uvx", "uv", "pipx", "docker"];

pub(super) struct Unwrapped {
    pub words: Vec<String>,
    pub assignments: Vec<(String, String)>,
}

pub(super) fn unwrap(line: &CommandLine) -> Result<Unwrapped, Reason> {
    let mut words = [split_command(&line.command)?, line.args.clone()].concat();
    let mut assignments = Vec::new();
    for _ in 0..MAX_WRAPPERS {
        let Some((program, args)) = words.split_first() else { break };
        words = match program_name(program).as_str() {
            "env" => after_assignments(after_env_flags(args)?, &mut assignments).to_vec(),
            "cmd" => cmd(args)?,
            shell @ ("sh" | "bash" | "zsh" | "dash" | "fish") => {
                let script = split_shell(script_of(shell, args)?)?;
                let command = after_assignments(&script, &mut assignments);
                command.strip_prefix(&["exec".to_owned()]).unwrap_or(command).to_vec()
            }
            _ => break,
        };
    }
    Ok(Unwrapped { words, assignments })
}

/// Some clients take a whole command line as `command`. A path may have spaces too, so its first word decides.
fn split_command(command: &str) -> Result<Vec<String>, Reason> {
    match command.trim().split_once(' ') {
        Some((first, _)) if !first.contains(['/', '\\']) || LAUNCHERS.contains(&program_name(first).as_str()) => {
            let mut words = split_shell(command)?;
            if words.first().is_some_and(|first| assignment(first).is_some()) {
                words.insert(0, "env".to_owned());
            }
            Ok(words)
        }
        _ => Ok(vec![command.to_owned()]),
    }
}

fn after_env_flags(args: &[String]) -> Result<&[String], Reason> {
    match args.split_first() {
        Some((flag, rest)) if matches!(flag.as_str(), "-i" | "-" | "--ignore-environment" | "--") => {
            after_env_flags(rest)
        }
        Some((flag, _)) if flag.starts_with('-') => Err("`env` is given a flag other than `-i`".to_owned()),
        _ => Ok(args),
    }
}

fn after_assignments<'a>(mut words: &'a [String], assignments: &mut Vec<(String, String)>) -> &'a [String] {
    while let Some((name, value)) = words.first().and_then(|word| assignment(word)) {
        assignments.push((name.to_owned(), value.to_owned()));
        words = &words[1..];
    }
    words
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

fn cmd(args: &[String]) -> Result<Vec<String>, Reason> {
    let is_switch = |word: &&String| ["/d", "/s", "/q"].iter().any(|switch| word.eq_ignore_ascii_case(switch));
    let words = match &args[args.iter().take_while(is_switch).count()..] {
        [switch, words @ ..] if switch.eq_ignore_ascii_case("/c") => words,
        _ => return Err("`cmd` is not given `/c` and a command".to_owned()),
    };
    match words {
        _ if words.iter().any(|word| word.contains(['&', '|', '<', '>', '^', '%', '"'])) => Err(uses_shell()),
        [line] => Ok(line.split_whitespace().map(str::to_owned).collect()),
        _ => Ok(words.to_vec()),
    }
}

/// The script of `-c`, `-lc` or `--login -c`.
fn script_of<'a>(shell: &str, args: &'a [String]) -> Result<&'a str, Reason> {
    let is_flag = |word: &String| {
        matches!(word.as_str(), "--login" | "--norc" | "--noprofile")
            || word.strip_prefix('-').is_some_and(|letters| letters.chars().all(|letter| "ceilu".contains(letter)))
    };
    let has_c = |word: &String| !word.starts_with("--") && word.contains('c');
    match args.split_last() {
        Some((script, flags)) if flags.iter().all(is_flag) && flags.iter().any(has_c) => Ok(script),
        _ => Err(format!("`{shell}` runs a script, and what that starts cannot be told")),
    }
}

/// The words of a line in which the shell would do nothing but remove quotes.
fn split_shell(line: &str) -> Result<Vec<String>, Reason> {
    let mut quote = None;
    let mut characters = line.trim().chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (_, '$' | '`') => return Err(uses_shell()),
            (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '{' | '*' | '?' | '~' | '\n') => return Err(uses_shell()),
            _ => {}
        }
    }
    shlex::split(line).ok_or_else(|| "its line of shell has an unclosed quote".to_owned())
}

fn uses_shell() -> Reason {
    "it needs a shell for variables, `~`, pipes or several commands; write it as a `command` with `args`".to_owned()
}
