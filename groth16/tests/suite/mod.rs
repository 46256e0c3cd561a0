//! What every backend must do, on the toy circuit, judged by bellperson.

mod shifted;
#[macro_use]
pub mod small_cards;

pub mod dense;
pub mod derived;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use bellperson::groth16::{self, Parameters, Proof};
use blstrs::{Bls12, Scalar};
use rand::SeedableRng;
use tempfile::TempDir;
use tenfold_groth16::{Backend, Blinding, Error, KeySource, Prover, write_test_key};
use tenfold_pce::toy::Toy;

pub use self::shifted::shifted_blocks_give_bellpersons_proof;

macro_rules! suite {
    ($backend:expr $(, #[$attribute:meta])?) => {
        suite!(@each suite, $backend, [$(#[$attribute])?],
            a_test_key_gives_bellpersons_proof,
            bellpersons_key_gives_bellpersons_proof,
            shifted_blocks_give_bellpersons_proof,
            a_key_made_in_memory_is_the_files,
            proofs_in_flight_together_stay_apart,
            a_bad_key_is_refused_by_name
        );
        suite!(@each dense, $backend, [$(#[$attribute])?], a_dense_circuit_gives_bellpersons_proof);
        suite!(@each derived, $backend, [$(#[$attribute])?],
            a_derived_key_gives_bellpersons_proof,
            a_derived_key_serves_shifted_blocks,
            a_bad_derived_key_is_refused_by_name
        );
    };
    (@each $module:ident, $backend:expr, $attributes:tt, $($test:ident),*) => {
        $(suite!(@one $module, $backend, $attributes, $test);)*
    };
    (@one $module:ident, $backend:expr, [$(#[$attribute:meta])?], $test:ident) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            $module::$test(&$backend);
        }
    };
}

const TOY: Toy = Toy {
    blocks: 3,
    rounds: 1,
    secret: 77,
};

fn blinding() -> Blinding {
    Blinding {
        r: -Scalar::from(11),
        s: Scalar::from(13),
    }
}

fn load(source: KeySource<'_>, toy: Toy, backend: &Backend) -> Result<Prover, Error> {
    Prover::new(source, Arc::new(toy.pce()), backend, &|_, _| {})
}

/// Writes a test key, and gives the path of its `.params`.
fn test_key(toy: Toy, backend: &Backend) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let (params, vk) = (
        folder.path().join("toy.params"),
        folder.path().join("toy.vk"),
    );
    write_test_key(&params, &vk, &toy.pce(), 5, backend, &|_, _| {}).unwrap();
    assert!(
        fs::read(&params)
            .unwrap()
            .starts_with(&fs::read(&vk).unwrap())
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    (folder, params)
}

fn verifies(prover: &Prover, toy: Toy, proof: &[u8]) -> bool {
    let key = groth16::VerifyingKey::<Bls12>::read(&prover.verifying_key()[..]).unwrap();
    let inputs: Vec<_> = toy.witness().inputs().skip(1).collect();
    let proof = Proof::read(proof).unwrap();
    groth16::verify_proof(&groth16::prepare_verifying_key(&key), &proof, &inputs).unwrap()
}

fn assert_bellpersons_proof(params: &Path, toy: Toy, backend: &Backend) {
    let stock = Parameters::<Bls12>::read(&fs::read(params).unwrap()[..], false).unwrap();
    let prover = load(KeySource::File(params), toy, backend).unwrap();
    for toy in [toy, Toy { secret: 0, ..toy }] {
        let Blinding { r, s } = blinding();
        let mut expected = Vec::new();
        groth16::create_proof(toy, &stock, r, s)
            .unwrap()
            .write(&mut expected)
            .unwrap();
        let proof = prover.prove_with(&toy.witness(), blinding()).unwrap().proof;
        assert_eq!(proof, expected[..]);
        assert!(verifies(&prover, toy, &proof));
    }
}

/// The whole check for a circuit of any size.
pub fn check_test_key(toy: Toy, backend: &Backend) {
    let (_folder, params) = test_key(toy, backend);
    let (_cpu_folder, cpu_params) = test_key(toy, &Backend::Cpu);
    assert!(fs::read(&params).unwrap() == fs::read(cpu_params).unwrap());
    assert_bellpersons_proof(&params, toy, backend);
}

pub fn a_test_key_gives_bellpersons_proof(backend: &Backend) {
    check_test_key(TOY, backend);
}

pub fn bellpersons_key_gives_bellpersons_proof(backend: &Backend) {
    let toy = Toy { blocks: 1, ..TOY };
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let key = groth16::generate_random_parameters::<Bls12, _, _>(toy, &mut rng).unwrap();
    key.write(&mut file).unwrap();
    std::io::Write::write_all(&mut file, b"the records of a ceremony").unwrap();
    assert_bellpersons_proof(file.path(), toy, backend);
}

pub fn a_key_made_in_memory_is_the_files(backend: &Backend) {
    let toy = Toy { blocks: 1, ..TOY };
    let (_folder, params) = test_key(toy, &Backend::Cpu);
    let proof = |source, backend| {
        let prover = load(source, toy, backend).unwrap();
        prover.prove_with(&toy.witness(), blinding()).unwrap().proof
    };
    let expected = proof(KeySource::File(&params), &Backend::Cpu);
    assert_eq!(proof(KeySource::TestSeed(5), backend), expected);
    assert_ne!(proof(KeySource::TestSeed(6), &Backend::Cpu), expected);
}

pub fn proofs_in_flight_together_stay_apart(backend: &Backend) {
    let toy = Toy { blocks: 1, ..TOY };
    let (_folder, params) = test_key(toy, &Backend::Cpu);
    let prover = &load(KeySource::File(&params), toy, backend).unwrap();
    let toys = [1, 2, 3, 3].map(|secret| Toy { secret, ..toy });
    let proofs = thread::scope(|scope| {
        let threads = toys.map(|toy| scope.spawn(move || prover.prove(&toy.witness()).unwrap()));
        threads.map(|thread| thread.join().unwrap().proof)
    });
    for (toy, proof) in toys.into_iter().zip(&proofs) {
        assert!(verifies(prover, toy, proof));
    }
    assert!(!verifies(prover, toys[0], &proofs[1]));
    assert_ne!(proofs[2], proofs[3], "each proof has its own blinding");
    assert!(matches!(
        prover.prove(&TOY.witness()),
        Err(Error::Witness(_))
    ));
}

pub fn a_bad_key_is_refused_by_name(backend: &Backend) {
    let (_folder, params) = test_key(TOY, &Backend::Cpu);
    let good = fs::read(&params).unwrap();
    let refusal = |bytes: &[u8], toy| {
        fs::write(&params, bytes).unwrap();
        let error = load(KeySource::File(&params), toy, backend)
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains("toy.params"), "{error}");
        error
    };
    let flipped = |place: usize| {
        let mut bytes = good.clone();
        bytes[place] ^= 1;
        refusal(&bytes, TOY)
    };
    let first_h = 868 + 96 * TOY.pce().inputs() + 4;
    assert!(flipped(600).contains("point 0 of delta_g1"));
    assert!(flipped(first_h + 7 * 96 + 50).contains("point 7 of h is not on the curve"));
    assert!(flipped(good.len() - 1).contains("of b_g2"));
    assert!(refusal(&good[..good.len() - 1], TOY).contains("cut short"));
    assert!(refusal(&[], TOY).contains("cut short"));
    assert!(refusal(&good, Toy { blocks: 4, ..TOY }).contains("another circuit: ic has 5"));
    assert!(refusal(&good, Toy { rounds: 2, ..TOY }).contains("another circuit: h has 2047"));
}
