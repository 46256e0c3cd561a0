//! Every kernel compiles. This needs NVRTC, which `scripts/test` installs, but no GPU.

use std::fs;

use rayon::prelude::*;
use tenfold_kernels::compile::{ARCHITECTURES, Module, STACK_BYTES, cubin, for_card, prepare};

/// The stack that each kernel of a cubin needs, with all the functions that it calls.
///
/// A cubin is an ELF file. Its section `.nv.info` lists attributes, each of a format, a kind and a
/// 16-bit value. In format 4 that value is the length of what follows, which for this kind is a
/// kernel's symbol and its stack.
fn stacks(cubin: &[u8]) -> Vec<usize> {
    const MIN_STACK_SIZE: u8 = 0x12;
    let number = |at: usize, bytes: usize| {
        (cubin[at..][..bytes].iter()).rfold(0, |high, &byte| high << 8 | usize::from(byte))
    };
    let header = |section: usize| number(0x28, 8) + section * number(0x3a, 2);
    let names = number(header(number(0x3e, 2)) + 0x18, 8);
    let is_info = |&header: &usize| cubin[names + number(header, 4)..].starts_with(b".nv.info\0");
    let info = (0..number(0x3c, 2)).map(header).find(is_info).unwrap();

    let (mut at, mut stacks) = (number(info + 0x18, 8), Vec::new());
    let end = at + number(info + 0x20, 8);
    while at < end {
        if cubin[at + 1] == MIN_STACK_SIZE {
            stacks.push(number(at + 8, 4));
        }
        at += 4 + if cubin[at] == 4 { number(at + 2, 2) } else { 0 };
    }
    stacks
}

/// Compiles every module, finds each again as a card would, and checks its kernels' stacks against
/// what the memory plan leaves for them.
fn compile_for(architectures: &[u32]) {
    let (shipped, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let modules = [Module::PROVER, &[Module::Derive, Module::Probe]].concat();
    architectures.par_iter().for_each(|&architecture| {
        modules.par_iter().for_each(|&module| {
            prepare(module, architecture, shipped.path()).unwrap_or_else(|error| panic!("{error}"));
            let code = for_card(module, architecture, Some(shipped.path()), cache.path());
            let code = code.unwrap();
            assert!(code.starts_with(b"\x7fELF"));
            let stack = stacks(&code).into_iter().max().unwrap();
            let fits = match module {
                Module::Probe => true,
                // G2 has the largest stacks. One far below the plan's would waste a card's memory.
                Module::G2 => (STACK_BYTES / 2..=STACK_BYTES).contains(&stack),
                _ => stack <= STACK_BYTES,
            };
            assert!(fits, "{module:?} needs {stack} bytes on sm_{architecture}");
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
