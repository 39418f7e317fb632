//! A path on the host, as the user spells it and as it really is.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// The kernel gives up after as many.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPath {
    /// Absolute, and without `.` or `..`.
    pub spelling: PathBuf,
    /// With every link resolved, as far as the path exists.
    pub real: PathBuf,
    /// Where each link on the way really is.
    pub links: Vec<PathBuf>,
}

impl HostPath {
    pub fn resolve(absolute: &Path) -> Self {
        let mut links = Vec::new();
        let real = follow(absolute, &mut links);
        let spelling = without_dots(absolute);
        // After a link, `..` leads somewhere other than it seems to.
        let is_faithful = spelling == absolute || follow(&spelling, &mut Vec::new()) == real;
        Self { spelling: if is_faithful { spelling } else { real.clone() }, real, links }
    }
}

fn follow(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    let mut real = PathBuf::from("/");
    for component in path.components() {
        real = step(real, component);
        // What `/` and `..` lead to has been followed already.
        if let Component::Normal(_) = component
            && let Ok(target) = fs::read_link(&real)
            && links.len() < MAX_LINKS
        {
            let onward = real.with_file_name("").join(target);
            links.push(real);
            real = follow(&onward, links);
        }
    }
    real
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::from("/"), step)
}

fn step(mut path: PathBuf, component: Component<'_>) -> PathBuf {
    match component {
        Component::Normal(name) => path.push(name),
        Component::ParentDir => drop(path.pop()),
        Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_are_followed_as_the_kernel_would() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        fs::create_dir_all(base.join("a/b")).unwrap();
        symlink("a/b", base.join("first")).unwrap();
        symlink(base.join("first"), base.join("second")).unwrap();
        symlink("loop", base.join("loop")).unwrap();

        let chained = HostPath::resolve(&base.join("a/.././second/new/"));
        assert_eq!((chained.spelling, chained.real), (base.join("second/new"), base.join("a/b/new")));
        assert_eq!(chained.links, [base.join("second"), base.join("first")]);
        assert_eq!(HostPath::resolve(&base.join("first/..")).spelling, base.join("a"));
        assert_eq!(HostPath::resolve(&base.join("loop")).real, base.join("loop"));
    }
}
