//! Every kernel compiles. This needs NVRTC, which `scripts/test` installs, but no GPU.

use std::fs;

use rayon::prelude::*;
use tenfold_kernels::compile::{ARCHITECTURES, Module, cubin, for_card, prepare};

/// Compiles every module, and finds each again as a card would.
fn compile_for(architectures: &[u32]) {
    let (shipped, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let modules = [Module::PROVER, &[Module::Probe]].concat();
    architectures.par_iter().for_each(|&architecture| {
        modules.par_iter().for_each(|&module| {
            prepare(module, architecture, shipped.path()).unwrap_or_else(|error| panic!("{error}"));
            let code = for_card(module, architecture, Some(shipped.path()), cache.path());
            assert!(code.unwrap().starts_with(b"\x7fELF"));
        });
    });
    let compiled_again = fs::read_dir(cache.path()).unwrap().count();
    assert_eq!(compiled_again, 0);
}

const IN_CI: [u32; 1] = [90];

#[test]
fn every_module_compiles_for_hopper() {
    compile_for(&IN_CI);
}

#[test]
#[ignore = "compiles for six more architectures"]
fn every_module_compiles_for_the_other_architectures() {
    let others = ARCHITECTURES.into_iter().filter(|it| !IN_CI.contains(it));
    compile_for(&others.collect::<Vec<_>>());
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
fn an_unknown_architecture_is_an_error_with_the_compilers_message() {
    let cache = tempfile::tempdir().unwrap();
    let error = cubin(Module::Rows, 1, cache.path())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("rows.cu") && error.contains("gpu-architecture"),
        "{error}"
    );
}
