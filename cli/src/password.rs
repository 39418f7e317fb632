//! Where a key's password comes from: the environment or the terminal, and never a command line.

use std::io::{self, IsTerminal};
use std::iter;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, IoContext, Result};
use zeroize::Zeroizing;

const VARIABLE: &str = "SEALCASK_PASSWORD";

type Password = Zeroizing<Vec<u8>>;

pub(crate) fn for_new_key() -> Result<Password> {
    if let Some(password) = from_variable() {
        return Ok(password);
    }
    let password = prompt("Password for the new key (empty for none): ")?;
    if prompt("The same again: ")? != password {
        return Err(Error::other("the two passwords differ, so no key was made").help("run the command again"));
    }
    Ok(password)
}

/// The passwords to try in turn: the variable's, or else the empty one and then a typed one.
pub(crate) fn for_key(path: &Path) -> impl Iterator<Item = Result<Password>> {
    let given = from_variable();
    let question = format!("Password for {}: ", one_line(&path.to_string_lossy()));
    let typed = given.is_none().then(|| iter::once_with(move || prompt(&question)));
    iter::once(Ok(given.unwrap_or_default())).chain(typed.into_iter().flatten())
}

fn from_variable() -> Option<Password> {
    std::env::var_os(VARIABLE).map(|password| password.into_vec().into())
}

fn prompt(question: &str) -> Result<Password> {
    if !io::stdin().is_terminal() {
        return Err(Error::other("the key needs a password, and there is no terminal to ask on")
            .help(format!("set {VARIABLE}; for a key with no password, set it to the empty string")));
    }
    Ok(rpassword::prompt_password(question).cannot("read", "the terminal")?.into_bytes().into())
}
