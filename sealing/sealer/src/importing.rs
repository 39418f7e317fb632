//! What `add` and `init` may be given: a source, a `server.json`, an MCP Bundle, or a bundle in a registry.

use std::path::Path;

use sealcask_listing::{Listed, ServerJson, apply_mcpb};
use sealcask_manifests::{Error, ErrorKind, Name, Result, Source, Spec, catalog};
use sealcask_places::read_bounded;

use crate::adding::spec_for;
use crate::sealer::Sealer;

pub enum Named {
    Spec(Box<Spec>),
    /// With its `oci://`.
    Image(String),
}

impl Named {
    /// `sealer` is asked for only if something has to be fetched or unpacked.
    pub fn read(text: &str, name: Option<Name>, sealer: impl Fn() -> Result<Sealer>) -> Result<Self> {
        if text.starts_with("oci://") || text.starts_with("oci+http://") {
            return Ok(Self::Image(text.to_owned()));
        }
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
        Ok(Self::Spec(Box::new(spec)))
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
