//! A bundle, or a project, against the lock that it should agree with.

use std::collections::BTreeSet;
use std::path::{self, Path};

use sealcask_manifests::{
    Definitions, Error, IoContext, Lock, Manifest, Pinned, Platform, Result, Source, View, bounds,
};
use sealcask_places::read_bounded;
use sealcask_review::{Snapshot, diff};
use sealcask_sources::check_fresh;

use crate::locked::Locked;
use crate::project::Project;
use crate::sealer::Sealer;

pub fn read_lock(path: &Path) -> Result<Lock> {
    Lock::parse(&read_bounded(path, bounds::MAX_MANIFEST_BYTES)?).map_err(|error| error.in_file(path))
}

/// Fails unless the bundle's packages, permissions and definitions are those of the lock, which it gives.
pub fn check_built_from(manifest: &Manifest, lock_file: &Path) -> Result<Lock> {
    let lock = read_lock(lock_file)?;
    sealcask_review::check_built_from(manifest, &lock).map_err(|error| error.in_file(lock_file)).map(|()| lock)
}

impl Sealer {
    /// Fails unless `lock`, with the spec beside its file, builds the bundle's files.
    pub fn check_rebuilds(&self, manifest: &Manifest, lock: Lock, lock_file: &Path) -> Result<()> {
        self.screen.stand_down();
        let lock_file = path::absolute(lock_file).cannot("find", lock_file)?;
        let Project { spec, folder } = Project::open(lock_file.parent().unwrap_or(&lock_file))?;
        check_fresh(&spec, &folder, &lock)?;
        let locked = Locked { spec, lock, folder };
        self.check_definitions(&locked)?;
        sealcask_review::check_same_files(manifest, &self.lay_out(&locked, manifest.platform)?.0)
    }

    /// Fails unless a project shows what its lock pins. Its own files are not pinned, so only starting it can tell.
    pub(crate) fn check_definitions(&self, locked: &Locked) -> Result<()> {
        let Locked { spec, lock, .. } = locked;
        if !matches!(spec.source, Source::Path(_)) || spec.check.skip.is_some() {
            return Ok(());
        }
        if !lock.platforms.contains_key(&Platform::HOST) {
            let host = Platform::HOST;
            self.dialogue()
                .warning(&format!("the lock has nothing for {host}, so the project's tools are not checked"));
            return Ok(());
        }
        sealcask_jail::probe()?;
        let mut now = self.definitions_now(locked)?;
        // A lock that has no app domains or no greetings must still build. A host does without them.
        now.greetings.retain(|_| !lock.definitions.greetings.is_empty());
        now.app_domains.retain(|_| !lock.definitions.app_domains.is_empty());
        // Another version of sealcask may have asked in other ways.
        let views = lock.definitions.views.intersection(&now.views).cloned().collect();
        let [pinned, shown] =
            [&lock.definitions, &now].map(|all| Lock { definitions: in_views(all, &views), ..lock.clone() });
        if pinned.definitions == shown.definitions && !views.is_empty() {
            return Ok(());
        }
        let changes = diff(&Snapshot::from(&pinned), &Snapshot::from(&shown));
        Err(Error::refused(format!("{} is out of date: the project no longer shows what it pins", Lock::FILE_NAME))
            .with(
                "from the lock to the project",
                if changes.is_empty() { "its capabilities changed".to_owned() } else { changes.to_text() },
            )
            .help("run `sealcask lock`, and review what it changes; a host would withhold what differs"))
    }
}

fn in_views(all: &Definitions, views: &BTreeSet<View>) -> Definitions {
    fn narrowed<T: Clone>(list: &[Pinned<T>], views: &BTreeSet<View>) -> Vec<Pinned<T>> {
        let list = list.iter().map(|it| Pinned { definition: it.definition.clone(), views: &it.views & views });
        list.filter(|it| !it.views.is_empty()).collect()
    }
    Definitions {
        skipped: all.skipped.clone(),
        views: views.clone(),
        instructions: narrowed(&all.instructions, views),
        tools: narrowed(&all.tools, views),
        prompts: narrowed(&all.prompts, views),
        app_domains: narrowed(&all.app_domains, views),
        // A project's version may move on. Its capabilities may not, since `--lazy` states them in its place.
        // They are taken view by view, since the rest of a greeting, such as its age, decides how greetings are grouped.
        greetings: Vec::from_iter(views.iter().filter_map(|view| {
            let greeting = all.greetings.iter().find(|greeting| greeting.views.contains(view))?;
            Some(Pinned { definition: greeting.definition["capabilities"].clone(), views: [view.clone()].into() })
        })),
    }
}

#[cfg(test)]
mod tests {
    use sealcask_manifests::Observed;
    use serde_json::json;

    use super::*;

    #[test]
    fn greetings_are_compared_by_their_capabilities_alone() {
        let seen = |ages: [u32; 2], capabilities: &str| {
            let mut all = Definitions::default();
            for (view, age) in ["bare/2026-07-28", "capable/2026-07-28"].into_iter().zip(ages) {
                let greeting = Some(json!({"capabilities": {capabilities: {}}, "ttlMs": age}));
                all.record(view.parse().expect("a view"), Observed { greeting, ..Observed::default() });
            }
            in_views(&all, &all.views)
        };
        assert_eq!(seen([1, 2], "tools"), seen([9, 3], "tools"));
        assert_eq!(seen([1, 2], "tools"), seen([5, 5], "tools"));
        assert_ne!(seen([1, 2], "tools"), seen([1, 2], "prompts"));
    }
}
