//! Choosing a name for each new bundle that takes nothing from an installed one.

use std::path::{Path, PathBuf};

use sealcask_host::Host;
use sealcask_manifests::{Check, Error, Name, Result, Spec};
use sealcask_sealer::{KeptSpecs, Project};

use crate::config_file::ConfigFile;

/// Leaves room for a suffix.
const MAX_STEM_LENGTH: usize = 56;

pub(super) struct Namer<'a> {
    host: &'a Host,
    /// The specs named so far, each with the config that it was for.
    named: Vec<(PathBuf, Spec)>,
}

impl<'a> Namer<'a> {
    pub(super) fn new(host: &'a Host) -> Self {
        Self { host, named: Vec::new() }
    }

    /// Gives `spec` the name that it has, or with a number if another spec has that.
    ///
    /// If an earlier entry of the config has the same spec, that one is given, so that it is sealed once. The name that
    /// the entry would have had comes with it, for a home of its own.
    pub(super) fn name(&mut self, file: &ConfigFile, mut spec: Spec) -> Result<(Spec, Option<Name>)> {
        let earlier = self.named.iter().find(|(config, other)| *config == file.path && seals_the_same(other, &spec));
        if let Some((_, earlier)) = earlier {
            return Ok((earlier.clone(), Some(spec.name).filter(|own| *own != earlier.name)));
        }
        let stem: String = spec.name.as_str().chars().take(MAX_STEM_LENGTH).collect();
        for number in 2.. {
            if self.is_free_for(file, &spec)? {
                break;
            }
            let numbered = Name::derived_from(&format!("{stem}-{number}"));
            spec.name = numbered.ok_or_else(|| Error::other(format!("cannot make a name from `{stem}`")))?;
        }
        self.named.push((file.path.clone(), spec.clone()));
        Ok((spec, None))
    }

    /// For an entry called `own` that is given the fleet's `spec`: a home of its own, if an earlier entry has that too.
    pub(super) fn instance(&mut self, file: &ConfigFile, spec: &Spec, own: Name) -> Option<Name> {
        let is_taken = self.named.iter().any(|(config, other)| *config == file.path && other.name == spec.name);
        self.named.push((file.path.clone(), spec.clone()));
        is_taken.then_some(own)
    }

    fn is_free_for(&self, file: &ConfigFile, spec: &Spec) -> Result<bool> {
        let holds_the_same = |folder: &Path| Project::open(folder).is_ok_and(|kept| seals_the_same(&kept.spec, spec));
        let beside = file.spec_folder(&spec.name);
        let is_free_beside = !file.is_shared || !beside.join(Spec::FILE_NAME).exists() || holds_the_same(&beside);
        let is_free_here = self.host.names().get(&spec.name)?.is_none()
            || holds_the_same(&KeptSpecs::of(self.host, &spec.name).editable);
        let is_free_now = self.named.iter().all(|(_, other)| other.name != spec.name || seals_the_same(other, spec));
        Ok(is_free_beside && is_free_here && is_free_now)
    }
}

/// The name and the start-up check have no bearing on what is packed, and programs and writable paths are added where
/// they turn out to be needed.
pub(super) fn seals_the_same(one: &Spec, other: &Spec) -> bool {
    let [one, other] = [one, other].map(|spec| {
        let mut spec = spec.clone();
        (spec.name, spec.check) = (one.name.clone(), Check::default());
        (spec.shell, spec.browser, spec.programs, spec.permissions.writable) = Default::default();
        spec
    });
    one == other
}
