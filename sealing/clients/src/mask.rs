//! A config's text made fit for the screen. Anything not known to be harmless is left out.

use std::collections::BTreeMap;

use crate::credential::{self, HIDDEN};
use crate::document::{Node, Span, Syntax, Value};
use crate::edit::{self, Edit};
use crate::entry::Local;

pub(crate) fn masked<'a>(text: &str, syntax: Syntax, root: &Node, shown: impl Iterator<Item = &'a Local>) -> String {
    let mut harmless = BTreeMap::new();
    for local in shown {
        let line = &local.command_line;
        let words: Vec<String> = std::iter::once(&line.command).chain(&line.args).cloned().collect();
        let elements = local.spans.args.iter().flat_map(|(_, elements)| elements);
        let starts = std::iter::once(&local.spans.command).chain(elements).map(|span| span.start);
        harmless.extend(starts.zip(credential::mask_args(&words)));
    }
    let mut tokens = Vec::new();
    collect_tokens(root, &mut tokens);
    tokens.sort_by_key(|(span, _)| span.start);
    let mut edits = Vec::new();
    let mut gap_start = 0;
    for (span, value) in tokens {
        edits.extend(hide_comments(text, syntax, gap_start..span.start));
        gap_start = gap_start.max(span.end);
        let shown = harmless.get(&span.start).map_or(HIDDEN, String::as_str);
        if value.is_some_and(|value| value != shown && !matches!(value, "" | "true" | "false" | "stdio")) {
            edits.push(replace_keeping_lines(text, span, &syntax.quote(shown)));
        }
    }
    edits.extend(hide_comments(text, syntax, gap_start..text.len()));
    edit::apply(text, edits)
}

/// Every key, and every scalar with its value.
fn collect_tokens<'a>(node: &'a Node, tokens: &mut Vec<(Span, Option<&'a str>)>) {
    match &node.value {
        Value::Scalar(value) => tokens.push((node.span.clone(), Some(value))),
        Value::List(elements) => elements.iter().for_each(|element| collect_tokens(element, tokens)),
        Value::Table { members, .. } => {
            for member in members {
                tokens.push((member.key_span.clone(), None));
                collect_tokens(&member.node, tokens);
            }
        }
        Value::Null => {}
    }
}

/// People keep old tokens in comments.
fn hide_comments(text: &str, syntax: Syntax, gap: Span) -> Vec<Edit> {
    let stand_in = if syntax == Syntax::Json { format!("/* {HIDDEN} */") } else { format!("# {HIDDEN}") };
    let mut edits = Vec::new();
    let mut offset = gap.start;
    while let Some(rest) = text.get(offset..gap.end).filter(|rest| !rest.is_empty()) {
        let comment = syntax.comment_length(rest);
        edits.extend(comment.map(|length| replace_keeping_lines(text, offset..offset + length, &stand_in)));
        offset += comment.unwrap_or_else(|| rest.ceil_char_boundary(1));
    }
    edits
}

fn replace_keeping_lines(text: &str, span: Span, stand_in: &str) -> Edit {
    let line_ends = "\n".repeat(text[span.clone()].matches('\n').count());
    Edit { span, text: format!("{stand_in}{line_ends}") }
}
