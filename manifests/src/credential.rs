//! Telling which names and values are credentials, and finding those that lie inside a longer value.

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
/// These have other meanings, as in `JIRA_PROJECT_KEY` and `AUTH_URL`, so the value has a say.
const AMBIGUOUS_WORDS: [&str; 2] = ["auth", "key"];
/// These settle the meaning of an ambiguous word.
const KINDS_OF_KEY: [&str; 11] =
    ["access", "admin", "api", "app", "basic", "encryption", "license", "master", "private", "service", "signing"];
/// Under a name with one of these, a value that looks random is the name of a thing.
const IDENTIFIER_WORDS: [&str; 16] = [
    "commit",
    "digest",
    "doc",
    "document",
    "folder",
    "guid",
    "hash",
    "id",
    "ids",
    "page",
    "revision",
    "sha",
    "sheet",
    "spreadsheet",
    "tenant",
    "uuid",
];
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
pub fn is_credential_name(name: &str) -> bool {
    let words = words_of(name);
    words.iter().any(|word| is_credential_word(word))
        && words.last().is_some_and(|last| !ABOUT_A_CREDENTIAL.contains(&last.as_str()))
}

/// Whether `name` says that all of `value` is a credential.
pub fn is_labelled(name: &str, value: &str) -> bool {
    if !is_credential_name(name) || is_switch(value) {
        return false;
    }
    let words = words_of(name);
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    if has(&["url", "uri", "endpoint"]) && !has(&["webhook", "secret"]) && value.contains("://") {
        return false;
    }
    let is_certain = words.iter().any(|word| is_credential_word(word) && !AMBIGUOUS_WORDS.contains(&word.as_str()));
    is_certain || has(&KINDS_OF_KEY) || !is_ordinary(value)
}

/// Whether the variable `name` holds a credential, going by its name and its value.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    is_labelled(name, value) || !within(name, value).is_empty()
}

/// Whether the word after `flag` is a credential.
pub fn follows_flag(flag: &str, value: &str) -> bool {
    // The values of these flags of ours are names and files. A server may have a `--secret` of its own.
    let is_ours = matches!(flag, "--secret-env" | "--secret-arg" | "--secret-host")
        || (flag == "--secret" && ["=/", "=keyring:", "=cmd:"].iter().any(|source| value.contains(source)));
    flag.starts_with('-') && !flag.contains('=') && !is_ours && is_labelled(flag, value) && !is_flag_or_path(value)
}

/// The credentials inside a URL, a `name=value`, a header, a JSON object or a line of shell. `name` is that of `text`.
pub fn within<'a>(name: &str, text: &'a str) -> Vec<&'a str> {
    let mut secrets = Vec::new();
    let mut previous = "";
    for word in text.split_whitespace() {
        secrets.extend(word.split('"').filter_map(url_credential));
        let address_start = word.find("://").unwrap_or(usize::MAX);
        for piece in pieces(word) {
            let before = &text[..offset_in(text, piece)];
            let is_address = offset_in(word, piece) > address_start;
            let is_named = before.trim_end_matches(['"', '\'', ' ']).ends_with(['=', ':']);
            let label = match is_named {
                true => last_name(before.trim_end_matches(['"', '\'', ' ', '=', ':'])),
                false if previous.starts_with('-') => previous,
                false => name,
            };
            secrets.extend(is_token(label, piece, is_address).then_some(piece));
        }
        let after_scheme = SCHEME_WORDS.iter().any(|scheme| previous.to_ascii_lowercase().ends_with(scheme));
        if after_scheme || follows_flag(previous, word) {
            secrets.push(quoted_or_bare(&text[offset_in(text, word)..]));
        }
        previous = word;
    }
    for (offset, sign) in text.match_indices(['=', ':']) {
        let name = last_name(text[..offset].trim_end_matches(['"', '\'', ' ']));
        if !is_credential_name(name) {
            continue;
        }
        let mut value = quoted_or_bare(text[offset + sign.len()..].trim_start_matches([' ', '\t']));
        let is_address = value.starts_with("//") || (sign == ":" && name.contains('.'));
        if SCHEME_WORDS.contains(&value.to_ascii_lowercase().as_str()) || value.eq_ignore_ascii_case("token") {
            value = quoted_or_bare(text[offset_in(text, value) + value.len()..].trim_start_matches(' '));
        }
        let is_json = value.starts_with(['{', '[']) || is_switch(value.trim_end_matches([',', '}']));
        if is_labelled(name, value) && !is_flag_or_path(value) && !is_address && !is_json {
            secrets.push(value);
        }
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets.dedup();
    secrets
}

/// The parts of `text` that could be tokens by their looks alone, whatever their names say.
pub fn random_pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().flat_map(pieces).filter(|piece| looks_random(piece))
}

fn is_credential_word(word: &str) -> bool {
    CREDENTIAL_WORDS.contains(&word) || CREDENTIAL_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn is_flag_or_path(value: &str) -> bool {
    ["--", "~/", "./"].iter().any(|start| value.starts_with(start))
}

fn is_switch(value: &str) -> bool {
    ["", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"]
        .iter()
        .any(|switch| value.eq_ignore_ascii_case(switch))
}

/// Whether `value` is made of words and small numbers, as `CORE` and `reports/2024/q1.csv` are.
fn is_ordinary(value: &str) -> bool {
    let is_ordinary_part = |part: &str| {
        let is_short = part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_word = part.len() <= 12 && is_word(part);
        (is_short || is_word) && !is_credential_word(&part.to_ascii_lowercase())
    };
    let has_word = value.split(|it: char| !it.is_ascii_alphabetic()).any(|run| run.len() >= 2);
    // Groups of four make a licence key.
    let is_grouped = value.split('-').filter(|group| group.len() == 4).count() >= 3;
    let is_passphrase = value.len() >= 24 && !value.contains(['/', '.']);
    has_word && !is_grouped && !is_passphrase && value.split(['-', '_', '.', '/']).all(is_ordinary_part)
}

/// Whether `text` is all letters, in lower case, in upper case or with a capital.
pub fn is_word(text: &str) -> bool {
    let is_all = |from: usize, test: fn(&u8) -> bool| text.as_bytes().iter().skip(from).all(test);
    is_all(0, u8::is_ascii_alphabetic) && (is_all(1, u8::is_ascii_lowercase) || is_all(0, u8::is_ascii_uppercase))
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

/// Hex digits alone are more often an id or a hash than a token, unless they are a step of an address's path.
fn is_token(name: &str, piece: &str, is_in_address: bool) -> bool {
    if piece.len() >= 10 && TOKEN_PREFIXES.iter().any(|prefix| piece.starts_with(prefix)) {
        return true;
    }
    let is_hex = |run: &str| run.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_identifier = |words: &[String]| {
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        let lets_in = has("session") || has("api") && has("hash");
        let looks_like_one = is_hex(longest_run(piece)) && !(is_in_address && is_hex(piece));
        !lets_in && (looks_like_one || IDENTIFIER_WORDS.into_iter().any(has))
    };
    looks_random(piece) && !is_identifier(&words_of(name))
}

fn looks_random(piece: &str) -> bool {
    let has = |test: fn(&u8) -> bool| piece.as_bytes().iter().any(test);
    longest_run(piece).len() >= 24 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
}

fn longest_run(piece: &str) -> &str {
    piece.split(|character: char| !character.is_ascii_alphanumeric()).max_by_key(|run| run.len()).unwrap_or_default()
}

fn last_name(text: &str) -> &str {
    text.rsplit(is_separator).next().unwrap_or_default()
}

/// The parts of a word that could each be a token. Paths and digests have long runs of digits too, and have none.
fn pieces(word: &str) -> impl Iterator<Item = &str> {
    let value = word.split_once('=').filter(|(flag, _)| flag.starts_with('-')).map_or(word, |(_, value)| value);
    let is_exempt = value.starts_with(['/', '~', '.', '$']) || word.contains("@sha256:");
    value.split(is_separator).filter(move |piece| !is_exempt && !piece.is_empty())
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || "/?&;,=:@{}\"'".contains(character)
}

/// The value that `text` starts with: up to its closing quote, or else to the next separator of values.
fn quoted_or_bare(text: &str) -> &str {
    let Some(quote @ ('"' | '\'')) = text.chars().next() else {
        return text.split([' ', '\r', '\n', '&', ';', '"', '\'']).next().unwrap_or_default();
    };
    let end = text.match_indices(quote).map(|(at, _)| at).skip(1).find(|at| !text[..*at].ends_with('\\'));
    &text[1..end.unwrap_or(text.len())]
}

fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// The lower-case words of `SNAKE_CASE`, `--kebab-case` or `camelCase`.
pub(crate) fn words_of(name: &str) -> Vec<String> {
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

    const HEX: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn a_variable_is_secret_by_its_name_or_its_value() {
        for (name, value) in [
            ("GITHUB_PERSONAL_ACCESS_TOKEN", "x"),
            ("PGPASSWORD", "x"),
            ("apiKey", "${input:key}"),
            ("DATABASE_URL", "postgres://u:pw@db/x"),
            ("API_KEY", "demo"),
            ("WEATHER_KEY", HEX),
            ("WEATHER_KEY", "${env:X}"),
            ("PRODUCT_KEY", "AB12-CD34-EF56"),
            ("RPC", &format!("https://a.test/v3/{HEX}")),
            ("WEBHOOK_URL", "https://a.test/in"),
            ("PAGE_ID", "ghp_0123456789"),
            ("SESSION_ID", HEX),
            ("TELEGRAM_API_HASH", HEX),
            ("BASIC_AUTH", "admin"),
            ("VAULT_KEY", "correct-horse-battery-staple"),
            ("SECRET_URL", "https://a.test/in"),
            ("ANYTHING", "ghp_0123456789"),
            ("HOOK", "https://a.test/T0/aB3aB3aB3aB3aB3aB3aB3aB3x"),
        ] {
            assert!(is_secret_variable(name, value), "{name}");
        }
        for (name, value) in [
            ("MAX_TOKENS", "4096"),
            ("AUTH_MODE", "oauth"),
            ("USE_AUTH", "true"),
            ("JIRA_PROJECT_KEY", "CORE"),
            ("S3_KEY", "data"),
            ("S3_KEY", "reports/2024/q1.csv"),
            ("SORT_KEY", "created_at"),
            ("AUTH", "oauth"),
            ("TOKEN_URL", "https://a.test/oauth/token"),
            ("NOTION_PAGE_ID", HEX),
            ("ROOT", HEX),
            ("START", &format!("https://a.test/My-Notes-{HEX}")),
            ("DRIVE_FOLDER_ID", "1aB3aB3aB3aB3aB3aB3aB3aB3aB3xYz09"),
            ("OPTIONS", r#"{"sheetId": "1aB3aB3aB3aB3aB3aB3aB3aB3aB3xYz09", "key": "name", "token": null}"#),
            ("KEYBOARD", "us"),
            ("DATABASE_URL", "postgres://reader@db/x"),
            ("DATA", "/tmp/0123456789abcdef0123456789abcdef"),
        ] {
            assert!(!is_secret_variable(name, value), "{name}");
        }
    }
}
