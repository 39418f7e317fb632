//! One profile of the shared `credentials` and `config` files.

use sealcask_manifests::{Error, Result};

use crate::{LoginFile, User};

const SECRETS: [&str; 3] = ["aws_secret_access_key", "aws_session_token", "aws_security_token"];
/// With one of these, the keys come from a program, a cache or another profile.
const INDIRECT: [&str; 6] = [
    "credential_process",
    "credential_source",
    "source_profile",
    "sso_session",
    "sso_start_url",
    "web_identity_token_file",
];

pub(crate) fn cut_out(user: &User<'_>, profile: &str) -> Result<Vec<LoginFile>> {
    let mut files = Vec::new();
    for (variable, in_home) in [("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"), ("AWS_CONFIG_FILE", ".aws/config")]
    {
        let path = user.path(variable, in_home);
        let text = user.text(&path)?;
        let lines = section(&text, profile);
        let settings = || {
            lines
                .iter()
                .filter_map(|line| line.split_once('='))
                .map(|(key, it)| (key.trim().to_ascii_lowercase(), it.trim()))
        };
        if let Some((key, _)) = settings().find(|(key, _)| INDIRECT.contains(&key.as_str())) {
            return Err(Error::other(format!("the profile has `{key}`, which needs more than the profile itself"))
                .in_file(&path)
                .help("put its keys in a profile of their own, as `aws configure export-credentials` prints them"));
        }
        let secrets =
            settings().filter(|(key, _)| SECRETS.contains(&key.as_str())).map(|(_, it)| it.to_owned()).collect();
        files.extend((!lines.is_empty()).then(|| LoginFile { in_home, content: lines.join("\n") + "\n", secrets }));
    }
    Ok(files)
}

/// With its header, and without comments, which may hold another profile's keys.
fn section<'a>(text: &'a str, profile: &str) -> Vec<&'a str> {
    let mut is_inside = false;
    let is_wanted = |line: &&str| {
        if let Some(header) = line.trim().strip_prefix('[') {
            let name = header.split(']').next().unwrap_or_default().trim();
            is_inside = name.strip_prefix("profile ").map_or(name, |name| name.trim().trim_matches('"')) == profile;
        }
        is_inside && !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])
    };
    text.split(['\n', '\r']).filter(is_wanted).collect()
}
