//! OSV advisories of the tests' own.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{test_cache, write_file};

/// One that was changed just now, about these versions of `package`, which is `npm:NAME` or `PyPI:NAME`.
pub fn advisory(id: &str, package: &str, versions: &[&str]) -> Value {
    let (ecosystem, name) = package.split_once(':').unwrap();
    json!({
        "id": id,
        "modified": jiff::Timestamp::now(),
        "summary": format!("what {id} says"),
        "affected": [{"package": {"ecosystem": ecosystem, "name": name}, "versions": versions}],
    })
}

pub fn write_advisories(folder: &Path, advisories: &[Value]) {
    for advisory in advisories {
        write_file(&folder.join(format!("{}.json", advisory["id"].as_str().unwrap())), advisory.to_string());
    }
}

/// A fresh database that hits no real package.
pub(crate) fn harmless() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = test_cache().join("advisories");
        std::fs::create_dir_all(&folder).unwrap();
        for ecosystem in ["npm", "PyPI"] {
            // Another process may be reading it.
            let draft = tempfile::NamedTempFile::new_in(&folder).unwrap();
            write_file(
                draft.path(),
                advisory(&format!("MAL-0-{ecosystem}"), &format!("{ecosystem}:no-such-package"), &["0"]).to_string(),
            );
            draft.persist(folder.join(format!("{ecosystem}.json"))).unwrap();
        }
        folder
    });
    &FOLDER
}
