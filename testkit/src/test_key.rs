//! The 2 KiB test key. It is slow to make, so all test processes share one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tenfold_circuit::{CircuitSpec, KeyDir, SRS_FILE_NAME, SectorSize};

/// The folder under `cache_dir` with the 2 KiB test key of the default seed, and a test SRS.
///
/// If they are missing, the `tenfold` binary at `program` makes them while other processes wait.
pub fn shared_test_key(program: &Path, cache_dir: &Path) -> PathBuf {
    fs::create_dir_all(cache_dir).unwrap();
    let lock = File::create(cache_dir.join("test-keys.lock")).unwrap();
    lock.lock().unwrap();

    let folder = cache_dir.join("test-keys");
    let key =
        KeyDir::new(folder.clone(), true).checked_params(CircuitSpec::porep(SectorSize::KiB2));
    if key.is_err() || !folder.join(SRS_FILE_NAME).exists() {
        let mut generate = Command::new(program);
        generate.env_clear().env("TENFOLD_CACHE_DIR", cache_dir);
        generate.args(["keys", "generate-test", "--sector-size=2KiB", "--cpu"]);
        let output = generate.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(Path::new(printed.trim_end()), folder);
    }
    folder
}
