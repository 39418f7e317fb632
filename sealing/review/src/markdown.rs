//! A diff for a pull request.
//!
//! A package's text only ever stands inside code, because forges make mentions, references and links out of
//! ordinary text after they have resolved its escapes.

use crate::Diff;
use crate::change::Field;
use crate::words::{Run, reveal, spell_out};

impl Diff {
    /// CommonMark with no final line end.
    pub fn to_markdown(&self) -> String {
        let mut lines =
            vec![format!("### {} -> {}", code_span(&self.old.to_string()), code_span(&self.new.to_string()))];
        if self.is_empty() {
            lines.push("\nNo changes.".to_owned());
        }
        for (kind, changes) in self.sections() {
            lines.push(format!("\n#### {} (`{}`)\n", kind.heading(), kind.name()));
            for change in changes {
                lines.push(format!("- {}", change.headline(code_span)));
                lines.extend(change.fields.iter().map(field_block));
            }
        }
        lines.join("\n")
    }
}

/// Only a backtick can end the span. `<` and `]` go too, for readers that look for tags and links first.
fn code_span(text: &str) -> String {
    let text = spell_out(&reveal(text), |character| matches!(character, '`' | '<' | ']'));
    format!("`{}`", if text.is_empty() { " " } else { &text })
}

/// A line that starts with `<blockquote>` is an HTML block, in which Markdown means nothing.
fn field_block(field: &Field) -> String {
    let words = field.words.iter().map(|run| match run {
        Run::Same(text) => html_code(text),
        Run::Removed(text) => format!("<del>{}</del>", html_code(text)),
        Run::Added(text) => format!("<ins>{}</ins>", html_code(text)),
    });
    format!("  <blockquote><b>{}</b> {}</blockquote>", html_code(&field.field), words.collect::<String>())
}

fn html_code(text: &str) -> String {
    let mut html = String::from("<code>");
    for character in reveal(text).chars() {
        if "&<>[]`*~|#@:$!".contains(character) {
            html.push_str(&format!("&#{};", u32::from(character)));
        } else {
            html.push(character);
        }
    }
    html + "</code>"
}
