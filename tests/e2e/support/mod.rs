//! The binary, the one test key that all these tests share, and the stock verifier.

mod seal;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tenfold_circuit::{KeyDir, SRS_FILE_NAME, SectorSize, write_test_srs};

pub use self::seal::seal;

pub const SIZE: SectorSize = SectorSize::KiB2;

/// Where the PCE and the key are kept from one run to the next.
pub fn cache_dir() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("e2e")
}

/// The binary, with none of this machine's settings.
pub fn tenfold() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    command
        .env_clear()
        .env("TENFOLD_CACHE_DIR", cache_dir())
        .env("TENFOLD_CPU", "true");
    command
}

/// The same, set to use the test key.
pub fn tenfold_with_keys() -> Command {
    let mut command = tenfold();
    command
        .env("TENFOLD_KEYS", keys())
        .env("TENFOLD_TEST_KEYS", "true");
    command
}

/// The folder of the test key, which is made on first use.
pub fn keys() -> &'static Path {
    static KEYS: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = cache_dir().join("test-keys");
        if KeyDir::new(folder.clone(), true).params(SIZE).is_err() {
            let printed = succeeds(tenfold().args(["keys", "generate-test", "--sector-size=2KiB"]));
            assert_eq!(Path::new(printed.trim_end()), folder);
        }
        let srs = folder.join(SRS_FILE_NAME);
        if !srs.exists() {
            write_test_srs(&srs, 1).unwrap();
        }
        folder
    });
    &KEYS
}

fn run(command: &mut Command) -> (Output, String) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    (output, errors)
}

/// Runs a command that must succeed, and gives its standard output.
pub fn succeeds(command: &mut Command) -> String {
    let (output, errors) = run(command);
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{command:?}: {printed}{errors}");
    printed
}

/// Runs a command that must exit with `code`, and gives its standard error.
pub fn fails(command: &mut Command, code: i32) -> String {
    let (output, errors) = run(command);
    assert_eq!(output.status.code(), Some(code), "{command:?}: {errors}");
    errors
}

/// Runs the calling test again in a process whose stock crates find the test key, and does `body`
/// there. They read their folder from the environment, once.
pub fn with_stock_keys(body: impl FnOnce()) {
    if KeyDir::default_path() == keys() {
        return body();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", &test, "--include-ignored", "--test-threads=2"]);
    assert!(succeeds(child.env(KeyDir::VARIABLE, keys())).contains("1 passed"));
}
