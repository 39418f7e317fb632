//! Telling which kind of source a spec names.

use std::path::Path;

use sealcask_manifests::{Error, IoContext, Lock, Name, Result, Source, Spec};

use crate::ecosystem::Ecosystem;
use crate::{binary, checkout, mcpb, npm, python};

/// Like [`ecosystem_of`], with no need for a checkout.
pub(crate) fn ecosystem_as_in(lock: &Lock, spec: &Spec, folder: &Path) -> &'static Ecosystem {
    match lock.server.ecosystem.as_str() {
        _ if !checkout::is_needed(spec, folder) => ecosystem_of(spec, folder),
        "pypi" => &python::PYTHON,
        _ => &npm::NPM,
    }
}

/// `spec` is that of a checkout, where it needs one.
pub(crate) fn ecosystem_of(spec: &Spec, folder: &Path) -> &'static Ecosystem {
    match &spec.source {
        Source::Pypi(_) => &python::PYTHON,
        Source::Path(path) if python::is_project(spec, &folder.join(path)) => &python::PYTHON,
        Source::Npm(_) | Source::Path(_) | Source::Git(_) | Source::Archive(_) => &npm::NPM,
        Source::Binary(_) => &binary::BINARY,
        Source::Mcpb(_) if mcpb::is_python(spec) => &mcpb::PYTHON_MCPB,
        Source::Mcpb(_) => &mcpb::MCPB,
    }
}

/// A name for the bundle of `source`, which is refused if it is not well formed. Nothing is downloaded.
pub fn default_name(source: &Source, folder: &Path) -> Result<Name> {
    let text = match source {
        Source::Npm(requirement) => npm::name_in(requirement)?,
        Source::Pypi(requirement) => requirement.split(['[', '<', '>', '=', '!', '~', '@', ';']).take(1).collect(),
        Source::Path(path) => {
            let project = folder.join(path).canonicalize().cannot("open", folder.join(path))?;
            let plain = if project.is_file() { project.file_stem() } else { project.file_name() };
            npm::name_of_project(&project)?.unwrap_or_else(|| plain.unwrap_or_default().display().to_string())
        }
        Source::Git(_) | Source::Archive(_) => source.remote_project()?.iter().map(|it| it.name()).collect(),
        Source::Binary(address) | Source::Mcpb(address) => {
            let file = address.split(['?', '#']).take(1).flat_map(|path| path.rsplit('/')).take(1);
            file.flat_map(|file| file.split(['.', '_'])).take(1).collect()
        }
    };
    Name::derived_from(&text).ok_or_else(|| {
        Error::usage(format!("cannot make a name of `{}`", source.without_credentials())).help("give one with `--name`")
    })
}
