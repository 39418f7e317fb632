//! The project that npm is asked to resolve: the user's own less what it needs only for development, or one that
//! depends on just the server.

use sealcask_manifests::{Result, Spec, json};
use sealcask_tree::{Node, Tree};
use serde_json::{Map, Value, json};

use super::name::Requirement;
use super::package_json::{DEPENDENCY_KEYS, PackageJson};
use super::project::Project;
use crate::Sources;

const RESOLVED_KEYS: [&str; 4] = ["name", "version", "peerDependenciesMeta", "overrides"];

pub(super) struct ResolverInput<'a> {
    sources: &'a Sources,
    root: Map<String, Value>,
    files: Tree,
}

impl<'a> ResolverInput<'a> {
    pub(super) fn of_release(sources: &'a Sources, name: &str, version: &str) -> Self {
        let root = Map::from_iter([("dependencies".to_owned(), json!({ name: version }))]);
        Self { sources, root, files: Tree::default() }
    }

    pub(super) fn of_project(sources: &'a Sources, project: &Project) -> Result<Self> {
        let members = project.members()?;
        let mut metadata = Self { sources, root: for_production(&project.metadata), files: Tree::default() };
        if !members.workspaces.is_empty() {
            metadata.root.insert("workspaces".to_owned(), json!(members.workspaces));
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
        lockfile.map_or(Ok(()), |lockfile| self.add_json("package-lock.json", &lockfile))?;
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
    // An override may refer to a development dependency's range, as `$name`.
    for value in kept.get_mut("overrides").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        if let Some(range) =
            value.as_str().and_then(|text| metadata.get("devDependencies").get(text.strip_prefix('$')?))
        {
            *value = range.clone();
        }
    }
    kept
}
