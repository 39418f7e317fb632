//! The person at the terminal: one line that says what is being done, a bar while bytes move, and the questions.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::{Mutex, MutexGuard};
use sealcask_host::Host;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, IoContext, Result};
use sealcask_sealer::{Dialogue, Network, Progress, Sealer};

use crate::output;

const SPINNER: &str = "{spinner} {wide_msg}";
const BAR: &str = "{spinner} {prefix} [{bar:30}] {bytes} of {total_bytes}";
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Terminal {
    yes: bool,
    /// indicatif draws it only if stderr is a terminal.
    line: Mutex<Option<ProgressBar>>,
    warned: Mutex<HashSet<String>>,
}

impl Terminal {
    pub(crate) fn new(yes: bool) -> Self {
        Self { yes, ..Self::default() }
    }

    pub(crate) fn dialogue(self) -> Arc<dyn Dialogue> {
        Arc::new(self)
    }

    pub(crate) fn sealer(self, offline: bool) -> Result<Sealer> {
        let network = if offline { Network::Offline } else { Network::Online };
        Ok(Sealer::new(Host::of_this_user()?, network, self.dialogue()))
    }

    /// Adds `bytes` to what the bar, labelled `doing`, has to cover.
    fn lengthen(&self, doing: &'static str, bytes: u64) {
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

    fn above_line(&self, write: impl FnOnce()) {
        self.line().clone().unwrap_or_else(ProgressBar::hidden).suspend(write);
    }

    fn line(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.line.lock()
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are constants").progress_chars("=> ")
}

impl Progress for Terminal {
    fn status(&self, text: &str) {
        self.line().as_ref().inspect(|line| line.set_message(one_line(text).into_owned()));
    }

    fn note(&self, text: &str) {
        self.above_line(|| output::note(one_line(text)));
    }

    /// Each platform, and each pass over one, would say the same again.
    fn warning(&self, text: &str) {
        if self.warned.lock().insert(text.to_owned()) {
            self.above_line(|| output::warning(text));
        }
    }

    fn expect_bytes(&self, bytes: u64) {
        self.lengthen("downloading", bytes);
    }

    fn received_bytes(&self, bytes: u64) {
        if let Some(line) = &*self.line() {
            line.inc(bytes);
            if line.length().is_some_and(|length| line.position() >= length) {
                line.set_style(style(SPINNER));
            }
        }
    }
}

impl Dialogue for Terminal {
    fn show(&self, text: &str) -> Result<()> {
        if !output::is_json() {
            return output::report(text);
        }
        output::note(text);
        Ok(())
    }

    fn failure(&self, error: &Error) {
        output::error(error);
    }

    fn confirm(&self, question: &str) -> Result<bool> {
        Ok(self.yes || output::confirm(question)?)
    }

    fn ask(&self, question: &str, is_secret: bool) -> Result<Option<String>> {
        if is_secret && self.has_terminal() {
            return rpassword::prompt_password(format!("{} ", one_line(question)))
                .map(Some)
                .cannot("read", "the terminal");
        }
        output::read_line(question)
    }

    fn always_agrees(&self) -> bool {
        self.yes
    }

    fn has_terminal(&self) -> bool {
        std::io::stdin().is_terminal()
    }

    fn set_working(&self, is_working: bool) {
        let line = is_working.then(|| ProgressBar::new(0).with_style(style(SPINNER)));
        line.iter().filter(|line| !line.is_hidden()).for_each(|line| line.enable_steady_tick(TICK));
        std::mem::replace(&mut *self.line(), line).inspect(|ended| ended.finish_and_clear());
    }

    fn expect_packing(&self, bytes: u64) {
        self.lengthen("packing", bytes);
    }
}
