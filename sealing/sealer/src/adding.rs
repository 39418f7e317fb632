//! From a source that was typed to an installed bundle.

use std::path::Path;

use sealcask_manifests::{Error, ErrorKind, IoContext, Name, Result, Source, Spec, catalog};
use sealcask_sources::default_name;
use sealcask_verifier::Image;

use crate::kept_specs::KeptSpecs;
use crate::locked::Locked;
use crate::project::{Project, unless_only_later, working_folder};
use crate::sealer::Sealer;

/// The spec that a source gets before anyone edits it: the catalog's, where it knows the server.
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

impl Sealer {
    /// `introduce` shows what the spec permits, once it is known that this host would allow it.
    pub fn add(&self, mut spec: Spec, introduce: impl FnOnce(&Spec)) -> Result<Image> {
        crate::no_secrets::check(&spec)?;
        let (folder, name) = (working_folder()?, spec.name.clone());
        spec.source = from_anywhere(spec.source, &folder)?;
        self.host().policies()?.ceiling(Some(&spec.name)).check_permissions(&spec.permissions)?;
        self.host().policies()?.ceiling(Some(&spec.name)).check_shell(spec.shell)?;
        self.check_possible()?;
        introduce(&spec);
        if asks_unbidden(&spec) && !self.dialogue().confirm("Allow that?")? {
            return Err(
                Error::other("nothing was added").help("to permit less, run `sealcask init`, and edit the spec")
            );
        }

        let kept = KeptSpecs::of(self.host(), &name);
        let earlier = Project::open(&kept.editable).and_then(|project| project.read_lock()).ok().flatten();
        let with_flags = |error: Error| error.help("`add` takes the spec's keys as flags: see `sealcask add --help`");
        let lock = self.lock(&spec, &folder, None).map_err(|error| with_flags(error.into()))?;
        let locked = Locked { lock: unless_only_later(lock, earlier.as_ref()), spec, folder };
        let stored = self.store_own(&self.build_for_this_host(&locked)?)?;
        if self.host().names().check_no_downgrade(stored.image.manifest()).is_err() {
            let warning = format!("this replaces a newer `{name}`; `sealcask rollback {name}` returns to that");
            self.dialogue().warning(&warning);
        }
        self.commit(&stored.image, Some(&locked), None, || Ok(true)).map(|()| stored.image)
    }
}

/// The spec is kept far from here, so a relative path would lose its meaning.
pub(crate) fn from_anywhere(source: Source, folder: &Path) -> Result<Source> {
    let absolute = |path: &str| {
        let path = folder.join(path);
        sealcask_places::path_as_text(&path.canonicalize().cannot("open", &path)?)
    };
    Ok(match source {
        Source::Path(path) => Source::Path(absolute(&path)?),
        Source::Binary(ref file) | Source::Mcpb(ref file) if !file.contains("://") => source.moved_to(absolute(file)?),
        other => other,
    })
}

/// Whether the catalog gives the server network or secrets, or a listing variables. What the user typed needs no second yes.
fn asks_unbidden(spec: &Spec) -> bool {
    let permissions = catalog::find(&spec.source).map(|entry| entry.spec.permissions);
    let is_passed = |name| spec.permissions.env.contains(&name) || spec.permissions.secrets.contains(&name);
    spec.needs.iter().flat_map(|need| need.variables().into_keys()).any(is_passed)
        || permissions.is_some_and(|asked| !asked.network.is_empty() || !asked.secrets.is_empty())
}
