//! Secrets in the desktop's keyring, by the Secret Service protocol. An item of ours has the attributes
//! `service=sealcask` and `key=KEY`.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use sealcask_manifests::{ByteSize, Error, IoContext, Result, shell};
use secret_service::EncryptionType;
use secret_service::blocking::{Item, SecretService};

pub const MAX_VALUE_BYTES: u64 = 64 << 10;
const MAX_KEY_BYTES: usize = 200;
const OURS: (&str, &str) = ("service", "sealcask");
const KEY: &str = "key";
/// A locked keyring asks for its password.
const PATIENCE: Duration = Duration::from_secs(120);

type Outcome<T> = Result<T, secret_service::Error>;

pub fn get(key: &str) -> Result<Vec<u8>> {
    let wanted = checked(key)?;
    let value = ask(move |service| unlocked(service, Some(&wanted))?.first().map(Item::get_secret).transpose())?;
    value.ok_or_else(|| absent(key).help(format!("store it with `sealcask secret set {}`", shell::word(key))))
}

/// Replaces any value that `key` had.
pub fn set(key: &str, value: &[u8]) -> Result<()> {
    if value.is_empty() || value.len() as u64 > MAX_VALUE_BYTES {
        return Err(Error::malformed(format!(
            "the value is empty, or past the limit of {}",
            ByteSize(MAX_VALUE_BYTES)
        ))
        .help("a longer secret can stay in a file, for `--secret NAME=FILE`"));
    }
    let (key, value) = (checked(key)?, value.to_vec());
    ask(move |service| {
        let existing = unlocked(service, Some(&key))?;
        if !existing.is_empty() {
            return existing.iter().try_for_each(|item| item.set_secret(&value, "text/plain"));
        }
        // Any other may be the session's, which is gone at the next login.
        let collection = service.get_default_collection()?;
        collection.unlock()?;
        collection
            .create_item(&format!("sealcask: {key}"), [OURS, (KEY, &key)].into(), &value, true, "text/plain")
            .map(drop)
    })
}

pub fn list() -> Result<BTreeSet<String>> {
    ask(|service| {
        let items = unlocked(service, None)?;
        items.iter().filter_map(|item| item.get_attributes().map(|mut all| all.remove(KEY)).transpose()).collect()
    })
}

pub fn remove(key: &str) -> Result<()> {
    let wanted = checked(key)?;
    let removed: Vec<()> = ask(move |service| unlocked(service, Some(&wanted))?.iter().map(Item::delete).collect())?;
    removed.first().copied().ok_or_else(|| absent(key).help("`sealcask secret list` shows the keys"))
}

/// The key is not shown, because it may be a value in the wrong place.
pub fn checked(key: &str) -> Result<String> {
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    (is_plain && (1..=MAX_KEY_BYTES).contains(&key.len())).then(|| key.to_owned()).ok_or_else(|| {
        Error::usage("that is not a key for the keyring").help(format!(
            "use up to {MAX_KEY_BYTES} letters, digits and `-_./`; a value is read from the terminal or stdin"
        ))
    })
}

fn absent(key: &str) -> Error {
    Error::other(format!("the keyring has no secret `{key}`"))
}

fn unlocked<'a>(service: &'a SecretService<'a>, key: Option<&str>) -> Outcome<Vec<Item<'a>>> {
    let found = service.search_items(HashMap::from_iter([OURS].into_iter().chain(key.map(|key| (KEY, key)))))?;
    if !found.locked.is_empty() {
        service.unlock_all(&Vec::from_iter(&found.locked))?;
    }
    Ok(found.unlocked.into_iter().chain(found.locked).collect())
}

fn ask<T: Send + 'static>(
    work: impl for<'a> FnOnce(&'a SecretService<'a>) -> Outcome<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = mpsc::channel();
    let asking = move || sender.send(SecretService::connect(EncryptionType::Dh).and_then(|service| work(&service)));
    thread::Builder::new().spawn(asking).cannot("ask", "the keyring")?;
    let cause = match outcome.recv_timeout(PATIENCE) {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(secret_service::Error::Locked | secret_service::Error::Prompt)) => {
            return Err(Error::other("the keyring is locked").help("unlock it, and try again"));
        }
        Ok(Err(secret_service::Error::NoResult)) => {
            return Err(Error::other("the desktop has no default keyring").help("make one in its password manager"));
        }
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => format!("it did not answer in {} s", PATIENCE.as_secs()),
    };
    Err(Error::other("cannot reach the desktop's keyring").with("cause", cause).help(
        "it takes a Secret Service, such as GNOME Keyring or KeePassXC, on the bus that DBUS_SESSION_BUS_ADDRESS or \
         XDG_RUNTIME_DIR leads to; without one, a secret can come from a file or from `NAME=cmd:COMMAND`",
    ))
}
