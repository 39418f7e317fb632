//! A diff for a terminal.

use crate::Diff;
use crate::change::Field;
use crate::words::{Run, reveal};

impl Diff {
    /// Lines with no final line end. Words are marked as `git diff --word-diff` marks them.
    pub fn to_text(&self) -> String {
        let mut lines = vec![reveal(&format!("{} -> {}", self.old, self.new))];
        if self.is_empty() {
            lines.push("No changes.".to_owned());
        }
        for (kind, changes) in self.sections() {
            lines.push(format!("\n{} ({}):", kind.heading(), kind.name()));
            for change in changes {
                lines.push(format!("  {}", change.headline(reveal)));
                lines.extend(change.fields.iter().map(field_line));
            }
        }
        lines.join("\n")
    }
}

fn field_line(field: &Field) -> String {
    let words = field.words.iter().map(|run| match run {
        Run::Same(text) => reveal(text),
        Run::Removed(text) => format!("[-{}-]", reveal(text)),
        Run::Added(text) => format!("{{+{}+}}", reveal(text)),
    });
    format!("    {}: {}", reveal(&field.field), words.collect::<String>())
}
