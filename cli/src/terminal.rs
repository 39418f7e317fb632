//! One line on a terminal that says what is being done, and a bar while bytes move. Elsewhere, only the notes.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sealcask_manifests::text::one_line;
use sealcask_sources::Progress;

use crate::output;

const SPINNER: &str = "{spinner} {wide_msg}";
const BAR: &str = "{spinner} {prefix} [{bar:30}] {bytes} of {total_bytes}";
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Bars {
    /// indicatif draws it only if stderr is a terminal.
    line: Mutex<Option<ProgressBar>>,
    warned: Mutex<HashSet<String>>,
}

/// Takes the line off the screen when it is dropped, so that an error or a question has the screen to itself.
pub(super) struct Shown<'a>(&'a Bars);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.0.line().take().inspect(|line| line.finish_and_clear());
    }
}

impl Bars {
    pub(super) fn show(&self) -> Shown<'_> {
        let line = ProgressBar::new(0).with_style(style(SPINNER));
        if !line.is_hidden() {
            line.enable_steady_tick(TICK);
        }
        *self.line() = Some(line);
        Shown(self)
    }

    /// Adds `bytes` to what the bar, labelled `doing`, has to cover.
    pub(super) fn lengthen(&self, doing: &'static str, bytes: u64) {
        if let Some(line) = &*self.line() {
            if line.prefix() != doing {
                line.set_length(0);
                line.set_position(0);
                line.set_prefix(doing);
            }
            line.inc_length(bytes);
            line.set_style(style(BAR));
            line.force_draw();
        }
    }

    pub(super) fn advance(&self, bytes: u64) {
        if let Some(line) = &*self.line() {
            line.inc(bytes);
            if line.length().is_some_and(|length| line.position() >= length) {
                line.set_style(style(SPINNER));
            }
        }
    }

    fn above_line(&self, write: impl FnOnce()) {
        match &*self.line() {
            Some(line) => line.suspend(write),
            None => write(),
        }
    }

    fn line(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are constants").progress_chars("=> ")
}

impl Progress for Bars {
    fn status(&self, text: &str) {
        self.line().as_ref().inspect(|line| line.set_message(one_line(text).into_owned()));
    }

    fn note(&self, text: &str) {
        self.above_line(|| output::note(one_line(text)));
    }

    /// Each platform, and each pass over one, would say the same again.
    fn warning(&self, text: &str) {
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(text.to_owned()) {
            self.above_line(|| output::warning(text));
        }
    }

    fn expect_bytes(&self, bytes: u64) {
        self.lengthen("downloading", bytes);
    }

    fn received_bytes(&self, bytes: u64) {
        self.advance(bytes);
    }
}
