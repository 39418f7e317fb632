//! Putting a listing's arguments and variables into a spec. What its user must give becomes a need.

use sealcask_manifests::about::VALUE;
use sealcask_manifests::{About, Error, Need, NeedKind, Result, Spec, VariableName};

/// A required need for the thing that a listing calls `name`.
pub(crate) fn need(kind: NeedKind, name: &str, description: Option<&str>, default: Option<String>) -> Result<Need> {
    let plain =
        name.trim_start_matches('-').replace(|it: char| !it.is_ascii_alphanumeric() && !"_-.".contains(it), "_");
    let name: VariableName = plain.parse().or_else(|_| format!("_{plain}").parse())?;
    let default = default.filter(|text| !text.is_empty() && kind != NeedKind::Secret);
    let (default, only_shown) = match default {
        Some(text) if kind != NeedKind::Setting || !Need::is_safe_in_a_config(&text) => {
            (None, format!(" It suggests {text}."))
        }
        default => (default, String::new()),
    };
    let description =
        description.filter(|text| !text.trim().is_empty()).unwrap_or("Its listing does not say what for.");
    let description = About::sentence(&format!("{description}{only_shown}")).unwrap_or_default();
    Ok(Need { kind, name, description, optional: false, multiple: false, default, args: Vec::new(), env: [].into() })
}

pub(crate) fn two_answers(text: &str) -> Error {
    Error::malformed(format!("`{text:.200}` is made of more than one of the user's answers"))
        .help("seal the package itself with `sealcask add`, and give that value at launch")
}

/// `words` hold the answer to `need`, if there is one.
pub(crate) fn add_arguments(spec: &mut Spec, words: Vec<String>, need: Option<Need>) -> Result<()> {
    let Some(need) = need else { return add_fixed(spec, words) };
    if let Some(value) = stand_in(&need) {
        spec.check.args.extend(words.iter().map(|word| word.replace(VALUE, &value)));
    }
    entry_for(spec, need).args.extend(words);
    Ok(())
}

/// The spec's own arguments come first, so later ones go with the last need before them that is always given.
fn add_fixed(spec: &mut Spec, words: Vec<String>) -> Result<()> {
    let is_positional = |words: &[String]| words.first().is_some_and(|word| !word.starts_with('-'));
    let last = spec.needs.iter().rposition(|need| !need.args.is_empty() && stand_in(need).is_some());
    if is_positional(&words)
        && spec.needs[last.map_or(0, |last| last + 1)..].iter().any(|need| is_positional(&need.args))
    {
        return Err(Error::malformed(format!("the argument `{}` follows one that may be left out", words[0]))
            .help("seal the package itself with `sealcask add`, and give its arguments at launch"));
    }
    if let Some(last) = last {
        spec.check.args.extend(words.clone());
        spec.needs[last].args.extend(words);
    } else {
        spec.args.extend(words);
    }
    Ok(())
}

/// `need` under a name that no other has.
pub(crate) fn apart(spec: &Spec, mut need: Need) -> Result<Need> {
    let first = need.name.clone();
    for number in 2..spec.needs.len() + 2 {
        if spec.needs.iter().any(|other| other.name == need.name) {
            need.name = format!("{first}-{number}").parse()?;
        }
    }
    Ok(need)
}

pub(crate) fn add_variable(spec: &mut Spec, name: &str, text: String, need: Option<Need>) -> Result<()> {
    let name: VariableName = name.parse()?;
    let Some(need) = need else {
        spec.env.insert(name, text);
        return Ok(());
    };
    if let Some(value) = stand_in(&need) {
        spec.check.env.entry(name.clone()).or_insert(text.replace(VALUE, &value));
    }
    match need.kind {
        NeedKind::Secret => drop(spec.permissions.secrets.insert(name.clone())),
        _ if spec.permissions.secrets.contains(&name) => {}
        _ => drop(spec.permissions.env.insert(name.clone())),
    }
    let need = entry_for(spec, need);
    if need.name != name || text != VALUE || !need.args.is_empty() || !need.env.is_empty() {
        need.env.insert(name, text);
    }
    need.multiple = false;
    Ok(())
}

/// What the start-up check gives for it.
fn stand_in(need: &Need) -> Option<String> {
    let made_up = if need.is_folder() { "/tmp" } else { "placeholder" };
    need.default.clone().or((!need.optional).then(|| made_up.to_owned()))
}

/// One answer may go to several places.
fn entry_for(spec: &mut Spec, need: Need) -> &mut Need {
    match spec.needs.iter().position(|known| known.name == need.name) {
        Some(index) => {
            let known = &mut spec.needs[index];
            known.env = known.variables();
            known
        }
        None => {
            spec.needs.push(need);
            let last = spec.needs.len() - 1;
            &mut spec.needs[last]
        }
    }
}
