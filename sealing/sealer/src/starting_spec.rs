//! The spec that a source gets before anyone edits it.

use std::path::Path;

use sealcask_manifests::{ErrorKind, Name, Result, Source, Spec, catalog};
use sealcask_sources::default_name;

/// It is the catalog's, where it knows the server.
pub fn spec_for(source: Source, name: Option<Name>) -> Result<Spec> {
    let default = default_name(&source, Path::new(""));
    Ok(match (catalog::find(&source), name) {
        (Some(entry), name) => default.map(|_| entry.spec_for(name, source))?,
        // Only the lack of a name is mended by giving one.
        (None, Some(name)) if default.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Usage) => {
            Spec::new(name, source)
        }
        (None, _) => Spec::new(default?, source),
    })
}
