//! Choosing a Python server's runtime and packages.

use pep440_rs::Version;
use pep508_rs::PackageName;
use sealcask_manifests::{Error, Layer, LockedPackage, LockedPlatform, Platform, Result, Spec};

use super::builder::Builder;
use super::chooser::{Chooser, FileKind};
use super::cut_offs::CutOffs;
use super::distribution::Distribution;
use super::index::{Indexes, Offer};
use super::project::Project;
use super::project::locals::Locals;
use super::requirement::{self, Release, Requirement};
use super::runtime;
use super::server_source::ServerSource;
use super::target::Target;
use super::uv::{Answer, Question, Uv};
use super::uv_program;
use crate::ecosystem::{Request, Resolved};
use crate::{Sources, parallel};

pub(super) fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Resolved> {
    let source = ServerSource::open(request.spec, request.folder)?;
    let indexes = source.indexes(sources, request.folder)?;
    let cut_offs = &CutOffs::new(request.spec, request.as_of, &indexes.settings)?;
    let newest = match &source {
        ServerSource::Published(wanted) => newest_release(&indexes, wanted, cut_offs)?,
        ServerSource::Project(_) => Vec::new(),
    };

    let version = python_version(request, &source, &newest)?;
    let previous = request.previous.map_or(&[][..], |previous| &previous.packages);
    let runtime = runtime::keep_or_solve(sources, &version, request.platform, previous)?;
    let target = Target::of(request.platform, &runtime)?;
    let host_python = || {
        let mut packages = if request.platform == Platform::HOST {
            runtime.clone()
        } else {
            runtime::solve(sources, &version, Platform::HOST)?
        };
        runtime::lay_out(sources, &Target::of(Platform::HOST, &packages)?, &mut packages)
    };
    let (python, _) = parallel::both(host_python, || indexes.uv())?;
    let chooser =
        Chooser { indexes: &indexes, target: &target, cut_offs, uv: Uv::new(&indexes, &target, &python, cut_offs)? };

    let mut resolution = Resolution::new(request, &chooser)?;
    let name = match &source {
        ServerSource::Published(wanted) => resolution.ask_for(wanted.clone()),
        ServerSource::Project(project) => resolution.ask_for_project(project)?,
    };
    let (server, mut locked) = resolution.finish(&name)?;
    if let ServerSource::Project(project) = &source
        && let Some(uv_lock) = project.uv_lock()?
    {
        locked.packages.iter().try_for_each(|package| uv_lock.check(package))?;
    }
    if let Some(newest) =
        newest.first().map(|offer| &offer.name.release.version).filter(|newest| **newest > server.version)
        && !previous.iter().any(|package| package.purl == server.purl())
    {
        sources.progress.warning(&format!(
            "{name} {} was chosen, though {newest} exists; pin {name}=={newest} to see what stands in its way",
            server.version
        ));
    }
    locked.packages.extend(runtime);
    Ok(Resolved { server: server.purl(), resolver: format!("uv {}", uv_program::VERSION), locked })
}

/// The files of the release that uv will try first.
fn newest_release(indexes: &Indexes<'_>, wanted: &Requirement, cut_offs: &CutOffs) -> Result<Vec<Offer>> {
    let specifiers = requirement::specifiers(wanted);
    let mut offers = indexes.offers(&wanted.name, |_| true)?;
    offers.retain(|offer| specifiers.contains(&offer.name.release.version) && !cut_offs.exclude(offer));
    let rank = |offer: &Offer| {
        let version = &offer.name.release.version;
        (!offer.is_yanked(), !version.any_prerelease(), version.clone())
    };
    let best = offers.iter().map(rank).max();
    offers.retain(|offer| Some(rank(offer)) == best);
    Ok(offers)
}

fn python_version(request: &Request<'_>, source: &ServerSource<'_>, newest: &[Offer]) -> Result<Version> {
    match (request.spec.runtime.as_deref().filter(|named| *named != "python"), source) {
        (Some(named), _) => runtime::requested(named),
        (None, ServerSource::Project(project)) => {
            let developed_with = project.developed_with();
            runtime::choose(&project.requires_python()?, |version| {
                developed_with.as_ref().is_none_or(|minor| version.release().starts_with(minor.release()))
            })
        }
        (None, ServerSource::Published(_)) => {
            let requires = newest.first().map(Offer::requires_python).unwrap_or_default();
            runtime::choose(&requires, |version| {
                let target = Target { platform: request.platform, python: version.clone() };
                newest.iter().any(|offer| offer.name.rank(&target).is_some())
            })
        }
    }
}

struct Resolution<'a> {
    spec: &'a Spec,
    chooser: &'a Chooser<'a>,
    previous: &'a [LockedPackage],
    builder: Builder<'a>,
    question: Question,
    local: Vec<LockedPackage>,
}

impl<'a> Resolution<'a> {
    fn new(request: &'a Request<'a>, chooser: &'a Chooser<'a>) -> Result<Self> {
        let spec = request.spec;
        let (previous, tools) =
            request.previous.map_or((&[][..], &[][..]), |previous| (&previous.packages[..], &previous.toolchain[..]));
        // Build requirements are subject to the cut-off too, so they move on when the app does.
        let tools = if previous.iter().any(|package| package.layer == Layer::App) { tools } else { &[] };
        let question = Question {
            requirements: spec.with.iter().map(|text| requirement::parse_request(text)).collect::<Result<_>>()?,
            constraints: normalised(spec.constraints.iter().map(String::as_str))?,
            excluded: spec.exclude.iter().map(|name| requirement::package_name(name)).collect::<Result<_>>()?,
            from_source: spec
                .build_scripts
                .iter()
                .map(|name| Ok((requirement::package_name(name)?, Vec::new())))
                .collect::<Result<_>>()?,
            ..Question::preferring(previous)
        };
        Ok(Self { spec, chooser, previous, builder: Builder::new(chooser, tools), question, local: Vec::new() })
    }

    fn ask_for(&mut self, wanted: Requirement) -> PackageName {
        let name = wanted.name.clone();
        self.question.requirements.insert(0, wanted);
        name
    }

    fn ask_for_project(&mut self, project: &Project<'_>) -> Result<PackageName> {
        let Self { chooser, builder, question, .. } = self;
        let mut describe = |distribution| match distribution {
            Distribution::Wheel(wheel) => Ok(wheel.metadata),
            Distribution::Source(source) => builder.describe(&source),
        };
        let mut locals = Locals::new(project, chooser.indexes.sources, chooser.target.markers()?, &mut describe);
        let name = locals.collect(&question.requirements)?;
        question.from_source.remove(&requirement::package_name(project.name())?);
        question.local.extend(locals.idle_members());
        for (name, local) in locals.found {
            question.from_source.remove(&name);
            question.local.push(local.metadata);
            self.local.push(local.package);
        }
        // uv applies a pin only to what it is asked for directly.
        question.requirements.extend(locals.pinned);
        question.constraints.extend(normalised(project.uv_setting("constraint-dependencies"))?);
        question.locked = project.uv_lock()?.map(|lock| lock.constraints()).transpose()?.unwrap_or_default();
        question.overrides = normalised(project.uv_setting("override-dependencies"))?;
        for excluded in project.uv_setting("exclude-dependencies") {
            question.excluded.insert(requirement::package_name(excluded)?);
        }
        Ok(self.ask_for(requirement::parse(name.as_ref())?))
    }

    /// The server's release, and the app's packages with what builds them.
    fn finish(mut self, server: &PackageName) -> Result<(Release, LockedPlatform)> {
        let answer = self.settle()?;
        let server = answer.find(server).ok_or_else(|| {
            Error::malformed(format!("`{server}` itself is left out"))
                .help("check `exclude`, and any marker in `source`")
        })?;
        let mut packages = self.chooser.pin_all(&answer, &self.question, self.previous)?;
        for package in self.local {
            if let Some(release) = answer.releases().find(|release| release.purl() == package.purl) {
                packages.push(LockedPackage { dependencies: answer.dependencies(&release.name), ..package });
            }
        }
        if let Some(idle) = answer.releases().find(|release| !packages.iter().any(|it| it.purl == release.purl())) {
            return Err(Error::other(format!("a dependency needs `{}`, which is in the workspace", idle.name))
                .help(format!("to pack that member, add `with = [\"{}\"]` to the spec", idle.name)));
        }
        for unused in self.question.from_source.keys().filter(|name| answer.find(name).is_none()) {
            self.chooser
                .indexes
                .sources
                .progress
                .warning(&format!("`build_scripts` names {unused}, which the server does not need"));
        }
        let toolchain = self.builder.into_toolchain(&packages);
        Ok((server.clone(), LockedPlatform { entry_point: Vec::new(), packages, toolchain }))
    }

    /// Resolves until every source package that uv picks is one whose needs it has been told.
    fn settle(&mut self) -> Result<Answer> {
        loop {
            let answer = self.chooser.uv.resolve(&self.question)?;
            let mut unknown = self.question.from_source.iter_mut().filter_map(|(name, described)| {
                let release = answer.find(name)?;
                described.iter().all(|metadata| metadata.release != *release).then_some((release, described))
            });
            let Some((release, described)) = unknown.next() else { return Ok(answer) };
            let (indexes, package) =
                (self.chooser.indexes, self.chooser.pin(release, FileKind::Source, self.previous)?);
            indexes.sources.vet([&package.purl])?;
            let file = package.file.as_deref().unwrap_or_default();
            let metadata = match Distribution::unpack(
                self.spec,
                &package.purl.name,
                file,
                &indexes.fetch(&package)?,
                &indexes.sources.spool,
            )? {
                Distribution::Wheel(wheel) => Ok(wheel.metadata),
                Distribution::Source(source) => self.builder.describe(&source),
            };
            let metadata = metadata.map_err(|error| error.context(format!("cannot build {}", package.purl.label())))?;
            metadata.check_is(release)?;
            described.push(metadata);
        }
    }
}

/// Checked, so that nothing but a requirement reaches uv.
fn normalised<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Vec<String>> {
    texts.into_iter().map(|text| Ok(requirement::parse(text)?.to_string())).collect()
}
