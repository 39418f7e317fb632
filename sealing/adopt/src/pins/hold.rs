//! What in a spec keeps it from the latest release.

use sealcask_manifests::{Source, Spec};

/// `spec` without its `before` and without the version of its source. `None` if it has neither.
pub(super) fn lifted(spec: &Spec) -> Option<Spec> {
    let mut lifted = spec.clone();
    lifted.before = None;
    lifted.source = match &spec.source {
        Source::Npm(request) => Source::Npm(without_npm_version(request).to_owned()),
        Source::Pypi(request) => Source::Pypi(without_specifiers(request).to_owned()),
        other => other.clone(),
    };
    (lifted != *spec).then_some(lifted)
}

/// A tag such as `next` is a line of releases to follow, and stays.
fn without_npm_version(request: &str) -> &str {
    match request.rsplit_once('@').filter(|(name, _)| !name.is_empty()) {
        Some((name, range)) if !range.trim_start_matches('v').starts_with(char::is_alphabetic) => name,
        _ => request,
    }
}

fn without_specifiers(request: &str) -> &str {
    request.split(['=', '<', '>', '~', '!', '@', '(']).next().unwrap_or(request).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_ranges_and_dates_are_lifted_but_tags_and_extras_stay() {
        let lift = |keys: &str| {
            let spec = Spec::parse(format!("name = 'a'\n{keys}").as_bytes()).unwrap();
            lifted(&spec).map(|spec| format!("{} {:?}", spec.source, spec.before))
        };
        assert_eq!(lift("source = 'npm:@s/a@^1.2'").unwrap(), "npm:@s/a None");
        assert_eq!(lift("source = 'pypi:a[x] >=1,<2'").unwrap(), "pypi:a[x] None");
        assert_eq!(lift("source = 'npm:@s/a@next'\nbefore = 2026-01-01").unwrap(), "npm:@s/a@next None");
        assert_eq!(lift("source = 'npm:@s/a'"), None);
    }
}
