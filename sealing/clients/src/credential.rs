//! Telling which variables and arguments hold a credential.

/// What stands for a value that is not shown.
pub(crate) const HIDDEN: &str = "…";

/// A name with one of these words is for a credential, unless its last word is one of [`ABOUT_A_CREDENTIAL`].
const CREDENTIAL_WORDS: [&str; 17] = [
    "apikey",
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "cookies",
    "credential",
    "credentials",
    "creds",
    "dsn",
    "headers",
    "jwt",
    "key",
    "pass",
    "pat",
    "pwd",
    "webhook",
];
/// These count at the end of a word too, as in `PGPASSWORD`.
const CREDENTIAL_ENDINGS: [&str; 6] = ["passphrase", "passwd", "password", "secret", "token", "accesskey"];
const ABOUT_A_CREDENTIAL: [&str; 12] =
    ["enabled", "host", "limit", "method", "mode", "name", "port", "prefix", "scope", "scopes", "ttl", "type"];
const TOKEN_PREFIXES: [&str; 13] = [
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
    "eyJ",
    "-----BEGIN",
];
const SCHEME_WORDS: [&str; 2] = ["bearer", "basic"];

/// Whether a variable, flag, header or parameter is named like one that holds a credential.
pub(crate) fn is_credential_name(name: &str) -> bool {
    let words = words_of(name);
    let is_credential = |word: &String| {
        CREDENTIAL_WORDS.contains(&word.as_str()) || CREDENTIAL_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    words.iter().any(is_credential) && words.last().is_some_and(|last| !ABOUT_A_CREDENTIAL.contains(&last.as_str()))
}

/// Whether the variable `name` holds a credential, going by its name and its value.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    (is_credential_name(name) && !is_switch(value)) || !secrets_within(value).is_empty()
}

/// For each argument, the parts of it that are credentials.
pub fn secrets_in_args(args: &[String]) -> Vec<Vec<&str>> {
    let previous = std::iter::once("").chain(args.iter().map(String::as_str));
    let secrets =
        |(previous, arg)| if follows_a_credential_flag(previous, arg) { vec![arg] } else { secrets_within(arg) };
    previous.zip(args.iter().map(String::as_str)).map(secrets).collect()
}

/// The arguments, less their credentials.
pub fn mask_args(args: &[String]) -> Vec<String> {
    args.iter().zip(secrets_in_args(args)).map(|(arg, secrets)| mask(arg, secrets)).collect()
}

/// `text` without any of `secrets`.
pub fn mask<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let mut secrets: Vec<&str> = secrets.into_iter().filter(|secret| !secret.is_empty()).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
}

fn follows_a_credential_flag(flag: &str, value: &str) -> bool {
    // The values of these flags of ours are names and files. A server may have a `--secret` of its own.
    let is_ours = matches!(flag, "--secret-env" | "--secret-arg") || (flag == "--secret" && value.contains("=/"));
    flag.starts_with('-') && !flag.contains('=') && !is_ours && is_credential_name(flag) && could_be_secret(value)
}

fn could_be_secret(value: &str) -> bool {
    !is_switch(value) && !value.starts_with("--") && !value.starts_with("~/") && !value.starts_with("./")
}

fn is_switch(value: &str) -> bool {
    ["", "0", "1", "true", "false", "yes", "no", "on", "off", "none"].contains(&value.to_ascii_lowercase().as_str())
}

/// The credentials inside a URL, a `name=value`, a header, a JSON object or a line of shell.
fn secrets_within(text: &str) -> Vec<&str> {
    let mut secrets = Vec::new();
    let words: Vec<&str> = text.split_whitespace().collect();
    for (index, word) in words.iter().enumerate() {
        secrets.extend(url_credential(word));
        secrets.extend(pieces(word).filter(|piece| looks_like_a_token(piece)));
        let previous = index.checked_sub(1).map_or("", |before| words[before]);
        let after_scheme = SCHEME_WORDS.iter().any(|scheme| previous.to_ascii_lowercase().ends_with(scheme));
        if after_scheme || follows_a_credential_flag(previous, word) {
            secrets.push(quoted_or_bare(&text[offset_in(text, word)..]));
        }
    }
    for (offset, sign) in text.match_indices(['=', ':']) {
        let name = text[..offset].trim_end_matches(['"', '\'', ' ']).rsplit(is_separator).next().unwrap_or_default();
        let value = quoted_or_bare(text[offset + sign.len()..].trim_start());
        let is_address = value.starts_with("//") || (sign == ":" && name.contains('.'));
        let is_scheme = SCHEME_WORDS.contains(&value.to_ascii_lowercase().as_str());
        if is_credential_name(name) && could_be_secret(value) && !is_address && !is_scheme {
            secrets.push(value);
        }
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets.dedup();
    secrets
}

/// The password of `scheme://user:password@host`, or a user without one where that is how tokens are sent.
fn url_credential(word: &str) -> Option<&str> {
    let (scheme, rest) = word.split_once("://")?;
    let (user_info, _) = rest.split('?').next()?.rsplit_once('@').or_else(|| rest.rsplit_once('@'))?;
    match user_info.split_once(':') {
        Some((user, password)) => (!user.contains('/')).then_some(password),
        None => (scheme.contains("http") && !user_info.contains('/')).then_some(user_info),
    }
}

fn looks_like_a_token(piece: &str) -> bool {
    let has = |test: fn(&char) -> bool| piece.chars().any(|character| test(&character));
    let longest_run = piece.split(|character: char| !character.is_ascii_alphanumeric()).map(str::len).max();
    let is_random = longest_run >= Some(24) && has(char::is_ascii_digit) && has(char::is_ascii_alphabetic);
    is_random || (piece.len() >= 10 && TOKEN_PREFIXES.iter().any(|prefix| piece.starts_with(prefix)))
}

/// The parts of a word that could each be a token. Paths and digests have long runs of digits too, and have none.
fn pieces(word: &str) -> impl Iterator<Item = &str> {
    let value = word.split_once('=').filter(|(flag, _)| flag.starts_with('-')).map_or(word, |(_, value)| value);
    let is_exempt = value.starts_with(['/', '~', '.', '$']) || word.contains("@sha256:");
    value.split(is_separator).filter(move |_| !is_exempt)
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || "/?&;,=:@{}\"'".contains(character)
}

/// The value that `text` starts with: up to its closing quote, or else to the next separator of values.
fn quoted_or_bare(text: &str) -> &str {
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].split(quote).next(),
        _ => text.split([' ', '&', ';', '"', '\'']).next(),
    }
    .unwrap_or_default()
}

fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// The lower-case words of `SNAKE_CASE`, `--kebab-case` or `camelCase`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in name.chars() {
        if previous.is_ascii_lowercase() && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
        previous = character;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(args: &[&str]) -> String {
        mask_args(&args.iter().map(|arg| arg.to_string()).collect::<Vec<_>>()).join(" ")
    }

    #[test]
    fn a_variable_is_secret_by_its_name_or_its_value() {
        for (name, value) in [
            ("GITHUB_PERSONAL_ACCESS_TOKEN", "x"),
            ("PGPASSWORD", "x"),
            ("apiKey", "${input:key}"),
            ("DATABASE_URL", "postgres://u:pw@db/x"),
            ("ANYTHING", "ghp_0123456789"),
            ("HOOK", "https://a.test/T0/aB3aB3aB3aB3aB3aB3aB3aB3x"),
        ] {
            assert!(is_secret_variable(name, value), "{name}");
        }
        for (name, value) in [
            ("MAX_TOKENS", "4096"),
            ("AUTH_MODE", "oauth"),
            ("USE_AUTH", "true"),
            ("KEYBOARD", "us"),
            ("DATABASE_URL", "postgres://reader@db/x"),
            ("DATA", "/tmp/0123456789abcdef0123456789abcdef"),
        ] {
            assert!(!is_secret_variable(name, value), "{name}");
        }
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
