//! SnapDeals on a 2 KiB sector that the stock crates really sealed and updated.

use std::fs;
use std::sync::Arc;

use bellperson::groth16::{self, Parameters, Proof};
use blstrs::Bls12;
use filecoin_proofs_api::RegisteredSealProof;
use tenfold_circuit::stock::SnapCircuit;
use tenfold_circuit::{AnyInput, AnyPartition, CircuitSpec, Claims, KeyDir, Kind, Request};
use tenfold_groth16::{Backend, Blinding, KeySource, Prover, write_test_key};

use crate::support::{SIZE, cache_dir, seal, succeeds, tenfold};

const CIRCUIT: CircuitSpec = CircuitSpec::new(Kind::Snap, SIZE);

/// Seals a sector, puts new data into it, and returns the request that a node would then make.
fn updated_sector() -> Request {
    seal(RegisteredSealProof::StackedDrg2KiBV1_1, 5).update()
}

#[test]
fn an_updated_sector_is_read_whole_and_satisfies_the_circuit() {
    let request = updated_sector();
    let input = AnyInput::read(&request.to_json(), &Claims::default()).unwrap();
    assert!(input.to_request() == Some(request));
    let pce = CIRCUIT.load_pce(&cache_dir()).unwrap();
    let witness = input.into_partitions()[0].witness();
    assert_eq!(pce.first_unsatisfied(&witness).unwrap(), None);
}

#[test]
#[ignore = "slow: a key, our proof and bellperson's take minutes of CPU"]
fn our_proof_is_bellpersons_byte_for_byte_and_the_stock_verifier_accepts_it() {
    let request = updated_sector().to_json();
    let input = AnyInput::read(&request, &Claims::default()).unwrap();
    let AnyPartition::Snap(partition) = &input.into_partitions()[0] else {
        panic!("the input is of another kind");
    };
    let (folder, pce) = (
        tempfile::tempdir().unwrap(),
        CIRCUIT.load_pce(&cache_dir()).unwrap(),
    );
    let keys = KeyDir::new(folder.path().into(), true);
    let (params, vk) = keys.paths_for_test_key(CIRCUIT).unwrap();
    write_test_key(&params, &vk, &pce, 1, &Backend::Cpu, &|_, _| {}).unwrap();

    let prover = Prover::new(
        KeySource::File(&params),
        Arc::new(pce),
        &Backend::Cpu,
        &|_, _| {},
    );
    let blinding = Blinding::random();
    let ours = prover.unwrap().prove_with(&partition.witness(), blinding);
    let ours = ours.unwrap().proof;
    let key = Parameters::<Bls12>::build_mapped_parameters(params, false).unwrap();
    let stock = groth16::create_proof(SnapCircuit::of(partition), &key, blinding.r, blinding.s);
    assert_eq!(Proof::read(&ours[..]).unwrap(), stock.unwrap());

    fs::write(folder.path().join("request"), request).unwrap();
    fs::write(folder.path().join("proof"), ours).unwrap();
    let mut verify = tenfold();
    verify
        .current_dir(&folder)
        .args(["verify", "request", "proof", "--stock"]);
    let printed = succeeds(verify.args(["--keys=.", "--test-keys"]));
    assert_eq!(printed, "valid under a test key\n");
}
