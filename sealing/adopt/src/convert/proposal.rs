//! A planned change once its bundle is known, and how it is put to the user.

use sealcask_clients::{CommandLine, Entry, GrantChange, mask_args};
use sealcask_host::Pin;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{SecretHost, SecretHosts, Sha256, secret_host};
use sealcask_options::Flag;

use super::plan::{Bundle, Change};
use super::sealing::Sealed;
use crate::Additions;

pub(super) struct Proposal {
    pub change: Change,
    /// Absent if the bundle is installed and needs nothing, or is the fleet's, or under `--dry-run`.
    pub sealed: Option<Sealed>,
}

impl Proposal {
    /// The digest that the entry pins already, if this proposes to accept it by its lock.
    pub(super) fn locked_digest(&self) -> Option<Sha256> {
        match &self.change.bundle {
            Bundle::Locked(_, pin) => Some(pin.digest),
            Bundle::Unresolved(_) | Bundle::Installed(_) => None,
        }
    }

    pub(super) fn pin(&self) -> Option<&Pin> {
        match &self.change.bundle {
            Bundle::Locked(_, pin) | Bundle::Installed(pin) => Some(pin),
            Bundle::Unresolved(_) => {
                self.sealed.as_ref().map(|it| &it.pin).or(self.change.approved.as_ref().map(|it| &it.pin))
            }
        }
    }

    pub(super) fn command_line(&self) -> CommandLine {
        let reference = match (&self.change.bundle, self.pin()) {
            (Bundle::Unresolved(spec), None) => format!("{}@sha256:…", spec.name),
            (_, Some(pin)) if self.change.follows_fleet => pin.name.to_string(),
            (_, pin) => pin.map(Pin::to_string).unwrap_or_default(),
        };
        let mut words = self.change.words.clone();
        words.pin(reference);
        CommandLine { command: self.change.command.clone(), args: words.to_words() }
    }

    /// What it runs, in a few words.
    pub(super) fn headline(&self) -> String {
        if let Some(approved) = &self.change.approved {
            return format!("{} as the fleet's {}", approved.label, approved.pin.name);
        }
        match (&self.sealed, &self.change.bundle) {
            (Some(Sealed { locked, pin, .. }), _) => format!("{} as {}", locked.lock.server.label(), pin.short()),
            (None, Bundle::Locked(locked, pin)) => format!("{} as {}", locked.lock.server.label(), pin.short()),
            (None, Bundle::Unresolved(spec)) => format!("{} as {}", spec.source, spec.name),
            (None, Bundle::Installed(pin)) => pin.short(),
        }
    }

    /// Everything that the server will be able to reach, whether the bundle asks for it or the entry grants it.
    pub(super) fn describe(&self, entry: &Entry) -> String {
        let spec = match (&self.sealed, &self.change.bundle) {
            (Some(Sealed { locked, .. }), _) => Some(&locked.spec),
            (None, Bundle::Locked(locked, _)) => Some(&locked.spec),
            (None, Bundle::Unresolved(spec)) => Some(&**spec),
            (None, Bundle::Installed(_)) => None,
        };
        let permissions = spec.map(|spec| spec.permissions.clone()).unwrap_or_default();
        let is_whole = !matches!(self.change.bundle, Bundle::Installed(_));
        let mut network = self.granted(&[Flag::NET], &permissions.network);
        if network.is_empty() && is_whole {
            network.push("none".to_owned());
        }
        let rows = [
            ("read", self.granted(&[Flag::READ], [""; 0])),
            ("write", self.granted(&[Flag::WRITE], [""; 0])),
            ("network", network),
            ("env", self.granted(&[Flag::ENV], &permissions.env)),
            ("secrets", self.granted(&[Flag::SECRET, Flag::SECRET_ENV], &permissions.secrets)),
            ("keyring", self.keys(entry)),
            ("bound", self.bound(&permissions.secret_hosts)),
            ("holds", spec.map(|spec| Additions::of(spec).words()).unwrap_or_default()),
            ("flags", self.other_flags()),
        ];
        let rows =
            rows.into_iter().filter(|(_, values)| !values.is_empty()).map(|(label, values)| (label, values.join(", ")));
        let state = self.change.earlier_state.iter().map(|file| ("state", file.path.display().to_string()));
        let notes = self.change.notes.iter().map(|note| ("note", note.clone()));
        let lines = rows.chain(state).chain(notes).map(|(label, text)| format!("\n  {label:8} {}", one_line(&text)));
        one_line(&format!("{}: {}", entry.name, self.headline())).into_owned() + &lines.collect::<String>()
    }

    /// An entry that came pinned has no diff in which its `--guard-off` or `--allow-sensitive` would show.
    fn other_flags(&self) -> Vec<String> {
        let mut words = self.change.words.clone();
        for (kind, value) in self.change.words.grants() {
            if matches!(
                kind,
                Flag::READ | Flag::WRITE | Flag::NET | Flag::ENV | Flag::SECRET | Flag::SECRET_ENV | Flag::SECRET_HOST
            ) {
                words.apply(&GrantChange::Remove(kind, value.to_owned()));
            }
        }
        let flags = mask_args(&words.flags());
        Vec::from_iter((!flags.is_empty()).then(|| flags.join(" ")))
    }

    fn keys(&self, entry: &Entry) -> Vec<String> {
        let values = entry.local().into_iter().flat_map(|local| &local.env).map(|(_, value)| value);
        values
            .chain(self.change.words.server_args())
            .filter(|value| crate::checkout::names_a_key(value))
            .cloned()
            .collect()
    }

    fn bound(&self, signed: &SecretHosts) -> Vec<String> {
        let stated = self.change.words.grants().filter(|(flag, _)| *flag == Flag::SECRET_HOST);
        let stated = Vec::from_iter(stated.flat_map(|(_, value)| value.parse::<SecretHost>()));
        let kept = secret_host::listed(signed).filter(|it| stated.iter().all(|other| other.name != it.name));
        stated.iter().cloned().chain(kept).map(|it| it.to_string()).collect()
    }

    fn granted(&self, kinds: &[Flag], asked: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
        let granted = self.change.words.grants().filter(|(kind, _)| kinds.contains(kind));
        // Which file a secret is read from is for the user to judge. Anything else in that place may be the secret.
        let shown = |(kind, value): (Flag, &str)| match kind {
            Flag::SECRET | Flag::SECRET_ENV if value.contains(['/', '$', ':']) => vec![value.to_owned()],
            _ => mask_args(&[value.to_owned()]),
        };
        let mut values: Vec<String> = granted.flat_map(shown).collect();
        let more: Vec<String> =
            asked.into_iter().map(|value| value.to_string()).filter(|it| !values.contains(it)).collect();
        values.extend(more);
        values
    }
}
