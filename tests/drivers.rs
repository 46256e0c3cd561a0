//! `tenfold doctor` on machines with various drivers, cards and compilers. The kernels' emulator
//! stands in for the driver, and a stub for each NVRTC.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;
use tenfold_circuit::{CircuitSpec, SectorSize};

const CIRCUIT: CircuitSpec = CircuitSpec::porep(SectorSize::KiB2);
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// An NVRTC whose every output is one byte. The emulator has its kernels built in.
const STUB: &str = r#"
    int nvrtcVersion(int* major, int* minor) { *major = MAJOR; *minor = MINOR; return 0; }
    int nvrtcCreateProgram() { return 0; }
    int nvrtcCompileProgram() { return 0; }
    int nvrtcDestroyProgram() { return 0; }
    int nvrtcGetProgramLogSize() { return 1; }
    int nvrtcGetProgramLog() { return 1; }
    int nvrtcGetCUBINSize(void* program, unsigned long* size) { *size = 1; return 0; }
    int nvrtcGetCUBIN() { return 0; }
"#;

/// Building the emulator and recording the circuit take seconds, so all machines link to one copy.
static EMULATOR: LazyLock<PathBuf> =
    LazyLock::new(|| tenfold_kernels::emulator::library(SCRATCH.as_ref()));
static RECORDING: LazyLock<PathBuf> = LazyLock::new(|| {
    let cache = Path::new(SCRATCH).join("demo");
    CIRCUIT.load_pce(&cache).unwrap();
    CIRCUIT.pce_path(&cache)
});

/// A machine's libraries, and its cache folder.
struct Machine(TempDir);

impl Machine {
    fn with_nvrtc(versions: &[(u32, u32)]) -> Machine {
        let folder = tempfile::tempdir_in(SCRATCH).unwrap();
        symlink(&*EMULATOR, folder.path().join("libcuda.so")).unwrap();
        symlink(&*RECORDING, CIRCUIT.pce_path(folder.path())).unwrap();
        fs::write(folder.path().join("stub.c"), STUB).unwrap();
        for (major, minor) in versions {
            let mut cc = Command::new("cc");
            cc.current_dir(&folder).args(["-shared", "stub.c", "-o"]);
            cc.arg(format!("libnvrtc.so.{major}"));
            cc.args([format!("-DMAJOR={major}"), format!("-DMINOR={minor}")]);
            assert!(cc.status().unwrap().success());
        }
        Machine(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn tenfold(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
        command
            .env_clear()
            .env("LD_LIBRARY_PATH", self.0.path())
            .env("TENFOLD_KERNELS_DIR", self.path("shipped"))
            .env("TENFOLD_CACHE_DIR", self.0.path())
            .env("TENFOLD_KEYS", self.0.path());
        command
    }

    /// Runs `doctor` with these variables, and gives the detail of one check, if it was made.
    fn check(&self, name: &str, variables: &[(&str, &str)]) -> Option<Result<String, String>> {
        let [detail] = self.checks([name], variables);
        detail
    }

    fn checks<const N: usize>(
        &self,
        names: [&str; N],
        variables: &[(&str, &str)],
    ) -> [Option<Result<String, String>>; N] {
        let mut doctor = self.tenfold();
        doctor.args(["doctor", "--offline", "--json", "--sector-size=2KiB"]);
        let output = doctor.envs(variables.iter().copied()).output().unwrap();
        let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        names.map(|name| {
            let finding = findings.iter().find(|finding| finding["check"] == name)?;
            let detail = finding["detail"].as_str().unwrap().to_owned();
            Some(if finding["ok"] == true {
                Ok(detail)
            } else {
                Err(detail)
            })
        })
    }

    /// The compilers' versions of the cubins that opening the GPU made.
    fn compiles_with(&self, variables: &[(&str, &str)]) -> Vec<String> {
        assert!(matches!(self.check("device", variables), Some(Ok(_))));
        let version = |file: std::io::Result<fs::DirEntry>| {
            let name = file.unwrap().file_name().into_string().unwrap();
            name.split_once("nvrtc").unwrap().1.replace(".cubin", "")
        };
        let files = fs::read_dir(self.path("kernels")).unwrap();
        let mut versions: Vec<_> = files.map(version).collect();
        versions.dedup();
        fs::remove_dir_all(self.path("kernels")).unwrap();
        versions
    }

    /// Why the GPU cannot be opened with only this one of the compilers.
    fn refusal(&self, nvrtc: &str, variables: &[(&str, &str)]) -> String {
        let variables = [variables, &[("TENFOLD_NVRTC", nvrtc)]].concat();
        self.check("GPU 0", &variables).unwrap().unwrap_err()
    }
}

const RTX_5090: (&str, &str) = ("EMULATED_ARCHITECTURE", "120");
const DRIVER_580: (&str, &str) = ("EMULATED_CUDA", "13000");

#[test]
fn the_compiler_is_chosen_by_the_driver_and_the_card() {
    let machine = Machine::with_nvrtc(&[(12, 4), (13, 0)]);
    assert_eq!(machine.compiles_with(&[("TENFOLD_NVRTC", "")]), ["12.4"]);
    let chosen = machine.compiles_with(&[RTX_5090, DRIVER_580]);
    // This host may have a later CUDA 12 of its own.
    assert!(
        ["13.0", "12.8", "12.9"].contains(&&*chosen[0]),
        "{chosen:?}"
    );
}

#[test]
fn a_compiler_that_does_not_suit_is_refused_with_the_version_needed() {
    let machine = Machine::with_nvrtc(&[(12, 4), (13, 0)]);
    let too_old = machine.refusal("libnvrtc.so.12", &[RTX_5090]);
    assert!(
        too_old.contains("sm_120 needs NVRTC 12.8 or later"),
        "{too_old}"
    );
    assert!(
        too_old.contains("NVRTC 12.4, which is too old"),
        "{too_old}"
    );
    let too_new = machine.refusal("libnvrtc.so.13", &[]);
    assert!(too_new.contains("at most 12.x"), "{too_new}");
    assert!(too_new.contains("needs driver 580"), "{too_new}");
}

#[test]
fn shipped_kernels_are_used_only_if_the_driver_loads_them() {
    let machine = Machine::with_nvrtc(&[(13, 0)]);
    let compiled = machine.check("device", &[DRIVER_580, ("TENFOLD_NVRTC", "libnvrtc.so.13")]);
    assert!(matches!(compiled, Some(Ok(_))));
    fs::rename(machine.path("kernels"), machine.path("shipped")).unwrap();
    let shipped = machine.check("device", &[DRIVER_580, ("TENFOLD_NVRTC", "/absent")]);
    assert!(matches!(shipped, Some(Ok(_))));
    assert!(machine.refusal("/absent", &[]).contains("at most 12.x"));
}

#[test]
fn doctor_tries_to_lock_the_memory_of_a_key_that_will_stream() {
    let machine = Machine::with_nvrtc(&[(12, 9)]);
    let small = ("TENFOLD_GPU_MEMORY", "1600MiB");
    let capped = ("EMULATED_LOCKABLE_BYTES", "500000000");
    assert_eq!(machine.check("locking", &[capped]), None);
    let passed = machine.check("locking", &[small]).unwrap().unwrap();
    assert!(passed.contains("MiB of host memory can be"), "{passed}");
    let failed = machine
        .check("locking", &[small, capped])
        .unwrap()
        .unwrap_err();
    assert!(failed.contains("cannot page-lock"), "{failed}");
}

#[test]
fn doctor_plans_for_a_small_host_and_says_what_speed_to_expect_with_no_key() {
    let machine = Machine::with_nvrtc(&[(12, 9)]);
    let limits = |host| {
        [
            ("TENFOLD_GPU_MEMORY", "1600MiB"),
            ("TENFOLD_HOST_MEMORY", host),
        ]
    };
    let names = ["device", "disk speed", "GPU speed", "expect"];
    let [device, disk, gpu, expect] =
        (machine.checks(names, &limits("2400MiB"))).map(|it| it.unwrap().unwrap());
    assert!(device.ends_with("from the disk"), "{device}");
    assert!(
        disk.ends_with(" GB/s") && gpu.contains("PCIe carries"),
        "{disk} {gpu}"
    );
    assert!(expect.ends_with("limited by the GPU"), "{expect}");

    let refusal = machine
        .check("memory", &limits("1GiB"))
        .unwrap()
        .unwrap_err();
    assert!(refusal.contains("the host has 1.0 GiB"), "{refusal}");

    // One GPU streams one key at a time, so a second kind takes nothing from the first.
    let both = [&limits("2400MiB")[..], &[("TENFOLD_KIND", "porep,snap")]].concat();
    let beside_snap = machine.check("device", &both).unwrap().unwrap();
    assert!(beside_snap.starts_with(&device), "{beside_snap}");
}

#[test]
fn a_report_describes_the_machine_even_if_it_cannot_prove() {
    let machine = Machine::with_nvrtc(&[(12, 9)]);
    let mut bench = machine.tenfold();
    let output = bench.arg("bench").envs([RTX_5090]).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(
        report.starts_with("```\n") && report.ends_with("\n```\n"),
        "{report}"
    );
    for text in [
        "sm_120",
        "12.9",
        "kernel g1 accumulate",
        "pcie gigabytes",
        "error",
    ] {
        assert!(report.contains(text), "{text} is not in {report}");
    }
    assert_eq!(output.status.code(), Some(1));
}
