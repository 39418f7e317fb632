//! What `add` and `init` may be given: a source, a `server.json`, an MCP Bundle, or a bundle in a registry.

use std::path::Path;

use sealcask_listing::{Listed, ServerJson, apply_mcpb};
use sealcask_manifests::{Error, ErrorKind, Name, Result, Source, Spec, catalog};
use sealcask_places::read_bounded;

use crate::adding::{from_anywhere, spec_for};
use crate::home_owners::program_of;
use crate::kept_specs::KeptSpecs;
use crate::project::{Project, working_folder};
use crate::sealer::Sealer;

pub enum Named {
    Spec(Box<Spec>),
    /// Its name is its publisher's choice.
    SelfNamed(Box<Spec>),
    /// With its `oci://`.
    Image(String),
}

impl Named {
    /// `sealer` is asked for only if something has to be fetched or unpacked.
    pub fn read(text: &str, name: Option<Name>, sealer: impl Fn() -> Result<Sealer>) -> Result<Self> {
        if text.starts_with("oci://") || text.starts_with("oci+http://") {
            return Ok(Self::Image(text.to_owned()));
        }
        let is_self_named = name.is_none() && matches!(text.parse(), Err(_) | Ok(Source::Mcpb(_)));
        let as_usage = |error: Error| error.with_kind(ErrorKind::Usage);
        let mut spec = match text.parse::<Source>() {
            Ok(source @ Source::Path(_)) => spec_for(source, name.clone())?,
            Ok(source) => spec_for(source, name.clone()).map_err(as_usage)?,
            Err(_) if text.ends_with(".mcpb") || text.ends_with(".dxt") => {
                spec_for(Source::Mcpb(text.to_owned()), name.clone())?
            }
            Err(_) if text.ends_with(".json") => {
                let path = Path::new(text);
                match from_listing(&read_bounded(path, ServerJson::MAX_BYTES)?, name.clone(), &sealer)
                    .map_err(|it| it.in_file(path))?
                {
                    Self::Spec(spec) => *spec,
                    image => return Ok(image),
                }
            }
            Err(error) => {
                return Err(as_usage(error).help("or name a server.json, an .mcpb file or an oci:// reference"));
            }
        };
        if matches!(spec.source, Source::Mcpb(_)) {
            let manifest = sealer()?.sources()?.mcpb_manifest(&spec, Path::new(""))?;
            spec.name = name.or(manifest["name"].as_str().and_then(Name::derived_from)).unwrap_or(spec.name);
            apply_mcpb(&manifest, &mut spec)
                .and_then(|()| spec.about().check())
                .map_err(|it| it.with("file", "manifest.json"))?;
        }
        Ok(if is_self_named { Self::SelfNamed(Box::new(spec)) } else { Self::Spec(Box::new(spec)) })
    }

    pub fn spec_mut(&mut self) -> Option<&mut Spec> {
        if let Self::Spec(spec) | Self::SelfNamed(spec) = self { Some(spec) } else { None }
    }
}

impl Sealer {
    /// Every entry that runs a name gives its grants to whatever the name stands for.
    pub fn check_name_is_free_for(&self, Spec { name, source, .. }: &Spec) -> Result<()> {
        let Some(binding) = self.host().names().get(name)? else { return Ok(()) };
        let identity = |source: &Source| match source {
            Source::Npm(text) => {
                format!("npm:{}", text.rsplit_once('@').map(|it| it.0).filter(|it| !it.is_empty()).unwrap_or(text))
            }
            Source::Pypi(text) => format!("pypi:{}", text.split(['[', '<', '>', '=', '!', '~']).next().unwrap_or(text)),
            other => program_of(other),
        };
        let (earlier, source) = (
            Project::open(&KeptSpecs::of(self.host(), name).of_bundle(binding.digest)),
            from_anywhere(source.clone(), &working_folder()?)?,
        );
        if earlier.is_ok_and(|earlier| identity(&earlier.spec.source) == identity(&source)) {
            return Ok(());
        }
        Err(Error::refused(format!("it calls itself `{name}`, which is another server of yours")).help(format!(
            "give it another `--name`, or replace that one, with all that it is granted, by `--name {name}`"
        )))
    }
}

fn from_listing(bytes: &[u8], name: Option<Name>, sealer: &impl Fn() -> Result<Sealer>) -> Result<Named> {
    let listing = ServerJson::parse(bytes)?;
    let source = match listing.listed()? {
        Listed::Source(source) => source,
        Listed::Image(reference) => return Ok(Named::Image(reference)),
    };
    let name = name.or_else(|| listing.name().filter(|_| catalog::find(&source).is_none()));
    let mut spec = spec_for(source, name)?;
    if let Some(passed_over) = listing.apply(&mut spec)? {
        sealer()?.dialogue().warning(&passed_over);
    }
    spec.about().check().map(|()| Named::Spec(Box::new(spec)))
}
