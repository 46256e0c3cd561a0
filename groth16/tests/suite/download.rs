//! Loading a key from a file that is still being downloaded.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use blstrs::Scalar;
use tempfile::TempDir;
use tenfold_groth16::{
    Backend, Blinding, Budget, Download, KeyCache, KeySource, Prover, ProvingKey, write_test_key,
};
use tenfold_pce::toy::Toy;

const TOY: Toy = Toy {
    blocks: 1,
    rounds: 1,
    secret: 3,
};

/// A download that brings no byte before someone waits for it.
struct Lazy {
    content: Vec<u8>,
    folder: TempDir,
    passes_check: bool,
}

impl Lazy {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Download for Lazy {
    fn open(&self) -> io::Result<File> {
        File::open(self.path("partial"))
    }

    fn wait_for(&self, bytes: u64) -> io::Result<()> {
        let arrived = self.content.get(..bytes as usize);
        fs::write(
            self.path("partial"),
            arrived.ok_or(io::ErrorKind::TimedOut)?,
        )
    }

    fn wait_for_check(&self) -> io::Result<()> {
        match self.passes_check {
            true => fs::write(self.path("key"), &self.content),
            false => Err(io::Error::other("the digest is wrong")),
        }
    }
}

fn proof(prover: &Prover) -> tenfold_groth16::Result<[u8; 192]> {
    let (r, s) = (Scalar::from(2), Scalar::from(3));
    Ok(prover.prove_with(&TOY.witness(), Blinding { r, s })?.proof)
}

/// Loads a test key as it arrives, after `damage`. Gives the proof of the key that was kept, if any.
fn load(damage: fn(&mut Vec<u8>), passes_check: bool) -> Result<[u8; 192], String> {
    let (folder, pce) = (tempfile::tempdir().unwrap(), Arc::new(TOY.pce()));
    let [params, vk, path] = ["params", "vk", "key"].map(|name| folder.path().join(name));
    write_test_key(&params, &vk, &pce, 5, &Backend::Cpu, &|_, _| {}).unwrap();
    let mut content = fs::read(params).unwrap();
    damage(&mut content);
    let download = Arc::new(Lazy {
        content,
        folder,
        passes_check,
    });
    let key = Arc::new(ProvingKey::new(KeySource::File(&path), pce));
    let budget = Budget::free_on(&Backend::Cpu, None).unwrap();
    let cache = KeyCache::new(Backend::Cpu, budget, &[key]).unwrap();

    let loaded = cache.load_during(0, download.clone());
    assert_eq!(cache.loaded().len(), usize::from(loaded.is_ok()));
    loaded.map_err(|error| error.to_string())?;
    Ok(cache
        .with(0, &|_, _| panic!("it is read again"), proof)
        .unwrap())
}

#[test]
fn a_key_that_was_read_as_it_arrived_gives_the_same_proof() {
    let pce = Arc::new(TOY.pce());
    let whole = Prover::new(KeySource::TestSeed(5), pce, &Backend::Cpu, &|_, _| {}).unwrap();
    assert_eq!(load(|_| {}, true), Ok(proof(&whole).unwrap()));
}

#[test]
fn it_is_dropped_unless_the_whole_file_passes_its_checks() {
    let refusal = |damage, passes_check| load(damage, passes_check).unwrap_err();
    assert!(refusal(|_| {}, false).contains("the digest is wrong"));
    assert!(refusal(|bytes| _ = bytes.pop(), true).contains("timed out"));
    let count_of_h: fn(&mut Vec<u8>) = |bytes| bytes[868 + 96 * TOY.pce().inputs()] ^= 1;
    assert!(refusal(count_of_h, true).contains("another circuit: h has"));
}
