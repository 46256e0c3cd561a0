//! Every kernel compiles. This needs NVRTC, which `scripts/test` installs, but no GPU.

use std::fs;

use rayon::prelude::*;
use tenfold_kernels::compile::{Module, cubin};

#[test]
fn every_module_compiles_for_hopper() {
    let cache = tempfile::tempdir().unwrap();
    [Module::PROVER, &[Module::Probe]]
        .concat()
        .par_iter()
        .for_each(|&module| {
            let code = cubin(module, 90, cache.path()).unwrap_or_else(|error| panic!("{error}"));
            assert!(code.starts_with(b"\x7fELF"));
        });
}

#[test]
fn a_damaged_cubin_is_compiled_again() {
    let cache = tempfile::tempdir().unwrap();
    let first = cubin(Module::Rows, 90, cache.path()).unwrap();
    let path = fs::read_dir(cache.path())
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let mut stored = fs::read(&path).unwrap();
    stored[500] ^= 1;
    fs::write(&path, stored).unwrap();
    assert!(cubin(Module::Rows, 90, cache.path()).unwrap() == first);
    assert!(fs::read(&path).unwrap().starts_with(&first));
}

#[test]
fn an_unknown_architecture_is_an_error_with_the_compilers_words() {
    let cache = tempfile::tempdir().unwrap();
    let error = cubin(Module::Rows, 1, cache.path())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("rows.cu") && error.contains("gpu-architecture"),
        "{error}"
    );
}
