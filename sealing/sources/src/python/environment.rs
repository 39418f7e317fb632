//! A virtual environment in a tree. The app is one, so its packages stay out of the shared runtime layer.

use sealcask_manifests::{Error, Result, TreePath};
use sealcask_tree::{Node, Spool, Tree};

use super::target::Target;

pub(super) struct Environment {
    pub(super) root: TreePath,
    pub(super) bin: TreePath,
    pub(super) site_packages: TreePath,
    pub(super) headers: TreePath,
    python_name: String,
}

impl Environment {
    pub(super) fn at(root: &str, target: &Target) -> Result<Self> {
        let (root, python_name): (TreePath, _) = (root.parse()?, target.python_name());
        Ok(Self {
            bin: root.join("bin")?,
            site_packages: root.join(&target.site_packages())?,
            headers: root.join(&format!("include/site/{python_name}"))?,
            root,
            python_name,
        })
    }

    pub(super) fn python(&self) -> String {
        format!("{}/python", self.bin)
    }

    /// The files that make it an environment of the Python installed at `prefix`.
    ///
    /// Leaving out the system's packages also turns off those in `HOME`, for a child started without `-I`.
    pub(super) fn skeleton(&self, prefix: &str, spool: &Spool) -> Result<Tree> {
        let mut tree = Tree::default();
        let settings = format!("home = {prefix}/bin\ninclude-system-site-packages = false\n");
        tree.insert(self.root.join("pyvenv.cfg")?, Node::file(spool, settings)?)?;
        tree.insert(self.site_packages.clone(), Node::FOLDER)?;
        for name in ["python", "python3", &self.python_name] {
            tree.insert(self.bin.join(name)?, Node::link(format!("{prefix}/bin/{}", self.python_name)))?;
        }
        Ok(tree)
    }

    pub(super) fn shebang(&self) -> String {
        format!("#!{} -I\n", self.python())
    }

    /// The script for a command that calls `reference`, as in `package.module:function`.
    pub(super) fn launcher(&self, reference: &str) -> Result<String> {
        let (module, function) = reference
            .split_once(':')
            .filter(|(module, function)| is_dotted_name(module) && is_dotted_name(function))
            .ok_or_else(|| Error::malformed(format!("the entry point `{reference}` is not `module:function`")))?;
        let imported = function.split('.').next().unwrap_or_default();
        Ok(format!(
            "{}import sys\n\nfrom {module} import {imported}\n\nif __name__ == \"__main__\":\n    sys.exit({function}())\n",
            self.shebang()
        ))
    }

    /// `path` as `RECORD` lists it: relative to site-packages.
    pub(super) fn in_record(&self, path: &TreePath) -> String {
        match path.below(self.site_packages.as_str()) {
            Some(inside) => inside.to_owned(),
            None => format!("../../../{}", path.below(self.root.as_str()).unwrap_or_default()),
        }
    }
}

pub(super) fn is_dotted_name(text: &str) -> bool {
    text.split('.').all(|name| {
        name.starts_with(|first: char| !first.is_numeric())
            && name.chars().all(|character| character.is_alphanumeric() || character == '_')
    })
}
