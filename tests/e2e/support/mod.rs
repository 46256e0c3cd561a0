//! What the end-to-end tests share: the binary, the test key and sealed sectors.

mod seal;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tenfold_circuit::{AnyInput, CircuitSpec, KeyDir, Kind, SectorSize};
use tenfold_testkit::shared_test_key;

pub use self::seal::{Sealed, seal};

pub const SIZE: SectorSize = SectorSize::KiB2;
pub const CIRCUIT: CircuitSpec = CircuitSpec::porep(SIZE);
/// The circuit for tests to which any real key will do. Its key has 12 MB, and PoRep's has 1.1 GB.
pub const SMALL_CIRCUIT: CircuitSpec = CircuitSpec::new(Kind::WindowPost, SIZE);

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

/// Takes a command off the CPU, and tells it where the compiler or the kernels are.
pub fn on_a_gpu(command: &mut Command) -> &mut Command {
    let for_kernels = ["TENFOLD_NVRTC", "TENFOLD_KERNELS_DIR", "LD_LIBRARY_PATH"];
    let set = std::env::vars().filter(|(name, _)| for_kernels.contains(&&name[..]));
    command.env_remove("TENFOLD_CPU").envs(set)
}

/// The binary, set to use the test keys in `folder`.
pub fn tenfold_with_keys_in(folder: &Path) -> Command {
    let mut command = tenfold();
    command
        .env("TENFOLD_KEYS", folder)
        .env("TENFOLD_TEST_KEYS", "true");
    command
}

/// The binary, set to use PoRep's test key.
pub fn tenfold_with_keys() -> Command {
    tenfold_with_keys_in(keys())
}

/// The binary, set to use [`SMALL_CIRCUIT`] and its test key.
pub fn tenfold_with_small_key() -> Command {
    let mut command = tenfold_with_keys_in(small_keys());
    command.env("TENFOLD_KIND", SMALL_CIRCUIT.kind().name());
    command
}

/// The folder of PoRep's test key. Making that takes over a minute of CPU, so only slow tests may.
pub fn keys() -> &'static Path {
    let runs_slow_tests = std::env::args().any(|flag| flag.ends_with("-ignored"));
    assert!(
        runs_slow_tests,
        "mark this test #[ignore], or use a smaller key"
    );
    static KEYS: LazyLock<PathBuf> = LazyLock::new(|| make_key(CIRCUIT, &cache_dir()));
    &KEYS
}

/// The folder of [`SMALL_CIRCUIT`]'s test key, which holds no other.
pub fn small_keys() -> &'static Path {
    static KEYS: LazyLock<PathBuf> =
        LazyLock::new(|| make_key(SMALL_CIRCUIT, &cache_dir().join("small")));
    &KEYS
}

fn make_key(circuit: CircuitSpec, cache_dir: &Path) -> PathBuf {
    let program = env!("CARGO_BIN_EXE_tenfold").as_ref();
    shared_test_key(program, cache_dir, circuit.kind())
}

/// A sample at the tests' sector size.
pub fn sample_of(kind: Kind, seed: u64) -> AnyInput {
    AnyInput::sample(CircuitSpec::new(kind, SIZE), seed)
}

fn run(command: &mut Command) -> (Output, String) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    (output, errors)
}

/// Runs a command that must succeed, and returns its standard output.
pub fn succeeds(command: &mut Command) -> String {
    let (output, errors) = run(command);
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{command:?}: {printed}{errors}");
    printed
}

/// Runs a command that must exit with `code`, and returns its standard error.
pub fn fails(command: &mut Command, code: i32) -> String {
    let (output, errors) = run(command);
    assert_eq!(output.status.code(), Some(code), "{command:?}: {errors}");
    errors
}

/// Runs `body` in a process whose stock crates find the test key. They read their key folder from the
/// environment, and only once, so this runs the calling test again in a child process.
pub fn with_stock_keys(body: impl FnOnce()) {
    if KeyDir::default_path() == keys() {
        return body();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", &test, "--include-ignored", "--test-threads=2"]);
    assert!(succeeds(child.env(KeyDir::VARIABLE, keys())).contains("1 passed"));
}
