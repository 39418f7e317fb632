//! The rights that a user has given for good. They are trusted, so they live in `config/allowed/NAME.json`.

use std::path::PathBuf;

use sealcask_access::Right;
use sealcask_activity::Activity;
use sealcask_manifests::{Error, IoContext, Name, Result, json};
use sealcask_options::LaunchOptions;
use sealcask_places::{Access, FileLock, Places, read_if_present, write_atomically};
use sealcask_supervisor::{AuditEvent, GrantStore, Holder, Homes, Launcher, Subject, TrustedBundle};
use serde::{Deserialize, Serialize};

use crate::bundle_ref::BundleRef;
use crate::host::Host;

const FORMAT: u32 = 1;
const MAX_RIGHTS: usize = 200;
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    allowed: Vec<Allowed>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Allowed {
    right: Right,
    to: Holder,
}

/// Those of one bundle's package and signers.
pub(crate) struct Remembered {
    host: Host,
    name: Name,
    holder: Holder,
    bundle: (sealcask_manifests::Sha256, String),
}

/// What `sealcask allow` works on.
pub struct Allowances {
    remembered: Remembered,
    launcher: Launcher,
}

/// Something that a server was lately denied, and that the user may be asked about.
#[derive(Serialize)]
pub struct Offer {
    pub name: Name,
    /// How `sealcask allow` is to name the bundle.
    pub bundle: String,
    pub what: String,
    pub right: Right,
}

impl Host {
    pub fn allowances(&self, bundle: &BundleRef) -> Result<Allowances> {
        let bundle = self.open_trusted(bundle)?;
        let launcher = self.launcher_of(&bundle, &LaunchOptions { ephemeral: true, ..LaunchOptions::default() })?;
        Ok(Allowances { remembered: Remembered::of(self, &bundle), launcher })
    }

    /// All that is remembered under `name`, each with its package.
    pub fn allowed(&self, name: &Name) -> Result<Vec<(String, Right)>> {
        Ok(read_all(self.places(), name)?.into_iter().map(|it| (it.to.package, it.right)).collect())
    }

    pub fn names_with_allowances(&self) -> Result<Vec<Name>> {
        let name_of = |path: PathBuf| path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok();
        let mut names: Vec<Name> =
            sealcask_places::list_folder(&folder(self.places()))?.into_iter().filter_map(name_of).collect();
        names.sort();
        Ok(names)
    }

    /// Takes back what `is_meant`, whichever package under `name` has it, and tells what that was.
    pub fn withdraw(&self, name: &Name, is_meant: impl Fn(&Right) -> bool) -> Result<Vec<Right>> {
        let take =
            |all: &mut Vec<Allowed>| Ok(all.extract_if(.., |it| is_meant(&it.right)).map(|it| it.right).collect());
        let withdrawn: Vec<Right> = edit(self.places(), name, take)?;
        let audit = self.audit();
        let digest = self.names().get(name).ok().flatten().map(|binding| binding.digest);
        let subject = Subject { digest, ..name.as_str().into() };
        withdrawn.iter().for_each(|right| audit.record(subject, &AuditEvent::grant(right, "withdrawn")));
        Ok(withdrawn)
    }

    /// Each is for the very bundle that was denied it. One that is gone, or no longer trusted, has none.
    pub fn offers(&self, activity: &Activity) -> Result<Vec<Offer>> {
        let mut offers: Vec<Offer> = Vec::new();
        for denied in activity.denied()? {
            let Some(right) = denied.right.filter(|right| offers.iter().all(|offer| offer.right != *right)) else {
                continue;
            };
            let bundle = BundleRef::Installed { name: activity.name.clone(), digest: Some(denied.digest) };
            let Ok(Allowances { remembered, launcher }) = self.allowances(&bundle) else { continue };
            if launcher.plan().may_offer(&right) && !remembered.read()?.contains(&right) {
                offers.push(Offer {
                    name: activity.name.clone(),
                    bundle: remembered.reference(),
                    what: denied.what,
                    right,
                });
            }
        }
        Ok(offers)
    }

    /// Deletes what is remembered for `name`, and its logs. Tells whether there was any.
    pub fn purge_allowances_and_logs(&self, name: &Name) -> Result<[bool; 2]> {
        let activity = Activity::of(self.places(), name);
        let found = [!self.withdraw(name, |_| true)?.is_empty(), activity.folder().exists()];
        sealcask_jail::remove_tree(activity.folder()).cannot("remove", activity.folder()).map(|()| found)
    }
}

impl Allowances {
    pub fn name(&self) -> &Name {
        &self.remembered.name
    }

    /// Remembers all of `rights`, or none.
    pub fn add(&self, rights: &[Right]) -> Result<()> {
        let Remembered { host, name, bundle: (digest, _), .. } = &self.remembered;
        let subject = Subject::bundle(name.as_str(), *digest);
        let check = |right| self.launcher.plan().check_right(right);
        host.audited(subject, rights.iter().try_for_each(check))?;
        self.remembered.add(rights)?;
        let audit = host.audit();
        rights.iter().for_each(|right| audit.record(subject, &AuditEvent::grant(right, "always")));
        Ok(())
    }
}

impl Remembered {
    pub(crate) fn of(host: &Host, bundle: &TrustedBundle) -> Self {
        let TrustedBundle { trusted, reference, .. } = bundle;
        let (name, holder) = (trusted.manifest().name.clone(), Holder::of(trusted));
        Self { host: host.clone(), name, holder, bundle: (trusted.digest(), reference.clone()) }
    }

    fn is_ours(&self, allowed: &Allowed) -> Result<bool> {
        Homes::of(self.host.places(), &self.name).are_kin(&allowed.to, &self.holder)
    }

    fn add(&self, rights: &[Right]) -> Result<()> {
        edit(self.host.places(), &self.name, |all| {
            for right in rights {
                let written = |right: &Right| right.place().map(|place| place.written.clone());
                let is_same =
                    |other: &Right| other == right || written(other).is_some_and(|it| Some(it) == written(right));
                all.retain(|known| !(is_same(&known.right) && self.is_ours(known).unwrap_or(false)));
                all.push(Allowed { right: right.clone(), to: self.holder.clone() });
            }
            if all.len() > MAX_RIGHTS {
                return Err(Error::malformed(format!(
                    "`{}` would be past the limit of {MAX_RIGHTS} remembered grants",
                    self.name
                ))
                .help("grant a folder in place of its files, and `--withdraw` those"));
            }
            Ok(())
        })
    }
}

impl GrantStore for Remembered {
    fn read(&self) -> Result<Vec<Right>> {
        let ours =
            |allowed: Allowed| self.is_ours(&allowed).map(|is_ours| is_ours.then_some(allowed.right)).transpose();
        read_all(self.host.places(), &self.name)?.into_iter().filter_map(ours).collect()
    }

    fn remember(&self, right: &Right) -> Result<()> {
        self.add(std::slice::from_ref(right))
    }

    fn reference(&self) -> String {
        let (digest, as_named) = &self.bundle;
        let is_installed = self.host.names().get(&self.name).is_ok_and(|it| it.is_some_and(|it| it.digest == *digest));
        if is_installed { self.name.to_string() } else { as_named.clone() }
    }
}

fn folder(places: &Places) -> PathBuf {
    places.config.join("allowed")
}

fn read_all(places: &Places, name: &Name) -> Result<Vec<Allowed>> {
    let path = folder(places).join(format!("{name}.json"));
    let Some(bytes) = read_if_present(&path, MAX_FILE_BYTES)? else { return Ok(Vec::new()) };
    let stored = json::parse_format(&bytes, "the list of remembered grants", FORMAT, |stored: &Stored| stored.format);
    stored.map(|stored| stored.allowed).map_err(|error| error.in_file(&path).help("delete it, and allow them again"))
}

fn edit<T>(places: &Places, name: &Name, change: impl FnOnce(&mut Vec<Allowed>) -> Result<T>) -> Result<T> {
    let (_turn, path) =
        (FileLock::exclusive(&folder(places).join(".lock"))?, folder(places).join(format!("{name}.json")));
    let mut allowed = read_all(places, name)?;
    let outcome = change(&mut allowed)?;
    if !allowed.is_empty() {
        write_atomically(&path, json::to_pretty(&Stored { format: FORMAT, allowed })?.as_bytes(), Access::Private)?;
    } else if path.exists() {
        std::fs::remove_file(&path).cannot("remove", &path)?;
    }
    Ok(outcome)
}
