//! PoSts of a really sealed sector, and their proofs beside the stock prover's.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use bellperson::groth16::{self, Parameters, Proof};
use blstrs::Bls12;
use filecoin_proofs::SectorShapeBase;
use filecoin_proofs_api::post::{
    generate_fallback_sector_challenges, generate_single_vanilla_proof,
};
use filecoin_proofs_api::{
    PrivateReplicaInfo, RegisteredPoStProof, RegisteredSealProof, UnpaddedBytesAmount, seal,
};
use storage_proofs_core::compound_proof::{CompoundProof, PublicParams};
use storage_proofs_core::multi_proof::MultiProof;
use storage_proofs_post::fallback::{ChallengeRequirements, FallbackPoStCompound};
use tenfold_circuit::{AnyPartition, InvalidProof, KeyDir, Kind, Request, SectorSize};
use tenfold_groth16::{Backend, Blinding, Device, KeySource, Prover, write_test_key};

use super::read;
use super::reference::{Reference, registered};

/// Seals a 2 KiB sector in `folder`, as far as a PoSt needs.
fn sealed(folder: &Path, proof_type: RegisteredPoStProof) -> PrivateReplicaInfo {
    let (data, replica) = (folder.join("data"), folder.join("replica"));
    let (kind, size) = (
        RegisteredSealProof::StackedDrg2KiBV1_1,
        UnpaddedBytesAmount(2032),
    );
    File::create(&replica).unwrap();
    let piece = seal::add_piece(
        kind,
        &[0x5a; 2032][..],
        File::create(&data).unwrap(),
        size,
        &[],
    );
    let (pieces, number) = ([piece.unwrap().0], 1.into());
    let labels = seal::seal_pre_commit_phase1(
        kind, folder, &data, &replica, [1; 32], number, [2; 32], &pieces,
    );
    let trees = seal::seal_pre_commit_phase2(labels.unwrap(), folder, &replica).unwrap();
    PrivateReplicaInfo::new(proof_type, trees.comm_r, folder.into(), replica)
}

/// What a node sends for these sectors. A PoSt does not bind a replica to its sector's number, so one
/// sealed sector stands in for all of them.
fn from_a_node(kind: Kind, registered_proof: u64, sectors: &[u64]) -> Request {
    let (mut request, randomness) = (Request::new(kind, registered_proof, Vec::new()), [0x35; 32]);
    let (proof_type, folder) = (registered(&request), tempfile::tempdir().unwrap());
    let replica = sealed(folder.path(), proof_type);
    let sectors: Vec<_> = sectors.iter().map(|&number| number.into()).collect();
    let challenges =
        generate_fallback_sector_challenges(proof_type, &randomness, &sectors, [0; 32]);
    for (sector, leaves) in challenges.unwrap() {
        let proof = generate_single_vanilla_proof(proof_type, sector, &replica, &leaves);
        request.vanilla_proofs.push(proof.unwrap());
    }
    request.randomness = Some(randomness);
    request
}

#[test]
fn a_sealed_sector_is_read_whole_under_each_proof_type() {
    for request in [
        from_a_node(Kind::WinningPost, 0, &[8]),
        from_a_node(Kind::WindowPost, 5, &[0, 8, 9, 70, 1 << 40]),
        from_a_node(Kind::WindowPost, 10, &[0, 8, 9, 70, 1 << 40]),
    ] {
        let (input, reference) = (
            read(&request).unwrap(),
            Reference::<SectorShapeBase>::of(&request),
        );
        assert!(input.to_request().unwrap() == request);
        let statement = input.statement();
        for (index, partition) in input.into_partitions().iter().enumerate() {
            let expected = reference.public_inputs(index);
            assert_eq!(statement.public_inputs(index), expected);
            assert!(partition.witness().inputs().skip(1).eq(expected));
        }
    }
}

#[test]
fn a_later_partition_of_a_v1_proof_needs_its_index() {
    let whole = from_a_node(Kind::WindowPost, 5, &[1, 2, 3, 4, 5]);
    let mut rest = whole.clone();
    rest.vanilla_proofs.drain(..2);
    read(&rest).unwrap_err();

    rest.partition_index = Some(1);
    let (input, reference) = (
        read(&rest).unwrap(),
        Reference::<SectorShapeBase>::of(&whole),
    );
    assert!(input.to_request().unwrap() == rest);
    for index in 0..2 {
        let inputs = input.statement().public_inputs(index);
        assert_eq!(inputs, reference.public_inputs(1 + index));
    }
}

/// Proves each partition with both provers, under one key and the same secrets.
fn assert_stock_proofs(request: &Request) {
    let (input, reference) = (
        read(request).unwrap(),
        Reference::<SectorShapeBase>::of(request),
    );
    let (statement, folder) = (input.statement(), tempfile::tempdir().unwrap());
    let (circuit, keys) = (statement.circuit(), KeyDir::new(folder.path().into(), true));
    let (params, vk) = keys.paths_for_test_key(circuit).unwrap();
    let pce = Arc::new(circuit.record_pce().unwrap());
    write_test_key(&params, &vk, &pce, 1, &Backend::Cpu, &|_, _| {}).unwrap();
    let prover = Prover::new(KeySource::File(&params), pce, &Backend::Cpu, &|_, _| {}).unwrap();
    let key = Parameters::<Bls12>::build_mapped_parameters(params, false).unwrap();

    let (mut ours, mut stock) = (Vec::new(), Vec::new());
    for (index, partition) in input.into_partitions().iter().enumerate() {
        let blinding = Blinding::random();
        ours.extend(
            prover
                .prove_with(&partition.witness(), blinding)
                .unwrap()
                .proof,
        );
        let proof = groth16::create_proof(reference.circuit(index), &key, blinding.r, blinding.s);
        proof.unwrap().write(&mut stock).unwrap();
    }
    assert_eq!(ours, stock);

    let partitions = statement.partitions();
    let prepared = groth16::prepare_verifying_key(&key.vk);
    let proofs = MultiProof::new(Proof::read_many(&ours, partitions).unwrap(), &prepared);
    let params = PublicParams {
        vanilla_params: reference.params,
        partitions: Some(partitions),
        priority: false,
    };
    let verdict = FallbackPoStCompound::<SectorShapeBase>::verify(
        &params,
        &reference.public,
        &proofs,
        &ChallengeRequirements::default(),
    );
    assert!(verdict.unwrap());

    let verifier = keys.load_verifier(circuit).unwrap();
    verifier.verify_all(&statement, &ours).unwrap();
    let other = read(&super::request(request.kind, circuit.sector_size(), 1)).unwrap();
    let verdict = verifier.verify_partition(&other.statement(), 0, &ours[..192]);
    assert!(matches!(verdict, Err(InvalidProof::Rejected(0))));
}

#[test]
#[ignore = "slow: proves with both provers"]
fn our_window_post_is_the_stock_provers_byte_for_byte() {
    assert_stock_proofs(&from_a_node(Kind::WindowPost, 10, &[3, 4, 9]));
}

#[test]
#[ignore = "slow: makes a key and a stock proof of 90,000 rows"]
fn our_winning_post_is_the_stock_provers_byte_for_byte() {
    assert_stock_proofs(&from_a_node(Kind::WinningPost, 0, &[3]));
}

/// The device computes the witness's deferred hashes itself, so this also tests them.
fn assert_the_cpus_proof(backend: &Backend, kind: Kind, sectors: usize) {
    let input = read(&super::request(kind, SectorSize::KiB2, sectors)).unwrap();
    let pce = Arc::new(input.statement().circuit().record_pce().unwrap());
    let (partitions, blinding) = (input.into_partitions(), Blinding::random());
    let [cpu, gpu] = [&Backend::Cpu, backend].map(|backend| {
        let prover = Prover::new(KeySource::TestSeed(1), pce.clone(), backend, &|_, _| {}).unwrap();
        let prove = |partition: &AnyPartition| prover.prove_with(&partition.witness(), blinding);
        Vec::from_iter(partitions.iter().map(|it| prove(it).unwrap().proof))
    });
    assert_eq!(gpu, cpu);
}

#[test]
#[ignore = "slow: proves on the emulator"]
fn the_gpus_code_gives_the_cpus_window_post() {
    let gpu = tenfold_kernels::emulator::open(env!("CARGO_TARGET_TMPDIR").as_ref());
    assert_the_cpus_proof(&Backend::Gpu(gpu), Kind::WindowPost, 3);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_each_post_is_the_cpus() {
    let backend = Backend::open(Device::Gpu(0), env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap();
    for kind in super::KINDS {
        assert_the_cpus_proof(&backend, kind, 3);
    }
}
