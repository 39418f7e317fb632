//! Planning again with rights that no flag states. They pass every check that a flag does.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealcask_access::{Place, Right};
use sealcask_manifests::{Error, Result};
use sealcask_options::LaunchOptions;
use sealcask_places::HostPath;
use sealcask_protection::is_protected;
use sealcask_verifier::TrustedManifest;

use super::host::Host;
use super::{Plan, project};

/// Each with whether its path is there, since a plan for one that was not is outdated once it is.
pub(crate) type Rights = BTreeMap<Right, bool>;

/// What the host remembers for one package from one signer.
pub trait GrantStore: Send + Sync {
    fn read(&self) -> Result<Vec<Right>>;
    fn remember(&self, right: &Right) -> Result<()>;
    /// What `sealcask allow` is to be given for this bundle.
    fn reference(&self) -> String;
}

impl Plan {
    pub(crate) fn rights(&self) -> &Rights {
        &self.rights
    }

    pub(crate) fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// `passing`, and all that is remembered now.
    pub(crate) fn rights_now(&self, passing: impl IntoIterator<Item = Right>) -> Result<Rights> {
        let remembered = if self.options.ask { self.basis.store.read()? } else { Vec::new() };
        let is_there = |right: &Right| right.place().is_none_or(|place| !place.has_moved() && place.real.exists());
        Ok(remembered.into_iter().chain(passing).map(|right| (right.clone(), is_there(&right))).collect())
    }

    /// Whether a flag gives just that already, so that no restart is needed for it.
    pub(crate) fn is_stated(&self, right: &Right) -> bool {
        let stated = &self.basis.launch;
        let readable = stated.read.iter().filter(|_| matches!(right, Right::Read(_)));
        let is_it = |place: Place| right.place().is_some_and(|it| it.real == place.real && it.written == it.real);
        stated.write.iter().chain(readable).flat_map(|path| Place::of(path)).any(is_it)
    }

    pub(crate) fn remember(&self, right: &Right) -> Result<()> {
        self.basis.store.remember(right)
    }

    /// This launch with `rights` in place of those that it has. One that is refused is left out, with a warning.
    pub(crate) fn with_rights(&self, rights: Rights) -> Result<Self> {
        let mut kept: Vec<&Right> = rights.keys().collect();
        let plan = self.widened(&kept).or_else(|_| {
            let mut left_out = Vec::new();
            kept.clear();
            for right in rights.keys() {
                match self.widened(&[&kept[..], &[right]].concat()) {
                    Ok(_) => kept.push(right),
                    Err(error) => left_out.push(format!("`{}` is not granted: {}", right.flag(), cause_of(&error))),
                }
            }
            self.widened(&kept).map(|plan| Self { left_out, ..plan })
        })?;
        Ok(Self { rights, ..plan })
    }

    /// This launch as it would be planned now, under the policy by which `trusted` was checked.
    pub(crate) fn renewed(&self, trusted: TrustedManifest, rights: Rights) -> Result<Self> {
        self.options.guard_off.iter().try_for_each(|part| trusted.ceiling().check_guard_off(*part))?;
        Self { trusted, ..self.clone() }.with_rights(rights)
    }

    /// Fails unless `right` may be remembered.
    pub fn check_right(&self, right: &Right) -> Result<()> {
        self.widened(&[right]).map(drop)
    }

    /// Whether the user may be asked for `right`. What a yes could regret must be named by them.
    pub fn may_offer(&self, right: &Right) -> bool {
        let is_plain = right.place().is_none_or(|place| {
            let is_written = matches!(right, Right::Write(_));
            let mut launch_files = self.options.context.stated_in.iter().chain(&self.basis.inputs.steering);
            (place.real.is_file() || place.real.is_dir())
                && !launch_files.any(|file| file.canonicalize().is_ok_and(|file| file == place.real))
                && ![&place.written, &place.real].iter().any(|path| is_protected(path, is_written))
        });
        is_plain && self.check_right(right).is_ok()
    }

    /// How the user can give `right`.
    pub(crate) fn advice(&self, right: &Right) -> String {
        let (flag, name) = (right.flag(), self.basis.store.reference());
        match self.check_right(right) {
            Err(error) => format!("`{flag}` would be refused: {}", cause_of(&error)),
            Ok(()) if self.options.ask => {
                format!(
                    "allow it with `{flag}` in the server's entry, or have the user run `sealcask allow {name} {flag}`"
                )
            }
            Ok(()) => format!(
                "allow it with `{flag}` in the server's entry, or with `--ask` there and the user's `sealcask allow {name} {flag}`"
            ),
        }
    }

    fn widened(&self, rights: &[&Right]) -> Result<Self> {
        let mut launch: LaunchOptions = self.basis.launch.clone();
        let project = project::folder(&launch).ok();
        for right in rights {
            match right {
                Right::Read(place) | Right::Write(place) if place.has_moved() => {
                    return Err(Error::other(format!("it no longer leads to {}", place.real.display())));
                }
                Right::Read(place) => launch.read.push(place.written.clone()),
                Right::Write(place) => launch.write.push(place.written.clone()),
                Right::Net(rule) => launch.net.push(rule.clone()),
            }
            if right.place().is_some_and(|place| Some(&place.real) == project.as_ref()) && launch.cwd.is_none() {
                launch.cwd.clone_from(&project);
            }
        }
        let host = Host::look_up(&self.basis.places, &self.trusted, &launch, Some(&self.basis.inputs))?;
        // `--allow-sensitive` is for flags alone.
        for (place, right) in rights.iter().filter_map(|right| Some((right.place()?, right))) {
            host.sensitive.check(&HostPath::resolve(&place.real), matches!(right, Right::Write(_)))?;
        }
        // A link may have been planted since the look above.
        let is_granted = |place: &Place| host.granted.iter().any(|grant| grant.path.real == place.real);
        if !rights.iter().filter_map(|right| right.place()).all(is_granted) {
            return Err(Error::other("a granted path is being changed"));
        }
        Self::of(Arc::clone(&self.basis), &self.trusted, launch, host)
    }
}

pub(super) fn cause_of(error: &Error) -> String {
    let cause = error.evidence().find(|(label, _)| *label == "cause");
    cause.map_or(error.message(), |(_, cause)| cause).to_owned()
}
