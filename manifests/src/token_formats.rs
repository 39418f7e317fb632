//! Tokens whose issuers mark them with a prefix.

use std::ops::Range;

/// Whose it is, how it starts, and the fewest characters that follow.
#[rustfmt::skip]
const FORMATS: [(&str, &[&str], usize); 17] = [
    ("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 36),
    ("a GitLab token", &["glpat-", "gldt-", "glrt-"], 20),
    ("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xapp-"], 20),
    ("an AWS access key", &["AKIA", "ASIA"], 16),
    ("a Google API key", &["AIza"], 35),
    ("a Google OAuth credential", &["ya29.", "GOCSPX-"], 28),
    ("an Anthropic API key", &["sk-ant-"], 32),
    ("an OpenAI API key", &["sk-proj-", "sk-svcacct-", "sk-admin-", "sk-"], 40),
    ("a Stripe key", &["sk_live_", "rk_live_", "sk_test_", "rk_test_"], 24),
    ("an npm token", &["npm_"], 36),
    ("a PyPI token", &["pypi-AgE"], 50),
    ("a Hugging Face token", &["hf_"], 34),
    ("a Notion token", &["ntn_"], 40),
    ("a Linear API key", &["lin_api_"], 40),
    ("an Atlassian token", &["ATATT3"], 100),
    ("a Sentry token", &["sntrys_", "sntryu_"], 40),
    ("a DigitalOcean token", &["dop_v1_", "doo_v1_"], 64),
];
/// Names that are made of words, such as `npm_config_…`, have no run of letters and digits as long as this.
const MIN_RUN: usize = 16;
const AWS_KEY_BYTES: usize = 20;

/// Each token in `text`, with its kind in words.
pub fn find(text: &str) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it));
    words.filter(|word| word.len() >= AWS_KEY_BYTES).flat_map(move |word| {
        let word_start = word.as_ptr().addr() - text.as_ptr().addr();
        let mut starts = std::iter::once(0).chain(word.match_indices(['-', '_', '.']).map(|(at, _)| at + 1).take(16));
        starts.find_map(|start| {
            let (length, kind) = at_start_of(&word[start..])?;
            Some((word_start + start..word_start + start + length, kind))
        })
    })
}

/// The start of `token` that only says whose it is.
pub fn prefix_of(token: &str) -> &'static str {
    formats_of(token).next().map_or("", |(_, prefix, _)| prefix)
}

fn formats_of(token: &str) -> impl Iterator<Item = (&'static str, &'static str, usize)> {
    let all = FORMATS.iter().flat_map(|(kind, prefixes, least)| prefixes.iter().map(|prefix| (*kind, *prefix, *least)));
    all.filter(move |(_, prefix, _)| token.starts_with(prefix))
}

fn at_start_of(word: &str) -> Option<(usize, &'static str)> {
    let (kind, prefix, least) = formats_of(word).next()?;
    let body = word[prefix.len()..].split('.').next()?;
    let fits = match prefix {
        // Unlike the others, these prefixes occur in base64 and in words.
        "AKIA" | "ASIA" => body.len() == least && body.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()),
        "AIza" => body.len() == least,
        _ => body.len() >= least && body.split(['-', '_']).any(|run| run.len() >= MIN_RUN.min(least / 2)),
    };
    fits.then_some((prefix.len() + body.len(), kind))
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn tokens_are_told_from_names_that_start_like_them() {
        let (github, aws) = (format!("ghp_{}", "a1".repeat(18)), format!("AKIA{}", "Q7".repeat(8)));
        let text = format!("use {github}. Or key-{aws}, é");
        let found = Vec::from_iter(find(&text).map(|(span, kind)| (&text[span], kind)));
        assert_eq!(found, [(&*github, "a GitHub token"), (&*aws, "an AWS access key")]);
        let names = "npm_package_dependencies_some_long_package_name sk-learn-is-a-library-for-machine-learning-tasks \
                     ASIAPACIFICREGIONSALESREPORT task-0123456789012345678901234567890123456789 ghp_short";
        assert_eq!(find(names).count(), 0);
    }
}
