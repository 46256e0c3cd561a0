//! A circuit whose variables are mostly full-width, as those of a proof of spacetime are.

use std::fs;
use std::sync::Arc;

use bellperson::gadgets::boolean::{AllocatedBit, Boolean};
use bellperson::gadgets::num::AllocatedNum;
use bellperson::groth16::{self, Parameters, Proof};
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::{Bls12, Scalar};
use tempfile::TempDir;
use tenfold_groth16::{
    Backend, Blinding, KeyCache, KeySource, Needs, Proved, Prover, ProvingKey, Stage,
    write_test_key,
};
use tenfold_pce::toy::Toy;
use tenfold_pce::{Pce, Witness};

use super::blinding;
use super::small_cards::{allocated, budget, on_a_small_host};

/// Each block swaps two numbers or not, multiplies them, and squares the product a few times.
#[derive(Clone, Copy)]
pub struct DenseToy {
    pub blocks: usize,
    /// The later blocks are padding: they repeat the last of these.
    pub distinct: usize,
    pub squarings: usize,
}

const FULL: DenseToy = DenseToy {
    blocks: 29,
    distinct: 29,
    squarings: 6,
};

/// Its padding starts within a chunk, and in the second part of a witness that is loaded in parts.
const PADDED: DenseToy = DenseToy {
    distinct: 13,
    ..FULL
};

impl Circuit<Scalar> for DenseToy {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let seed = AllocatedNum::alloc(cs.namespace(|| "seed"), || Ok(-Scalar::from(77)))?;
        let key = seed.square(cs.namespace(|| "key"))?;
        key.inputize(cs.namespace(|| "public"))?;
        for block in 0..self.blocks {
            let mut cs = cs.namespace(|| format!("block {block}"));
            let number = block.min(self.distinct - 1) as u64;
            let own = AllocatedNum::alloc(cs.namespace(|| "own"), || Ok(Scalar::from(number)))?;
            own.inputize(cs.namespace(|| "number"))?;
            let bit = AllocatedBit::alloc(cs.namespace(|| "bit"), Some(number.is_multiple_of(3)))?;
            let swap = cs.namespace(|| "swap");
            let (left, right) =
                AllocatedNum::conditionally_reverse(swap, &own, &key, &Boolean::Is(bit))?;
            let mut state = left.mul(cs.namespace(|| "product"), &right)?;
            for round in 0..self.squarings {
                state = state.square(cs.namespace(|| format!("square {round}")))?;
            }
            state.inputize(cs.namespace(|| "result"))?;
        }
        Ok(())
    }
}

impl DenseToy {
    fn witness(self) -> Witness {
        let mut segments = Witness::synthesize(self, Toy::LABELS)
            .unwrap()
            .into_segments();
        segments.truncate(1 + self.distinct);
        Witness::padded(segments.remove(0), segments, self.blocks)
    }
}

/// A test key in a file, as we and as bellperson read it.
struct Key {
    _folder: TempDir,
    ours: Arc<ProvingKey>,
    stock: Parameters<Bls12>,
}

impl Key {
    fn new(toy: DenseToy, backend: &Backend) -> Key {
        let pce = Pce::record(DenseToy { blocks: 2, ..toy }, Toy::LABELS, toy.blocks).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [params, vk] = ["toy.params", "toy.vk"].map(|name| folder.path().join(name));
        write_test_key(&params, &vk, &pce, 5, backend, &|_, _| {}).unwrap();
        Key {
            ours: Arc::new(ProvingKey::new(KeySource::File(&params), Arc::new(pce))),
            stock: Parameters::read(&fs::read(params).unwrap()[..], false).unwrap(),
            _folder: folder,
        }
    }

    fn load(&self, backend: &Backend, bytes: impl Fn(Needs) -> usize) -> Prover {
        let budget = budget(&self.ours, backend, 1, bytes);
        Prover::within(&self.ours, backend, budget, &|_, _| {}).unwrap()
    }

    fn assert_bellpersons_proof(&self, prover: &Prover, toy: DenseToy) -> Proved {
        let Blinding { r, s } = blinding();
        let ours = prover.prove_with(&toy.witness(), blinding()).unwrap();
        let stock = groth16::create_proof(toy, &self.stock, r, s).unwrap();
        assert_eq!(Proof::read(&ours.proof[..]).unwrap(), stock);
        ours
    }

    fn assert_valid(&self, proved: &Proved, toy: DenseToy) {
        let inputs: Vec<_> = toy.witness().inputs().skip(1).collect();
        let key = groth16::prepare_verifying_key(&self.stock.vk);
        let proof = Proof::read(&proved.proof[..]).unwrap();
        assert!(groth16::verify_proof(&key, &proof, &inputs).unwrap());
    }
}

/// The whole check for a circuit of any size, with the least memory and with the most.
#[allow(dead_code, reason = "too slow for the emulator")]
pub fn check_size(toy: DenseToy, backend: &Backend) {
    let key = Key::new(toy, backend);
    for bytes in [|needs: Needs| needs.least, |needs: Needs| needs.whole] {
        let prover = key.load(backend, bytes);
        for distinct in [1, toy.blocks / 2, toy.blocks - 1, toy.blocks] {
            let toy = DenseToy { distinct, ..toy };
            key.assert_bellpersons_proof(&prover, toy);
            key.assert_valid(&prover.prove_urgently(&toy.witness()).unwrap(), toy);
        }
    }
}

pub fn a_dense_circuit_gives_bellpersons_proof(backend: &Backend) {
    let key = Key::new(FULL, backend);
    let prover = key.load(backend, |needs| needs.whole);
    let proved = key.assert_bellpersons_proof(&prover, FULL);
    assert!(!proved.timings.of(Stage::DenseG2).is_zero());
    key.assert_bellpersons_proof(&prover, PADDED);

    // These leave B in G1 out, and blind A in another way.
    let toy = DenseToy {
        distinct: 1,
        ..FULL
    };
    let proofs = [Prover::prove, Prover::prove_urgently].map(|prove| {
        let proved = prove(&prover, &toy.witness()).unwrap();
        key.assert_valid(&proved, toy);
        Proof::<Bls12>::read(&proved.proof[..]).unwrap()
    });
    assert!(proofs[0].a != proofs[1].a && proofs[0].b != proofs[1].b);
}

pub fn a_dense_key_streams_within_any_budget(open: &dyn Fn() -> Backend) {
    let (card, key) = (open(), Key::new(FULL, &Backend::Cpu));
    let (needs, third) = (Needs::of(&key.ours, &card, None), key.ours.bytes() / 3);
    let resident = key.load(&card, |needs| needs.whole);
    assert_eq!(allocated(&card), needs.whole);
    drop(resident);

    let prover = key.load(&card, |needs| needs.least);
    assert_eq!(allocated(&card), needs.least);
    let all = key
        .assert_bellpersons_proof(&prover, FULL)
        .timings
        .link_bytes();
    assert!(all > key.ours.bytes());
    drop(prover);

    let budget = budget(&key.ours, &card, 1, |needs| needs.least + third);
    let budget = on_a_small_host(&key.ours, &card, budget);
    let prover = Prover::within(&key.ours, &card, budget, &|_, _| {}).unwrap();
    assert!(allocated(&card) <= needs.least + third);
    let proved = prover.prove(&PADDED.witness()).unwrap();
    key.assert_valid(&proved, PADDED);
    assert!((all / 3..all * 2 / 3).contains(&proved.timings.link_bytes()));
}

pub fn a_pinned_key_is_never_evicted(open: &dyn Fn() -> Backend) {
    let (card, key) = (open(), Key::new(FULL, &Backend::Cpu));
    let keys = [(); 3].map(|()| key.ours.clone());
    let for_two = budget(&key.ours, &card, 1, |needs| 2 * needs.whole);
    let cache = KeyCache::with_pinned(card.clone(), for_two, &keys, |index| index == 0).unwrap();
    for (index, loaded) in [(0, &[0][..]), (1, &[0, 1]), (2, &[0, 2])] {
        cache.with(index, &|_, _| {}, |_| Ok(())).unwrap();
        assert_eq!(cache.loaded(), loaded);
        assert!(allocated(&card) <= for_two.bytes);
    }
}
