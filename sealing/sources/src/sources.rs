//! What every kind of source works with.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use sealcask_jail::Scratch;
use sealcask_manifests::{Integrity, Platform, Purl, Result, Sha256};
use sealcask_places::{Places, ensure_private_folder};
use sealcask_tree::{Content, Spool, Tree};

use crate::{base, conda, parallel};

use crate::conda::Channel;
use crate::debian::Debian;
use crate::fetch::{Downloads, Network};
use crate::memo::Memo;
use crate::progress::Progress;

/// Looks in built bundles, those in the given folder too, for the runtime files that have these hashes.
pub type SpareFiles = Box<dyn Fn(&Path, &BTreeSet<Sha256>) -> Vec<Vec<u8>> + Send + Sync>;

/// Refuses packages whose code must not run.
pub type Vet = Box<dyn Fn(&Sources, BTreeSet<&Purl>) -> Result<()> + Send + Sync>;

/// What one command needs to turn specs into locks and locks into trees. Work that it has done once is not repeated.
pub struct Sources {
    pub(crate) spool: Arc<Spool>,
    pub(crate) downloads: Arc<Downloads>,
    pub(crate) conda: Channel,
    pub(crate) progress: Arc<dyn Progress>,
    pub(crate) places: Places,
    pub(crate) spare_files: SpareFiles,
    vet: Vet,
    pub(crate) debian: Debian,
    pub(crate) checkouts: Memo<Option<Integrity>, Arc<Scratch>>,
    pub(crate) index_pages: crate::python::Pages,
}

impl Sources {
    pub fn new(
        places: &Places,
        network: Network,
        progress: Arc<dyn Progress>,
        spare_files: SpareFiles,
        vet: Vet,
    ) -> Result<Self> {
        // The cache is on a disk, where the temporary folder may be memory; but a read-only cache must work too.
        let new_spool = || {
            let in_cache = ensure_private_folder(&places.cache).and_then(|()| Spool::new_in(&places.cache));
            in_cache.or_else(|_| Spool::new_in(&std::env::temp_dir()))
        };
        let spool = Arc::new(new_spool()?);
        let downloads = Arc::new(Downloads::new(&places.cache, network, new_spool()?, progress.clone())?);
        let conda = Channel::new(places, downloads.clone(), spool.clone());
        let (debian, checkouts, index_pages) = Default::default();
        Ok(Self {
            spool,
            downloads,
            conda,
            progress,
            places: places.clone(),
            spare_files,
            vet,
            debian,
            checkouts,
            index_pages,
        })
    }

    /// Asked of each package as soon as it is known, and before its code runs.
    pub fn vet<'a>(&self, packages: impl IntoIterator<Item = &'a Purl>) -> Result<()> {
        (self.vet)(self, packages.into_iter().collect())
    }

    /// A jail's root with the conda-forge package of `spec` in `/usr/bin`, for work that reads packages as data.
    pub fn tool(&self, spec: &str) -> Result<Scratch> {
        let mut packages = self.conda.solve(&[spec], Platform::HOST, "/usr")?;
        packages.retain(|package| package.purl.name == conda::name_in(spec));
        let program =
            || Tree::merged(self.conda.unpack_with(conda::Symbols::Kept, &packages, |file| file.starts_with("bin/"))?);
        let base = || base::libraries(self);
        let root = Scratch::new()?;
        Tree::merged(<[Tree; 2]>::from(parallel::both(base, program)?))?.write_to(root.path()).map(|()| root)
    }

    /// What the download cache holds under `hash`, if that is sound.
    pub fn cached(&self, hash: Sha256) -> Option<Content> {
        self.downloads.cached(Integrity::Sha256(hash))
    }

    /// Puts `bytes` into the download cache, under their hash.
    pub fn cache(&self, bytes: &mut dyn Read) -> Result<()> {
        self.downloads
            .keep(|file| std::io::copy(&mut BufReader::with_capacity(1 << 20, bytes), file).map(drop))
            .map(drop)
    }
}
