//! Finding the credentials among a server's arguments, and keeping them off the screen.

pub(crate) use sealcask_manifests::credential::is_credential_name;
pub use sealcask_manifests::credential::is_secret_variable;
use sealcask_manifests::credential::{follows_flag, random_pieces, within};

/// What stands for a value that is not shown.
pub(crate) const HIDDEN: &str = "…";

/// For each argument, the parts of it that are credentials.
pub fn secrets_in_args(args: &[String]) -> Vec<Vec<&str>> {
    let flags = std::iter::once("").chain(args.iter().map(|arg| if arg.starts_with('-') { arg } else { "" }));
    let secrets = |(flag, arg)| if follows_flag(flag, arg) { vec![arg] } else { within(flag, arg) };
    flags.zip(args.iter().map(String::as_str)).map(secrets).collect()
}

/// The arguments, less their credentials. Here a doubt costs nothing, so whatever looks random goes too.
pub fn mask_args(args: &[String]) -> Vec<String> {
    let masked = args.iter().zip(secrets_in_args(args));
    masked.map(|(arg, secrets)| mask(arg, secrets.into_iter().chain(random_pieces(arg)))).collect()
}

/// `text` without any of `secrets`.
pub fn mask<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let mut secrets: Vec<&str> = secrets.into_iter().filter(|secret| !secret.is_empty()).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(args: &[&str]) -> String {
        mask_args(&args.iter().map(|arg| arg.to_string()).collect::<Vec<_>>()).join(" ")
    }

    #[test]
    fn an_id_is_no_credential_and_is_still_kept_off_the_screen() {
        let id = "0123456789abcdef0123456789abcdef";
        let args = [id, "--project-key", "CORE", "--sheet", "1aB3aB3aB3aB3aB3aB3aB3aB3aB3", &format!("--page={id}")];
        assert_eq!(secrets_in_args(&args.map(str::to_owned)).concat(), [""; 0]);
        assert_eq!(masked(&args), "… --project-key CORE --sheet … --page=…");
    }

    #[test]
    fn credentials_in_arguments_are_masked_and_the_rest_is_kept() {
        assert_eq!(masked(&["--api-key", "a b", "--port", "80"]), "--api-key … --port 80");
        assert_eq!(masked(&["--secret", "zzz", "--secret=yyy"]), "--secret … --secret=…");
        assert_eq!(masked(&["--access-token=zzz", "--no-auth", "--x"]), "--access-token=… --no-auth --x");
        assert_eq!(masked(&["postgres://u:p@ss/w@db:5432/x"]), "postgres://u:…@db:5432/x");
        assert_eq!(masked(&["https://a.test/?api_key=zzz&b=1"]), "https://a.test/?api_key=…&b=1");
        assert_eq!(masked(&["--header", "Authorization: Bearer zzz"]), "--header Authorization: Bearer …");
        assert_eq!(masked(&[r#"{"githubToken": "z z", "n": 1}"#]), r#"{"githubToken": "…", "n": 1}"#);
        assert_eq!(masked(&["TOKEN=zzz npx a --password 'y y' b"]), "TOKEN=… npx a --password '…' b");
        assert_eq!(masked(&["Server=db;Password=zzz;Port=1"]), "Server=db;Password=…;Port=1");
    }

    #[test]
    fn our_own_arguments_are_not_taken_for_credentials() {
        let pin = format!("api-key@sha256:{}", "a1".repeat(32));
        let args = ["run", &pin, "--secret-env", "API_TOKEN", "--net", "auth.a.test:443", "--secret-arg", "2"];
        assert_eq!(masked(&args), args.join(" "));
    }
}
