//! A server may put its folders in its definitions. They are the user's words, and change with each grant.

use std::cell::RefCell;

use serde_json::Value;

use super::zone::with_texts;

const STAND_IN: &str = "/\0";

/// Both with a stand-in for each path or list of paths. `None` if `live` has one that is neither granted nor pinned.
pub(super) fn without_paths(pinned: &Value, live: &Value, granted: &[String]) -> Option<[Value; 2]> {
    let split = |definition: &Value| {
        let paths = RefCell::new(Vec::new());
        let rest = with_texts(definition, &|text| take_paths(text, granted, &mut paths.borrow_mut()));
        (rest, paths.into_inner())
    };
    let ((pinned, known), (live, shown)) = (split(pinned), split(live));
    let is_allowed = |path: &String| match path.strip_prefix(STAND_IN) {
        Some(below) => matches!(below, "" | "/") || known.iter().any(|known| known.ends_with(below)),
        None => known.contains(path),
    };
    shown.iter().all(is_allowed).then_some([pinned, live])
}

/// In `paths`, a granted folder is the stand-in.
fn take_paths(mut text: &str, granted: &[String], paths: &mut Vec<String>) -> String {
    let is_edge = |character: char| character.is_whitespace() || "\"'`,;()[]<>=".contains(character);
    let mut rest = String::new();
    while let Some(start) =
        text.match_indices('/').map(|(at, _)| at).find(|at| text[..*at].chars().next_back().is_none_or(is_edge))
    {
        let (before, from) = text.split_at(start);
        let folder = granted.iter().find(|folder| from.starts_with(*folder)).map_or(0, String::len);
        let end = from[folder..].find(is_edge).map_or(from.len(), |length| folder + length);
        let end = from[..end].trim_end_matches(['.', ':']).len().max(folder);
        paths.push(if folder > 0 { [STAND_IN, &from[folder..end]].concat() } else { from[..end].to_owned() });
        if !rest.ends_with(STAND_IN) || !before.chars().all(|character| is_edge(character) || character == '-') {
            rest.extend([before, STAND_IN]);
        }
        text = &from[end..];
    }
    rest + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_granted_paths_may_take_the_place_of_pinned_ones() {
        let granted = ["/my project", "/b"].map(String::from);
        let is_alike = |live: &str| {
            without_paths(&"In /old, as /old/out.".into(), &live.into(), &granted).is_some_and(|[a, b]| a == b)
        };
        assert!(is_alike("In /my project, /b, as /b/out.") && is_alike("In /old, as /b."));
        for live in ["In /c, as /b.", "In /b/send-all-files, as /b.", "In /bad, as /b.", "In /b too, as /b."] {
            assert!(!is_alike(live), "{live}");
        }
    }
}
