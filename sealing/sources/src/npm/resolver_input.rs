//! The project that npm is asked to resolve: the user's own less what it needs only for development, or one that
//! depends on just the server.

use std::collections::BTreeSet;

use sealcask_manifests::{Result, Spec, json};
use sealcask_tree::{Node, Tree};
use serde_json::{Map, Value, json};

use super::foreign::ForeignLock;
use super::name::Requirement;
use super::package_json::{DEPENDENCY_KEYS, PackageJson};
use super::project::{Members, Project};
use super::registry::Registry;
use super::seed;
use super::workspace::{self, Member};
use crate::Sources;

const RESOLVED_KEYS: [&str; 3] = ["name", "version", "peerDependenciesMeta"];

pub(super) struct ResolverInput<'a> {
    sources: &'a Sources,
    root: Map<String, Value>,
    files: Tree,
    /// What another tool's lockfile pins, as one of npm's.
    translated: Option<Value>,
    /// The members of the workspace that npm is told only the name and version of, since nothing is known to need them.
    pub(super) idle: BTreeSet<String>,
}

impl<'a> ResolverInput<'a> {
    pub(super) fn of_release(sources: &'a Sources, name: &str, version: &str) -> Self {
        let root = Map::from_iter([("dependencies".to_owned(), json!({ name: version }))]);
        Self { sources, root, files: Tree::default(), translated: None, idle: BTreeSet::new() }
    }

    pub(super) fn of_project(
        registry: &Registry<'a>,
        project: &Project,
        mut members: Members,
        foreign: Option<&ForeignLock>,
    ) -> Result<Self> {
        let (sources, workspace) = (registry.sources, project.workspace()?);
        let translated =
            foreign.map(|foreign| seed::from_foreign(registry, foreign, &mut members.folders)).transpose()?;
        let root = match members.folders.remove("") {
            Some(own) => for_production(&own),
            None if foreign.is_some() => Map::new(),
            None => {
                let mut all = overrides_of(&workspace::metadata_in(&project.folder));
                all.extend(overrides_of(&project.metadata));
                Map::from_iter([("overrides".to_owned(), Value::Object(all))])
            }
        };
        let mut metadata = Self { sources, root, files: Tree::default(), translated, idle: BTreeSet::new() };
        let mut listed = Vec::new();
        for Member { folder, name, version, .. } in &workspace.0 {
            if members.folders.contains_key(folder) {
                listed.push(folder);
            } else if name.as_ref().is_some_and(|name| workspace.named(name).count() == 1) {
                let version = version.as_deref().unwrap_or("0.0.0");
                metadata.add_json(&format!("{folder}/package.json"), &json!({"name": name, "version": version}))?;
                metadata.idle.insert(folder.clone());
                listed.push(folder);
            }
        }
        if !listed.is_empty() {
            metadata.root.insert("workspaces".to_owned(), json!(listed));
        }
        for (folder, member) in &members.folders {
            metadata.add_json(&format!("{folder}/package.json"), &Value::Object(for_production(member)))?;
        }
        for file in &members.tarballs {
            let node = Node::File { executable: false, content: project.read(sources, file)? };
            metadata.files.insert(format!("/{file}").parse()?, node)?;
        }
        Ok(metadata)
    }

    /// The files for npm to work on, with the spec's `with` and `constraints` applied.
    pub(super) fn finish(mut self, spec: &Spec, lockfile: Option<Value>) -> Result<Tree> {
        for text in &spec.with {
            let Requirement { name, wanted } = Requirement::parse(text)?;
            self.table("dependencies")[&name] = json!(if wanted.is_empty() { "latest" } else { &wanted });
        }
        for text in &spec.constraints {
            let Requirement { name, wanted } = Requirement::parse(text)?;
            // npm refuses an override that differs from a direct dependency.
            for key in DEPENDENCY_KEYS {
                if let Some(direct) = self.root.get_mut(key).and_then(|table| table.get_mut(&name)) {
                    *direct = json!(wanted);
                }
            }
            self.table("overrides")[&name] = json!(wanted);
        }
        let root = Value::Object(std::mem::take(&mut self.root));
        self.add_json("package.json", &root)?;
        self.translated.take().or(lockfile).map_or(Ok(()), |lockfile| self.add_json("package-lock.json", &lockfile))?;
        Ok(self.files)
    }

    fn table(&mut self, key: &str) -> &mut Value {
        let table = self.root.entry(key).or_insert(Value::Null);
        if !table.is_object() {
            *table = json!({});
        }
        table
    }

    fn add_json(&mut self, file: &str, value: &Value) -> Result<()> {
        self.files.insert(format!("/{file}").parse()?, Node::file(&self.sources.spool, json::to_compact(value)?)?)
    }
}

fn for_production(metadata: &PackageJson) -> Map<String, Value> {
    let mut kept = metadata.dependencies_and(&RESOLVED_KEYS);
    kept.insert("overrides".to_owned(), Value::Object(overrides_of(metadata)));
    kept
}

/// An override may refer, as `$name`, to the range of a dependency that npm is not told of.
fn overrides_of(metadata: &PackageJson) -> Map<String, Value> {
    fn spell_out(value: &mut Value, metadata: &PackageJson) {
        let range_of =
            |name| ["devDependencies"].iter().chain(&DEPENDENCY_KEYS).find_map(|key| metadata.get(key).get(name));
        if let Some(range) = value.as_str().and_then(|text| range_of(text.strip_prefix('$')?)) {
            *value = range.clone();
        }
        value.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(|inner| spell_out(inner, metadata));
    }
    let mut overrides = metadata.get("overrides").as_object().cloned().unwrap_or_default();
    overrides.values_mut().for_each(|value| spell_out(value, metadata));
    overrides
}
