//! Keeping credentials out of a spec, whose constants go into the lock and the bundle for anyone to read.

use sealcask_clients::{is_secret_variable, secrets_in_args};
use sealcask_manifests::{Error, Result, Spec};

/// What people write where a server only wants to see that something is set.
const STAND_INS: [&str; 7] = ["placeholder", "dummy", "example", "unused", "none", "test", "x"];

pub(crate) fn check(spec: &Spec) -> Result<()> {
    let may_be_real =
        |value: &str| !STAND_INS.iter().any(|word| value.eq_ignore_ascii_case(word)) && !value.starts_with("/cask/");
    let signed = spec.env.iter().filter(|(name, value)| may_be_real(value) && is_secret_variable(name.as_str(), value));
    // The check is meant to be given stand-ins under such names, so only the value tells.
    let mut variables = signed.chain(spec.check.env.iter().filter(|(_, value)| is_real_token(value)));
    if let Some((name, _)) = variables.next() {
        return Err(Error::refused(format!(
            "the value of {name} looks like a credential, and would be kept in the clear"
        ))
        .help(format!("write `--secret {name}`, or `secrets` under [permissions], and give the value at launch"))
        .help(format!("if it is no secret, set it at launch with `--env {name}=VALUE`")));
    }
    let in_args = secrets_in_args(&spec.args).iter().position(|found| found.iter().any(|value| may_be_real(value)));
    match in_args.or_else(|| spec.check.args.iter().position(|arg| is_real_token(arg))) {
        Some(index) => Err(Error::refused(format!(
            "argument {} looks like a credential, and would be kept in the clear",
            index + 1
        ))
        .help("give it at launch, after `--` and with `--secret-arg N`, or in a variable named with `--secret`")),
        None => Ok(()),
    }
}

/// Stand-ins copy a token's prefix, or an address with its password, but not a long random part.
fn is_real_token(value: &str) -> bool {
    let is_random = |run: &str| run.len() >= 20 && run.bytes().collect::<std::collections::BTreeSet<_>>().len() >= 12;
    is_secret_variable("", value) && value.split(|character: char| !character.is_ascii_alphanumeric()).any(is_random)
}
