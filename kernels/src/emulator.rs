//! A stand-in for the CUDA driver that runs our kernels on the host, for tests.
//!
//! The kernels' sources compile as plain C++ too. With them behind the driver's own interface, a
//! machine with no GPU tests their arithmetic and indexing, and all the code that launches them.
//! Emulated streams delay their work for as long as their events allow, so a missing wait gives a
//! wrong result too. The emulator cannot test the inline PTX, or find races within a kernel.

#![allow(unsafe_code)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use crate::compile::{SOURCES, sources_digest};
use crate::driver::Gpu;

const FILES: [(&str, &str); 5] = [
    ("blocks.cpp", include_str!("../emulator/blocks.cpp")),
    ("streams.h", include_str!("../emulator/streams.h")),
    ("driver.cpp", include_str!("../emulator/driver.cpp")),
    ("kernels.cpp", include_str!("../emulator/kernels.cpp")),
    ("threads.h", include_str!("../emulator/threads.h")),
];

/// Makes the emulator this process's CUDA driver, and opens its one card. It is built with the
/// system's C++ compiler, and kept in `cache_dir`.
///
/// # Panics
/// If it cannot be built, or the process has a real driver already.
pub fn open(cache_dir: &Path) -> Gpu {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        let path = library(cache_dir);
        // SAFETY: The library is ours, and its initialisers only list the kernels. It has the
        // driver's name, so it is what cudarc finds from now on.
        std::mem::forget(unsafe { libloading::Library::new(&path) }.expect("it was just built"));
    });
    let gpu = Gpu::attach(0, None).expect("the emulator has one card");
    assert_eq!(gpu.name(), "emulator");
    gpu
}

/// The emulator as a library, for another process to find under the name `libcuda.so`. Its card is
/// an `sm_90` with 4 GiB.
///
/// # Panics
/// If it cannot be built.
pub fn library(cache_dir: &Path) -> PathBuf {
    let own = blake3::hash(FILES.map(|(_, text)| text).concat().as_bytes());
    let path = cache_dir.join(format!(
        "emulator-{}-{:.16}.so",
        sources_digest(),
        own.to_hex()
    ));
    if !path.exists() {
        build(cache_dir, &path).expect("the emulator needs a C++ compiler and a cache folder");
    }
    path
}

fn build(cache_dir: &Path, path: &Path) -> std::io::Result<()> {
    fs::create_dir_all(cache_dir)?;
    // Tests that start together wait for one build.
    let turn = fs::File::create(path.with_extension("lock"))?;
    turn.lock()?;
    if path.exists() {
        return Ok(());
    }
    let scratch = tempfile::tempdir_in(cache_dir)?;
    for (name, text) in SOURCES.iter().chain(&FILES) {
        fs::write(scratch.path().join(name), text)?;
    }
    let output = Command::new("c++")
        .current_dir(scratch.path())
        .args([
            "-std=c++17",
            "-O2",
            // A shadow stack would not follow the jumps between threads.
            "-fcf-protection=none",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-shared",
            "-fPIC",
        ])
        .args([
            "-Wl,-soname,libcuda.so",
            "-o",
            "library",
            "blocks.cpp",
            "driver.cpp",
            "kernels.cpp",
        ])
        .output()?;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    fs::rename(scratch.path().join("library"), path)
}
