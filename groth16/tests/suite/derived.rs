//! Proving with a derived key. bellperson, on the stock key of the same seed, is the judge.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bellperson::Circuit;
use bellperson::groth16::{self, Parameters, Proof};
use blstrs::{Bls12, Scalar};
use ff::Field;
use tempfile::TempDir;
use tenfold_groth16::{
    Backend, Blinding, Error, KeySource, Prover, ProvingKey, write_derived_test_key, write_test_key,
};
use tenfold_pce::toy::{ShiftedToy, Toy};
use tenfold_pce::{Pce, Witness};

use super::small_cards::{allocated, budget, on_a_small_host};
use super::{blinding, verifies};

const TOY: Toy = Toy {
    blocks: 2,
    rounds: 1,
    secret: 77,
};

/// Both forms of one test key.
struct Keys {
    folder: TempDir,
    pce: Arc<Pce>,
    derived: PathBuf,
    stock: Parameters<Bls12>,
}

impl Keys {
    fn new(pce: Pce, reference: &Witness, backend: &Backend) -> Keys {
        let folder = tempfile::tempdir().unwrap();
        let [params, vk, derived, derived_vk] =
            ["toy.params", "toy.vk", "toy.key", "derived.vk"].map(|it| folder.path().join(it));
        write_test_key(&params, &vk, &pce, 5, &Backend::Cpu, &|_, _| {}).unwrap();
        write_derived_test_key(
            &derived,
            &derived_vk,
            &pce,
            reference,
            5,
            backend,
            &|_, _| {},
        )
        .unwrap();
        assert_eq!(fs::read(derived_vk).unwrap(), fs::read(vk).unwrap());
        Keys {
            stock: Parameters::read(&fs::read(params).unwrap()[..], false).unwrap(),
            pce: Arc::new(pce),
            folder,
            derived,
        }
    }

    fn load(&self, backend: &Backend) -> Result<Prover, Error> {
        let source = KeySource::Derived(&self.derived);
        Prover::new(source, self.pce.clone(), backend, &|_, _| {})
    }

    /// Compares the proofs for `r = 0` and this `s`.
    fn assert_bellpersons_proof(
        &self,
        prover: &Prover,
        (circuit, witness): (impl Circuit<Scalar> + Send, Witness),
        s: u64,
    ) {
        let (r, s) = (Scalar::ZERO, Scalar::from(s));
        let ours = prover.prove_with(&witness, Blinding { r, s }).unwrap();
        let stock = groth16::create_proof(circuit, &self.stock, r, s).unwrap();
        assert_eq!(Proof::read(&ours.proof[..]).unwrap(), stock);
    }
}

fn with_secret(secret: u64, toy: Toy) -> (Toy, Witness) {
    let toy = Toy { secret, ..toy };
    (toy, toy.witness())
}

/// The whole check for a circuit of any size.
pub fn check_toy(toy: Toy, backend: &Backend) {
    let keys = Keys::new(toy.pce(), &toy.witness(), backend);
    let prover = keys.load(backend).unwrap();
    keys.assert_bellpersons_proof(&prover, with_secret(12345, toy), 0);
    // The reference itself leaves every row at zero.
    keys.assert_bellpersons_proof(&prover, with_secret(toy.secret, toy), 13);

    let (other, witness) = with_secret(0, toy);
    let [one, two] = [(); 2].map(|()| prover.prove(&witness).unwrap().proof);
    assert!(verifies(&prover, other, &one) && verifies(&prover, other, &two));
    for point in [0..48, 48..144, 144..192] {
        assert_ne!(one[point.clone()], two[point], "every point is blinded");
    }
    let refusal = prover.prove_with(&witness, blinding());
    assert!(matches!(refusal, Err(Error::BlindingNeedsStockKey)));
}

pub fn a_derived_key_gives_bellpersons_proof(backend: &Backend) {
    check_toy(TOY, backend);
}

pub fn a_derived_key_serves_shifted_blocks(backend: &Backend) {
    let [reference, toy] = [0x0123_4567_89ab_cdef, 0x9e37_79b9_7f4a_7c15]
        .map(|secret| ShiftedToy { blocks: 5, secret });
    let keys = Keys::new(toy.pce(), &reference.witness(), backend);
    keys.assert_bellpersons_proof(&keys.load(backend).unwrap(), (toy, toy.witness()), 0);
}

pub fn a_derived_key_streams_within_its_budget(open: &dyn Fn() -> Backend) {
    let toy = Toy { blocks: 1, ..TOY };
    let keys = Keys::new(toy.pce(), &toy.witness(), &Backend::Cpu);
    let key = ProvingKey::new(KeySource::Derived(&keys.derived), keys.pce.clone());
    let link_bytes = [false, true].map(|streams| {
        let card = open();
        let budget = match streams {
            true => on_a_small_host(&key, &card, budget(&key, &card, 1, |it| it.least)),
            false => budget(&key, &card, 1, |it| it.whole),
        };
        let prover = Prover::within(&key, &card, budget, &|_, _| {}).unwrap();
        assert!(allocated(&card) <= budget.bytes);
        keys.assert_bellpersons_proof(&prover, with_secret(9, toy), 0);
        prover.prove(&toy.witness()).unwrap().timings.link_bytes()
    });
    assert!(link_bytes[1] > link_bytes[0]);
}

pub fn a_bad_derived_key_is_refused_by_name(backend: &Backend) {
    let toy = Toy { blocks: 1, ..TOY };
    let keys = Keys::new(toy.pce(), &toy.witness(), &Backend::Cpu);
    let good = fs::read(&keys.derived).unwrap();
    let refusal = |bytes: &[u8]| {
        fs::write(&keys.derived, bytes).unwrap();
        let error = keys.load(backend).err().unwrap().to_string();
        assert!(error.contains("toy.key"), "{error}");
        error
    };
    let flipped = |place: usize| {
        let mut bytes = good.clone();
        bytes[place] ^= 2;
        refusal(&bytes)
    };
    let header = fs::read(keys.folder.path().join("toy.vk")).unwrap().len();
    let first_point = header + 84 + Witness::encoded_len(&keys.pce) + 4;
    assert!(flipped(header + 19).contains("format version 3, and this release reads version 1"));
    assert!(flipped(header + 20).contains("another circuit of the same size"));
    assert!(flipped(header + 84).contains("reference witness"));
    assert!(flipped(first_point + 7 * 96 + 50).contains("point 7 of e is not on the curve"));
    for length in [0, header + 5, header + 100, good.len() - 1] {
        assert!(refusal(&good[..length]).contains("cut short"));
    }
    let stock = fs::read(keys.folder.path().join("toy.params")).unwrap();
    assert!(refusal(&stock).contains("not a derived key"));
}
