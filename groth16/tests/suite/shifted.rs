//! A circuit whose blocks each read their own bits of the header.

use std::fs;
use std::sync::Arc;

use bellperson::groth16::{self, Parameters, Proof};
use blstrs::Bls12;
use tenfold_groth16::{Backend, Blinding, KeySource, Prover, write_test_key};
use tenfold_pce::toy::ShiftedToy;

/// bellperson finds its own densities and rows, so the same proof shows that ours are right. That
/// the proof verifies shows that the key is.
pub fn shifted_blocks_give_bellpersons_proof(backend: &Backend) {
    let toy = ShiftedToy {
        blocks: 5,
        secret: 0x9e37_79b9_7f4a_7c15,
    };
    let (pce, witness) = (Arc::new(toy.pce()), toy.witness());
    let folder = tempfile::tempdir().unwrap();
    let [params, vk] = ["toy.params", "toy.vk"].map(|name| folder.path().join(name));
    write_test_key(&params, &vk, &pce, 5, backend, &|_, _| {}).unwrap();
    let prover = Prover::new(KeySource::File(&params), pce, backend, &|_, _| {}).unwrap();
    let ours = prover.prove_with(&witness, super::blinding()).unwrap();

    let key = Parameters::<Bls12>::read(&fs::read(params).unwrap()[..], true).unwrap();
    let Blinding { r, s } = super::blinding();
    let stock = groth16::create_proof(toy, &key, r, s).unwrap();
    assert_eq!(Proof::read(&ours.proof[..]).unwrap(), stock);
    let inputs: Vec<_> = witness.inputs().skip(1).collect();
    let prepared = groth16::prepare_verifying_key(&key.vk);
    assert!(groth16::verify_proof(&prepared, &stock, &inputs).unwrap());
}
