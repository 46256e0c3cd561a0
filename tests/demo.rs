//! `tenfold demo` on a machine that has an NVIDIA driver, but neither NVRTC nor compiled kernels. The
//! kernels' emulator stands in for the driver, and standard error is a pipe.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
const WARNING: &str = "the demo will use the CPU: cannot use GPU 0: cannot load NVRTC";

/// The command, and the folder that holds its driver and its test key.
fn demo_without_nvrtc() -> (Command, TempDir) {
    let folder = tempfile::tempdir_in(SCRATCH).unwrap();
    let emulator = tenfold_kernels::emulator::library(SCRATCH.as_ref());
    std::os::unix::fs::symlink(emulator, folder.path().join("libcuda.so")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    command.arg("demo").arg("--keys").arg(folder.path());
    command
        .env_clear()
        .env("LD_LIBRARY_PATH", folder.path())
        .env("TENFOLD_NVRTC", "/absent")
        .env("TENFOLD_KERNELS_DIR", "/absent")
        .env("TENFOLD_CACHE_DIR", Path::new(SCRATCH).join("demo"));
    (command, folder)
}

#[test]
fn the_demo_warns_and_starts_on_the_cpu_and_logs_its_progress() {
    let (mut demo, _folder) = demo_without_nvrtc();
    // On one thread, making the key outlasts the first progress line on any machine.
    demo.env("RAYON_NUM_THREADS", "1").stderr(Stdio::piped());
    let mut child = demo.spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines();

    let mut expected = vec![
        WARNING,
        "demo: making the sample",
        "demo: making the test key",
        "on the CPU",
        "making the test key: ",
    ];
    let mut log = String::new();
    for line in lines.map_while(Result::ok) {
        log += &format!("{line}\n");
        if line.contains(expected[0]) {
            expected.remove(0);
        }
        if expected.is_empty() {
            break;
        }
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(expected.is_empty(), "{expected:?} is not in:\n{log}");
}

#[test]
fn the_demo_fails_if_the_gpu_was_asked_for_or_the_sector_is_larger() {
    for flag in ["--gpus=0", "--sector-size=8MiB"] {
        let (mut demo, _folder) = demo_without_nvrtc();
        let output = demo.arg(flag).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{log}");
        assert!(
            log.contains("error: cannot use GPU 0: cannot load NVRTC"),
            "{log}"
        );
        assert!(
            !log.contains("demo: "),
            "it should fail before any work:\n{log}"
        );
    }
}

#[test]
#[ignore = "slow: makes a key and a proof on the CPU"]
fn the_demo_finishes_on_the_cpu() {
    let (mut demo, _folder) = demo_without_nvrtc();
    let output = demo.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && log.contains(WARNING), "{log}");
    assert!(log.contains("loaded the 2KiB key on CPU"), "{log}");
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("accepts the 192-byte proof"), "{printed}");
}
