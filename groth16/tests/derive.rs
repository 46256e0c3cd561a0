//! Derived keys against those from the trapdoor, whose formulas are in closed form.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use bellperson::{Circuit, ConstraintSystem, LinearCombination, SynthesisError};
use blstrs::Scalar;
use ff::Field;
use tempfile::TempDir;
use tenfold_groth16::{
    Backend, Budget, Derivation, Device, Error, KeyFault, Progress, Result, audit_derived_key,
    write_derived_test_key, write_test_key,
};
use tenfold_kernels::emulator;
use tenfold_pce::toy::{ShiftedToy, Toy};
use tenfold_pce::{Density, Pce, Side, Witness};

/// Few rows with many terms, since a row costs far more to derive than a term.
///
/// Each block has sums of its earlier variables, in which the first variable and the header's occur
/// more often than one list of terms holds. The coefficients are of every kind, and repeat in a row.
struct Sums {
    blocks: usize,
    rows: usize,
}

impl Circuit<Scalar> for Sums {
    fn synthesize<CS: ConstraintSystem<Scalar>>(
        self,
        cs: &mut CS,
    ) -> std::result::Result<(), SynthesisError> {
        let (one, two) = (Scalar::ONE, Scalar::from(2));
        let coefficients = [one, -one, two, two, -two, one, two.pow_vartime([200]), -one];
        let key = (cs.alloc(|| "key", || Ok(-two))?, -two);
        for block in 0..self.blocks {
            let mut cs = cs.namespace(|| format!("block {block}"));
            let start = Scalar::from(block as u64);
            let mut known = vec![(CS::one(), one), key];
            known.push((cs.alloc_input(|| "start", || Ok(start))?, start));
            for row in 0..self.rows {
                let terms = known.iter().zip(coefficients.iter().cycle().skip(row % 3));
                let start = (LinearCombination::zero(), Scalar::ZERO);
                let (a, sum) = terms
                    .take(6)
                    .fold(start, |(a, sum), (&(var, value), &weight)| {
                        (a + (weight, var), sum + weight * value)
                    });
                let (factor, value) = known[row % 2 * (row + 2)];
                let product = cs.alloc(|| format!("product {row}"), || Ok(sum * value))?;
                cs.enforce(
                    || format!("row {row}"),
                    |_| a,
                    |b| b + factor,
                    |c| c + product,
                );
                known.push((product, sum * value));
            }
        }
        Ok(())
    }
}

/// A stock key, and what it must be derived into.
struct Case {
    folder: TempDir,
    pce: Pce,
    reference: Witness,
    expected: Vec<u8>,
}

const QUIET: Progress = &|_, _| {};

impl Case {
    fn new(pce: Pce, reference: Witness) -> Case {
        let folder = tempfile::tempdir().unwrap();
        let [stock, vk, expected] = ["stock", "vk", "expected"].map(|it| folder.path().join(it));
        write_test_key(&stock, &vk, &pce, 5, &Backend::Cpu, QUIET).unwrap();
        write_derived_test_key(&expected, &vk, &pce, &reference, 5, &Backend::Cpu, QUIET).unwrap();
        Case {
            expected: fs::read(expected).unwrap(),
            folder,
            pce,
            reference,
        }
    }

    fn sums(blocks: usize, rows: usize) -> Case {
        let pce = Pce::record(Sums { blocks: 2, rows }, Toy::LABELS, blocks).unwrap();
        Case::new(
            pce,
            Witness::synthesize(Sums { blocks, rows }, Toy::LABELS).unwrap(),
        )
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn stock_offset(&self, file: &[u8], name: &str, index: usize) -> usize {
        let [a, b] = [Side::A, Side::B].map(|side| 96 * Density::of(&self.pce, side).points());
        let (h, l) = (96 * ((1 << self.pce.log_domain()) - 1), 96 * self.pce.aux());
        let arrays = [("h", h), ("l", l), ("a", a), ("b_g1", b), ("b_g2", 2 * b)];
        offset(file, &arrays, name, index)
    }

    fn derived_offset(&self, name: &str, index: usize) -> usize {
        let [a, b] = [Side::A, Side::B].map(|side| 96 * Density::of(&self.pce, side).points());
        let (e, l) = (
            96 << self.pce.log_domain(),
            96 * (self.pce.inputs() + self.pce.aux()),
        );
        let arrays = [("e", e), ("l", l), ("a", a), ("b_g2", 2 * b)];
        offset(&self.expected, &arrays, name, index)
    }

    fn derive_with(&self, devices: &[(Backend, Budget)], progress: Progress) -> Result<String> {
        let (source, target) = (self.path("stock"), self.path("derived"));
        let derivation = Derivation::new(&source, &target, &self.pce, &self.reference, devices)?;
        derivation.compute(progress)?;
        derivation.finish(QUIET)
    }

    fn derive(&self) -> Result<String> {
        self.derive_with(&devices([Backend::Cpu]), QUIET)
    }

    /// Asserts that a derivation gave the expected file and digest, and removes the file.
    fn assert_derived(&self, outcome: Result<String>) {
        let digest = outcome.unwrap();
        assert!(fs::read(self.path("derived")).unwrap() == self.expected);
        assert_eq!(digest, blake2b_simd::blake2b(&self.expected).to_hex()[..32]);
        assert!(!self.path("derived.deriving").exists());
        fs::remove_file(self.path("derived")).unwrap();
    }

    /// The partial file after all the stages.
    fn computed(&self) -> Vec<u8> {
        let (source, target) = (self.path("stock"), self.path("derived"));
        let devices = devices([Backend::Cpu]);
        let derivation = Derivation::new(&source, &target, &self.pce, &self.reference, &devices);
        derivation.unwrap().compute(QUIET).unwrap();
        fs::read(self.path("derived.deriving")).unwrap()
    }

    /// Derives from a partial file. Also returns the first progress, in sixths.
    fn resume(&self, partial: &[u8]) -> (Result<String>, u64) {
        fs::write(self.path("derived.deriving"), partial).unwrap();
        let first = Mutex::new(None);
        let note = |done, total| _ = first.lock().unwrap().get_or_insert(6 * done / total);
        let outcome = self.derive_with(&devices([Backend::Cpu]), &note);
        (outcome, first.into_inner().unwrap().unwrap())
    }
}

fn devices(backends: impl IntoIterator<Item = Backend>) -> Vec<(Backend, Budget)> {
    let with_budget = |backend| (Budget::free_on(&backend, None).unwrap(), backend);
    let devices = backends.into_iter().map(with_budget);
    devices.map(|(budget, backend)| (backend, budget)).collect()
}

fn emulated() -> Backend {
    Backend::Gpu(emulator::open(env!("CARGO_TARGET_TMPDIR").as_ref()))
}

/// Where one of an array's points is, in a key file that ends with these arrays of these sizes.
fn offset(file: &[u8], arrays: &[(&str, usize)], name: &str, index: usize) -> usize {
    let from_there = arrays.iter().skip_while(|array| array.0 != name);
    let point_bytes = if name == "b_g2" { 192 } else { 96 };
    file.len() - from_there.map(|array| 4 + array.1).sum::<usize>() + 4 + index * point_bytes
}

#[test]
fn the_cpu_derives_the_trapdoors_bytes() {
    let toy = ShiftedToy {
        blocks: 5,
        secret: 0x9e37_79b9_7f4a_7c15,
    };
    // The second has sums of three levels, and its rows fill the domain.
    for case in [Case::new(toy.pce(), toy.witness()), Case::sums(1, 126)] {
        case.assert_derived(case.derive());
    }
}

#[test]
fn two_emulated_gpus_derive_the_trapdoors_bytes() {
    let case = Case::sums(3, 9);
    case.assert_derived(case.derive_with(&devices([emulated(), emulated()]), QUIET));
}

#[test]
fn a_killed_derivation_resumes_after_its_last_stage() {
    let case = Case::sums(2, 5);
    // A kill leaves the file as it is at that moment. Take it after every piece.
    let left = Mutex::new(Vec::new());
    let copy = |_, _| {
        left.lock()
            .unwrap()
            .push(fs::read(case.path("derived.deriving")).unwrap())
    };
    case.assert_derived(case.derive_with(&devices([Backend::Cpu]), &copy));
    let mut left = left.into_inner().unwrap();
    left.dedup();

    let mut starts = Vec::new();
    for partial in left.iter().chain([&case.computed()]) {
        let (outcome, start) = case.resume(partial);
        case.assert_derived(outcome);
        starts.push(start);
    }
    // A stage's record is on the disk by the end of the next stage.
    assert!(starts.is_sorted() && starts.contains(&6), "{starts:?}");
    assert!(
        starts.iter().any(|start| (1..6).contains(start)),
        "{starts:?}"
    );
}

#[test]
fn a_damaged_checkpoint_is_refused_and_deleted() {
    let case = Case::sums(2, 5);
    let good = case.computed();
    for (query, index) in [("e", 3), ("l", 0), ("l", 7)] {
        let place = case.derived_offset(query, index);
        let (mut off_curve, mut another_point) = (good.clone(), good.clone());
        off_curve[place + 50] ^= 1;
        another_point.copy_within(place + 96..place + 192, place);
        for partial in [off_curve, another_point] {
            assert!(matches!(
                case.resume(&partial).0,
                Err(Error::WrongDerivation)
            ));
            assert!(!case.path("derived").exists() && !case.path("derived.deriving").exists());
        }
    }
}

#[test]
fn a_checkpoint_that_is_cut_short_or_is_another_keys_starts_again() {
    let mut case = Case::sums(2, 5);
    let (good, vk) = (case.computed(), case.path("vk"));
    let starts_again = |case: &Case, partial: &[u8]| {
        let (outcome, start) = case.resume(partial);
        assert_eq!(start, 0);
        case.assert_derived(outcome);
    };
    starts_again(&case, &good[..good.len() - 1]);

    let (pce, expected) = (&case.pce, case.path("expected"));
    write_test_key(&case.path("stock"), &vk, pce, 6, &Backend::Cpu, QUIET).unwrap();
    write_derived_test_key(
        &expected,
        &vk,
        pce,
        &case.reference,
        6,
        &Backend::Cpu,
        QUIET,
    )
    .unwrap();
    case.expected = fs::read(expected).unwrap();
    starts_again(&case, &good);
}

#[test]
fn a_damaged_source_is_refused_by_name_and_costs_no_work() {
    let case = Case::sums(2, 5);
    let good = fs::read(case.path("stock")).unwrap();
    for (query, backend) in [
        ("h", emulated()),
        ("h", Backend::Cpu),
        ("l", Backend::Cpu),
        ("a", Backend::Cpu),
        ("b_g2", Backend::Cpu),
    ] {
        let mut damaged = good.clone();
        damaged[case.stock_offset(&good, query, 1) + 50] ^= 1;
        fs::write(case.path("stock"), damaged).unwrap();
        let error = case.derive_with(&devices([backend]), QUIET).unwrap_err();
        let expected = format!(
            "stock: it is damaged: point 1 of {query} is not on the curve; \
             move it away, and fetch or make it again"
        );
        assert!(error.to_string().ends_with(&expected), "{error}");
        assert!(!case.path("derived").exists());
    }
    fs::write(case.path("stock"), good).unwrap();
    let (outcome, start) = case.resume(&fs::read(case.path("derived.deriving")).unwrap());
    assert_eq!(start, 6);
    case.assert_derived(outcome);
}

#[test]
fn a_small_gpu_and_a_second_process_are_refused_at_once() {
    let case = Case::sums(2, 5);
    let mut small = devices([emulated()]);
    small[0].1.bytes = 1000;
    let refusal = case.derive_with(&small, &|_, _| unreachable!());
    assert!(matches!(refusal, Err(Error::TooSmall { .. })));

    let (source, target) = (case.path("stock"), case.path("derived"));
    let cpu = devices([Backend::Cpu]);
    let _first = Derivation::new(&source, &target, &case.pce, &case.reference, &cpu).unwrap();
    let fault = match case.derive() {
        Err(Error::Key { fault, .. }) => fault,
        other => panic!("{other:?}"),
    };
    assert!(matches!(fault, KeyFault::InUse));
}

#[test]
fn an_audit_reads_every_array_and_the_reference() {
    let case = Case::sums(2, 5);
    let path = case.path("expected");
    audit_derived_key(&path, &case.pce).unwrap();
    let in_reference = (
        case.derived_offset("e", 0) - 10,
        "reference witness".to_owned(),
    );
    let in_arrays = ["e", "l", "a", "b_g2"].map(|name| {
        (
            case.derived_offset(name, 2) + 50,
            format!("point 2 of {name}"),
        )
    });
    for (place, cause) in in_arrays.into_iter().chain([in_reference]) {
        let mut damaged = case.expected.clone();
        damaged[place] ^= 1;
        fs::write(&path, damaged).unwrap();
        let error = audit_derived_key(&path, &case.pce).unwrap_err().to_string();
        assert!(error.contains(&cause), "{error}");
        assert!(error.contains("move it away"), "{error}");
    }
}

#[test]
fn an_audit_refuses_a_key_of_any_other_length() {
    let case = Case::sums(2, 5);
    let (path, length) = (case.path("expected"), case.expected.len());
    for other in [length - 1, length + 1] {
        let mut bytes = case.expected.clone();
        bytes.resize(other, 0);
        fs::write(&path, bytes).unwrap();
        let error = audit_derived_key(&path, &case.pce).unwrap_err().to_string();
        assert!(error.contains(&format!("it has {other} bytes")), "{error}");
        assert!(error.contains("move it away"), "{error}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn toy_keys_are_derived_on_a_gpu() {
    let gpu = Backend::open(Device::Gpu(0), env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap();
    let toy = Toy {
        blocks: 18,
        rounds: 12,
        secret: 9,
    };
    for case in [
        Case::sums(3, 9),
        Case::sums(1, 126),
        Case::new(toy.pce(), toy.witness()),
    ] {
        case.assert_derived(case.derive_with(&devices([gpu.clone(), gpu.clone()]), QUIET));
    }
}
