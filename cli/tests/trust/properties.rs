//! Seeded properties of the writer, the verifier and the store, through their libraries.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sealcask_manifests::{ErrorKind, Policy, Result, Sha256};
use sealcask_places::Places;
use sealcask_store::Store;
use sealcask_testkit::Fixture;
use sealcask_verifier::Cask;
use sealcask_verifier::{BlobSource, Image, Policies, Signature, TrustedManifest};

use crate::support::{files_below, noise, private_key, small};

/// Each path's mode, and its content's hash or its link's target.
type Snapshot = BTreeMap<String, (u32, String)>;

fn check<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let test = |input| {
        property(input);
        Ok(())
    };
    TestRunner::new(config).run(&inputs, test).unwrap();
}

fn trust(source: &dyn BlobSource, digest: Sha256) -> Result<TrustedManifest> {
    let policies = Policies::from(Policy::trusting(vec![private_key("first").public_key()], Vec::new()));
    TrustedManifest::check(Image::load(source, digest)?, source, &policies)
}

/// What a launch would run.
fn launch(source: &dyn BlobSource, digest: Sha256) -> Result<Snapshot> {
    let root = tempfile::tempdir().unwrap();
    trust(source, digest)?.fill(source, File::open(root.path()).unwrap().as_fd())?;
    let describe = |entry: walkdir::DirEntry| {
        let content = match entry.file_type() {
            kind if kind.is_symlink() => fs::read_link(entry.path()).unwrap().display().to_string(),
            kind if kind.is_file() => Sha256::of(&fs::read(entry.path()).unwrap()).to_string(),
            _ => String::new(),
        };
        let path = format!("/{}", entry.path().strip_prefix(root.path()).unwrap().display());
        (path, (entry.metadata().unwrap().permissions().mode() & 0o7777, content))
    };
    Ok(walkdir::WalkDir::new(root.path()).min_depth(1).into_iter().map(|entry| describe(entry.unwrap())).collect())
}

fn launch_file(path: &Path) -> Result<Snapshot> {
    Cask::open(path).and_then(|cask| launch(&cask, cask.digest()))
}

/// Signs `fixture` into `folder/x.cask`, and installs it in a store at `folder/store`.
fn publish(fixture: &Fixture, folder: &Path) -> (Store, Sha256) {
    let (path, key) = (folder.join("x.cask"), private_key("first"));
    let digest = fixture.write(&path);
    let cask = Cask::open(&path).unwrap();
    let image = Image::load(&cask, digest).unwrap();
    let signature = Signature::create(&image, &key.public_key(), jiff::Timestamp::UNIX_EPOCH, |bytes| key.sign(bytes));
    sealcask_bundle::export(&image, &cask, &[signature.unwrap()], &path).unwrap();
    let [config, store, state, audit, cache] = ["config", "store", "state", "audit", "cache"].map(|it| folder.join(it));
    let (store, cask) = (Store::new(&Places { config, store, state, audit, cache }), Cask::open(&path).unwrap());
    store.install(&trust(&cask, digest).unwrap(), &cask).unwrap();
    (store, digest)
}

#[derive(Clone, Debug)]
enum Change {
    Flip(Index, u8),
    Insert(Index, u8),
    Delete(Index),
    Truncate(Index),
}

impl Change {
    fn any() -> impl Strategy<Value = Self> {
        prop_oneof![
            6 => (any::<Index>(), 0..8_u8).prop_map(|(at, bit)| Self::Flip(at, bit)),
            1 => (any::<Index>(), any::<u8>()).prop_map(|(at, byte)| Self::Insert(at, byte)),
            1 => any::<Index>().prop_map(Self::Delete),
            1 => any::<Index>().prop_map(Self::Truncate),
        ]
    }

    fn applied_to(&self, original: &[u8]) -> Vec<u8> {
        let mut bytes = original.to_vec();
        // Much of a small tar is padding, and a change there proves little.
        let used: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
        match self {
            Self::Flip(at, bit) => bytes[*at.get(&used)] ^= 1 << bit,
            Self::Insert(at, byte) => bytes.insert(at.index(original.len() + 1), *byte),
            Self::Delete(at) => _ = bytes.remove(at.index(original.len())),
            Self::Truncate(at) => bytes.truncate(at.index(original.len())),
        }
        bytes
    }
}

fn assert_refused_or_the_same(outcome: Result<Snapshot>, original: &Snapshot) {
    match outcome {
        Ok(snapshot) => assert_eq!(&snapshot, original),
        Err(error) => assert!(error.kind().exit_code() >= 110, "{error}"),
    }
}

#[test]
fn any_single_change_to_a_bundle_is_refused_or_alters_nothing_that_runs() {
    let folder = tempfile::tempdir().unwrap();
    publish(&small("a"), folder.path());
    let path = folder.path().join("x.cask");
    let (bytes, original) = (fs::read(&path).unwrap(), launch_file(&path).unwrap());
    check(600, Change::any(), |change| {
        fs::write(&path, change.applied_to(&bytes)).unwrap();
        assert_refused_or_the_same(launch_file(&path), &original);
    });
}

#[test]
fn any_single_change_to_the_store_fails_verification_and_alters_nothing_that_runs() {
    let folder = tempfile::tempdir().unwrap();
    let (store, digest) = publish(&small("a"), folder.path());
    let stored = store.open(&digest).unwrap();
    let original = launch(&stored, digest).unwrap();
    let mut files = files_below(&folder.path().join("store"));
    files.retain(|file| !file.ends_with("lock"));
    check(200, (any::<Index>(), Change::any()), |(file, change)| {
        let (file, bytes) = (file.get(&files), fs::read(file.get(&files)).unwrap());
        fs::write(file, change.applied_to(&bytes)).unwrap();
        let outcome = launch(&stored, digest);
        let verified = trust(&stored, digest).and_then(|trusted| trusted.check_contents(&stored));
        fs::write(file, bytes).unwrap();
        assert_refused_or_the_same(outcome, &original);
        assert_eq!(verified.unwrap_err().kind(), ErrorKind::Mismatch);
    });
}

#[derive(Clone, Debug)]
enum Leaf {
    File { executable: bool, size: usize },
    Link(String),
}

fn assert_unpacks_as_packed(leaves: &BTreeMap<String, Leaf>) {
    let folders = [
        ("/dev", 0o755),
        ("/proc", 0o755),
        ("/tmp", 0o1777),
        ("/cask", 0o755),
        ("/cask/home", 0o1777),
        ("/cask/app", 0o755),
    ];
    let mut expected: Snapshot = folders.map(|(path, mode)| (path.to_owned(), (mode, String::new()))).into();
    let mut fixture = Fixture::new("a");
    for (path, leaf) in leaves {
        let described;
        (fixture, described) = match leaf {
            Leaf::Link(target) => (fixture.link(path, target), (0o777, target.clone())),
            Leaf::File { executable, size } => {
                let bytes = noise(*size as u64, *size);
                let described = (if *executable { 0o755 } else { 0o644 }, Sha256::of(&bytes).to_string());
                (if *executable { fixture.executable(path, bytes) } else { fixture.file(path, bytes) }, described)
            }
        };
        expected.insert(path.clone(), described);
        for (end, _) in path.match_indices('/').skip(1) {
            expected.entry(path[..end].to_owned()).or_insert((0o755, String::new()));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (store, digest) = publish(&fixture, folder.path());
    let mut from_store = launch(&store.open(&digest).unwrap(), digest).unwrap();
    assert_eq!(launch_file(&folder.path().join("x.cask")).unwrap(), from_store);
    assert_eq!(from_store.remove("/cask/manifest.json").unwrap().0, 0o644);
    assert_eq!(from_store, expected);
}

#[test]
fn pack_then_unpack_is_the_identity() {
    let name = "([ab]|[ -.0-~é語\n]{1,3}|[a-z]{85,110})";
    let path =
        proptest::string::string_regex(&format!("(/usr|/cask/runtime|/cask/app)(/d{name}){{0,3}}/f{name}")).unwrap();
    let size = prop_oneof![4 => 0..3_usize, 4 => 510..515_usize, 1 => 0..100_000_usize];
    let leaf = prop_oneof![
        3 => (any::<bool>(), size).prop_map(|(executable, size)| Leaf::File { executable, size }),
        1 => "[ -~é]{1,120}".prop_map(Leaf::Link),
    ];
    check(24, proptest::collection::btree_map(path, leaf, 0..20), |leaves| assert_unpacks_as_packed(&leaves));
}

#[test]
fn a_long_name_or_target_with_a_line_feed_unpacks_whole() {
    let long = format!("{}\nb", "a".repeat(120));
    assert_unpacks_as_packed(&[(format!("/cask/app/{long}"), Leaf::Link(long))].into());
}

#[test]
fn files_at_the_edges_of_buffers_and_segments_unpack_whole() {
    const SEGMENT: usize = 2 << 20;
    let large = [256 << 10, (256 << 10) + 1, SEGMENT, SEGMENT + 1, 2 * SEGMENT, 2 * SEGMENT + 1025, 4 * SEGMENT + 1];
    let file = |size| (format!("/cask/app/{size}"), Leaf::File { executable: false, size });
    assert_unpacks_as_packed(&large.into_iter().chain(0..200).map(file).collect());
}

#[test]
fn a_root_that_already_holds_something_is_not_filled() {
    let folder = tempfile::tempdir().unwrap();
    let (store, digest) = publish(&small("a"), folder.path());
    let stored = store.open(&digest).unwrap();
    let filled = trust(&stored, digest).unwrap().fill(&stored, File::open(folder.path()).unwrap().as_fd());
    assert!(filled.unwrap_err().message().contains("not empty"));
}
