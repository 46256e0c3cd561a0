//! The 2 KiB test keys. They are slow to make, so all test processes share them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tenfold_circuit::{CircuitSpec, KeyDir, Kind, SRS_FILE_NAME, SectorSize};

/// The folder under `cache_dir` with this kind's 2 KiB test key of the default seed. PoRep's comes
/// with a test SRS.
///
/// If they are missing, the `tenfold` binary at `program` makes them while other processes wait.
pub fn shared_test_key(program: &Path, cache_dir: &Path, kind: Kind) -> PathBuf {
    fs::create_dir_all(cache_dir).unwrap();
    let lock = File::create(cache_dir.join("test-keys.lock")).unwrap();
    lock.lock().unwrap();

    let folder = cache_dir.join("test-keys");
    let circuit = CircuitSpec::new(kind, SectorSize::KiB2);
    let key = KeyDir::new(folder.clone(), true).checked_params(circuit);
    if key.is_err() || (kind == Kind::PoRep && !folder.join(SRS_FILE_NAME).exists()) {
        let mut generate = Command::new(program);
        generate.env_clear().env("TENFOLD_CACHE_DIR", cache_dir);
        generate.args(["keys", "generate-test", "--sector-size=2KiB", "--cpu"]);
        let output = generate.args(["--kind", kind.name()]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(Path::new(printed.trim_end()), folder);
    }
    folder
}
