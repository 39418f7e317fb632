//! The fewest changes to a text that give an entry another command line.

use crate::document::{Span, Syntax};
use crate::entry::{CommandLine, Local, Spans};

pub(crate) struct Edit {
    pub span: Span,
    pub text: String,
}

/// The edits must not overlap.
pub(crate) fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.span.start, edit.span.end));
    let mut edited = String::with_capacity(text.len());
    let mut copied = 0;
    for edit in edits {
        edited.push_str(text.get(copied..edit.span.start).unwrap_or_default());
        edited.push_str(&edit.text);
        copied = edit.span.end;
    }
    edited + &text[copied..]
}

pub(crate) fn set_command_line(text: &str, syntax: Syntax, old: &Local, new: &CommandLine) -> Vec<Edit> {
    let editor = Editor { text, syntax };
    if old.spans.is_one_list {
        let words = |line: &CommandLine| [std::slice::from_ref(&line.command), &line.args].concat();
        let elements = old.spans.args.iter().flat_map(|(_, elements)| elements);
        let elements: Vec<Span> = std::iter::once(&old.spans.command).chain(elements).cloned().collect();
        return editor.change_elements(&elements, &words(&old.command_line), &words(new));
    }
    let mut edits = Vec::new();
    if old.command_line.command != new.command {
        edits.push(Edit { span: old.spans.command.clone(), text: syntax.quote(&new.command) });
    }
    match &old.spans.args {
        _ if old.command_line.args == new.args => {}
        None => edits.push(editor.add_args_key(&old.spans, &new.args)),
        Some((list, elements)) if elements.is_empty() => edits.push(editor.fill_empty_list(list, &new.args)),
        Some((list, _)) if new.args.is_empty() => edits.push(Edit { span: list.clone(), text: "[]".into() }),
        Some((_, elements)) => edits.extend(editor.change_elements(elements, &old.command_line.args, &new.args)),
    }
    edits
}

struct Editor<'a> {
    text: &'a str,
    syntax: Syntax,
}

impl Editor<'_> {
    /// Touches only the elements that differ, and none of the comments between them.
    fn change_elements(&self, elements: &[Span], old: &[String], new: &[String]) -> Vec<Edit> {
        // One element of each stays in the part that differs, so that there is always a place and a text for it.
        let room = old.len().min(new.len()) - 1;
        let tail = old.iter().rev().zip(new.iter().rev()).take(room).take_while(|(a, b)| a == b).count();
        let head = old.iter().zip(new).take(room - tail).take_while(|(a, b)| a == b).count();
        let separator = self.separator(elements);
        let (places, values) = (&elements[head..old.len() - tail], &new[head..new.len() - tail]);
        let (surplus, places) = places.split_at(places.len().saturating_sub(values.len()));
        let mut edits: Vec<Edit> = surplus.iter().flat_map(|element| self.remove(element)).collect();
        for (index, place) in places.iter().enumerate() {
            let values = if index + 1 == places.len() { &values[index..] } else { &values[index..=index] };
            edits.push(Edit { span: place.clone(), text: self.join(values, &separator) });
        }
        edits
    }

    /// Removes an element that is not the last, with its comma.
    fn remove(&self, element: &Span) -> Vec<Edit> {
        let comma = self.syntax.skip_trivia(self.text, element.end);
        let after = &self.text[comma + 1..];
        let next = self.text.len() - after.trim_start().len();
        [element.clone(), comma..next].map(|span| Edit { span, text: String::new() }).into()
    }

    /// One element to a line, if the list is written so.
    fn separator(&self, elements: &[Span]) -> String {
        let indents: Option<Vec<&str>> = elements.iter().map(|element| self.indent_at(element.start)).collect();
        match indents.as_deref() {
            Some([.., indent]) => format!(",{}{indent}", self.line_end_near(elements[0].start)),
            _ => ", ".to_owned(),
        }
    }

    fn fill_empty_list(&self, list: &Span, args: &[String]) -> Edit {
        let joined = self.join(args, ", ");
        if self.text[list.clone()].starts_with('[') {
            Edit { span: list.start + 1..list.start + 1, text: joined }
        } else {
            Edit { span: list.clone(), text: format!("[{joined}]") }
        }
    }

    fn add_args_key(&self, spans: &Spans, args: &[String]) -> Edit {
        let key = if self.syntax == Syntax::Json { "\"args\": " } else { "args = " };
        let member = format!("{key}[{}]", self.join(args, ", "));
        let (key_start, value_end) = (spans.command_key.start, spans.command.end);
        let line_end = self.line_end_near(key_start);
        if spans.in_braces {
            let space = self.indent_at(key_start).map_or(" ".to_owned(), |indent| format!("{line_end}{indent}"));
            return Edit { span: value_end..value_end, text: format!(",{space}{member}") };
        }
        // What precedes the key on its line is the indent and any dotted keys, which the new key needs too.
        let end = self.text[value_end..].find(['\r', '\n']).map_or(self.text.len(), |length| value_end + length);
        Edit { span: end..end, text: format!("{line_end}{}{member}", self.line_before(key_start)) }
    }

    fn join(&self, values: &[String], separator: &str) -> String {
        values.iter().map(|value| self.syntax.quote(value)).collect::<Vec<_>>().join(separator)
    }

    fn line_before(&self, offset: usize) -> &str {
        self.text[..offset].rsplit('\n').next().unwrap_or_default()
    }

    /// The indent, if nothing else precedes `offset` on its line.
    fn indent_at(&self, offset: usize) -> Option<&str> {
        Some(self.line_before(offset)).filter(|before| before.trim().is_empty())
    }

    fn line_end_near(&self, offset: usize) -> &'static str {
        let nearest = self.text[..offset].rfind('\n').or_else(|| self.text.find('\n'));
        if nearest.is_some_and(|end| self.text[..end].ends_with('\r')) { "\r\n" } else { "\n" }
    }
}
