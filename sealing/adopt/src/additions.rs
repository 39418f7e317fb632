//! What a bundle can be given beyond its server's own packages.

use std::collections::BTreeSet;

use sealcask_manifests::{Browser, Spec};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Additions {
    pub shell: bool,
    pub browser: Option<Browser>,
    /// conda-forge's packages.
    pub programs: BTreeSet<String>,
}

impl Additions {
    pub(crate) fn of(spec: &Spec) -> Self {
        Self { shell: spec.shell, browser: spec.browser, programs: spec.programs.clone() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn add_to(&self, spec: &mut Spec) {
        spec.shell |= self.shell;
        spec.browser = spec.browser.or(self.browser);
        spec.programs.extend(self.programs.iter().cloned());
    }

    /// As `add` and `update` take them.
    pub(crate) fn flags(&self) -> Vec<String> {
        let programs = self.programs.iter().map(|name| format!("--program {name}"));
        let browser = self.browser.map(|browser| format!("--browser {browser}"));
        self.shell.then(|| "--shell".to_owned()).into_iter().chain(browser).chain(programs).collect()
    }

    pub(crate) fn words(&self) -> Vec<String> {
        let browser = self.browser.map(|browser| format!("a headless {browser}"));
        self.shell
            .then(|| "a shell".to_owned())
            .into_iter()
            .chain(browser)
            .chain(self.programs.iter().cloned())
            .collect()
    }
}
