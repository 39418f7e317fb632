//! Putting a listing's arguments and variables into a spec. What its user must give becomes a need.

use sealcask_manifests::about::VALUE;
use sealcask_manifests::{About, Error, Need, NeedKind, Result, Spec, VariableName};

/// A required need for the thing that a listing calls `name`.
pub(crate) fn need(kind: NeedKind, name: &str, description: Option<&str>, default: Option<String>) -> Result<Need> {
    let plain =
        name.trim_start_matches('-').replace(|it: char| !it.is_ascii_alphanumeric() && !"_-.".contains(it), "_");
    let name: VariableName = plain.parse().or_else(|_| format!("_{plain}").parse())?;
    Ok(Need {
        kind,
        description: description
            .and_then(About::sentence)
            .unwrap_or_else(|| "Its listing does not say what for.".to_owned()),
        name,
        optional: false,
        multiple: false,
        default: default
            .filter(|text| kind == NeedKind::Setting && !text.is_empty() && Need::is_safe_in_a_config(text)),
        args: Vec::new(),
        env: [].into(),
    })
}

pub(crate) fn two_answers(text: &str) -> Error {
    Error::malformed(format!("`{text:.200}` is made of more than one of the user's answers"))
        .help("seal the package itself with `sealcask add`, and give that value at launch")
}

/// `words` hold the answer to `need`, if there is one.
pub(crate) fn add_arguments(spec: &mut Spec, words: Vec<String>, need: Option<Need>) -> Result<()> {
    let last = spec.needs.iter().rposition(|need| !need.args.is_empty());
    let Some(need) = need else {
        // The spec's own come first, so later ones go with the need before them.
        match last.map(|last| &mut spec.needs[last]) {
            Some(last) if !last.optional || last.default.is_some() => {
                spec.check.args.extend(words.clone());
                last.args.extend(words);
            }
            Some(last) if !last.args[0].starts_with('-') && !words[0].starts_with('-') => {
                return Err(Error::malformed(format!("the argument `{}` follows one that may be left out", words[0]))
                    .help("seal the package itself with `sealcask add`, and give its arguments at launch"));
            }
            _ => spec.args.extend(words),
        }
        return Ok(());
    };
    if let Some(value) = stand_in(&need) {
        spec.check.args.extend(words.iter().map(|word| word.replace(VALUE, &value)));
    }
    entry_for(spec, need).args.extend(words);
    Ok(())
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
