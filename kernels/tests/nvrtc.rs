//! Every kernel compiles, and fits every card. This needs NVRTC, which `scripts/test` installs, but
//! no GPU.

mod cubin;

use std::collections::BTreeMap;
use std::fs;

use rayon::prelude::*;
use tenfold_kernels::Gpu;
use tenfold_kernels::compile::{ARCHITECTURES, Module, STACK_BYTES, cubin, for_card, prepare};

use self::cubin::Kernel;

/// Compiles a module, and finds it again as a card would. Checks that each kernel gets the blocks that
/// its registers are limited for, and no larger a stack than the memory plan leaves.
fn compile(module: Module, architecture: u32) -> BTreeMap<String, Kernel> {
    let (shipped, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    prepare(module, architecture, shipped.path()).unwrap_or_else(|error| panic!("{error}"));
    let code = for_card(module, architecture, Some(shipped.path()), cache.path()).unwrap();
    let compiled_again = fs::read_dir(cache.path()).unwrap().count();
    assert_eq!(compiled_again, 0);

    let kernels = cubin::kernels(&code);
    for (name, kernel) in &kernels {
        let blocks = kernel.blocks(architecture);
        assert!(
            blocks >= kernel.wanted_blocks,
            "{name} gets {blocks} blocks on sm_{architecture}: {kernel:?}"
        );
    }
    let stack = kernels.values().map(|it| it.stack_bytes).max().unwrap();
    let fits = match module {
        Module::Probe => true,
        // G2 has the largest stacks. One far below the plan's would waste a card's memory.
        Module::G2 => (STACK_BYTES / 2..=STACK_BYTES).contains(&stack),
        _ => stack <= STACK_BYTES,
    };
    assert!(fits, "{module:?} needs {stack} bytes on sm_{architecture}");
    kernels
}

#[test]
fn the_provers_kernels_fill_a_multiprocessor_of_every_architecture() {
    ARCHITECTURES.into_par_iter().for_each(|architecture| {
        let kernels: BTreeMap<_, _> = (Module::PROVER.par_iter())
            .flat_map_iter(|&module| compile(module, architecture))
            .collect();
        let blocks = ["g1_accumulate", "g2_accumulate", "ntt_dif", "sort_fine"].map(|name| {
            let kernel = &kernels[name];
            (kernel.wanted_blocks, kernel.blocks(architecture))
        });
        let expected = match architecture {
            75 => [1, 1, 1, 1],
            86 | 89 | 120 => [3, 2, 2, 2],
            _ => [4, 2, 3, 2],
        };
        assert_eq!(blocks, expected.map(|it| (it, it)), "on sm_{architecture}");
    });
}

#[test]
fn the_kernels_for_deriving_compile_for_hopper() {
    assert_eq!(compile(Module::Derive, 90)["derive_multiply"].blocks(90), 4);
}

#[test]
#[ignore = "slow: compiles for seven architectures"]
fn the_other_modules_compile_for_every_architecture() {
    ARCHITECTURES.into_par_iter().for_each(|architecture| {
        for module in [Module::Derive, Module::Probe] {
            compile(module, architecture);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_driver_agrees_with_what_is_read_from_the_cubins_on_a_gpu() {
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let gpu = Gpu::open(0, cache).unwrap();
    let (architecture, shipped) = (gpu.architecture(), tenfold_kernels::compile::shipped_dir());
    let cache = cache.join(tenfold_kernels::compile::CACHE_FOLDER);
    let code = |&module| for_card(module, architecture, shipped.as_deref(), &cache).unwrap();
    let modules = Module::PROVER.iter().map(code);
    let kernels: BTreeMap<_, _> = modules.flat_map(|it| cubin::kernels(&it)).collect();
    for seen in gpu.occupancies().unwrap() {
        let kernel = &kernels[&seen.kernel];
        let read = (kernel.blocks(architecture), kernel.registers);
        assert_eq!((seen.blocks, seen.registers), read, "{seen:?}");
    }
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
