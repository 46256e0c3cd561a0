//! The SnarkPack aggregate of non-interactive sectors, compared with the stock crates' own.

use std::process::Command;

use filecoin_proofs_api::seal::{self, SealCommitPhase2Output};
use filecoin_proofs_api::{RegisteredAggregationProof, RegisteredSealProof};
use serde_json::json;
use tenfold_circuit::{InvalidProof, KeyDir, Miner, PROOF_BYTES, ProofType, SectorSize, Statement};

use crate::simulator::Simulator;
use crate::support::succeeds;

/// Set in the child process whose stock crates read the simulator's keys.
const JUDGE: &str = "TENFOLD_TEST_JUDGE";

/// Nothing here can seal 32 GiB, so the commitments are made up and the proofs simulated.
#[test]
#[ignore = "slow: aggregates twice"]
fn the_aggregate_of_126_partitions_is_the_stock_one_byte_for_byte() {
    let kind = RegisteredSealProof::StackedDrg32GiBV1_2_Feat_NonInteractivePoRep;
    let (comm_r, comm_d, ticket, seed) = ([1; 32], [2; 32], [3; 32], [4; 32]);
    let (prover, sector) = (Miner(1000).prover_id(), 5.into());
    if std::env::var_os(JUDGE).is_some() {
        let read = |name| std::fs::read(KeyDir::default_path().join(name)).unwrap();
        let (proof, ours) = (read("partitions"), read("aggregate"));
        let (version, proofs) = (
            RegisteredAggregationProof::SnarkPackV2,
            [SealCommitPhase2Output { proof }],
        );
        let stock = seal::aggregate_seal_commit_proofs(kind, version, &[comm_r], &[seed], &proofs);
        assert!(stock.unwrap() == ours);
        let verdict = seal::verify_seal(kind, comm_r, comm_d, prover, sector, ticket, seed, &ours);
        return assert!(verdict.unwrap());
    }

    let inputs = seal::get_seal_inputs(kind, comm_r, comm_d, prover, sector, ticket, seed).unwrap();
    let statement = |comm_r: [u8; 32]| -> Statement {
        let fields = json!({
            "proof_type": ProofType::from(kind),
            "replica_id": inputs[0][0].to_bytes_le(),
            "comm_d": comm_d,
            "comm_r": comm_r,
            "seed": seed,
        });
        serde_json::from_value(fields).unwrap()
    };
    let (statement, other) = (statement(comm_r), statement([6; 32]));
    let simulator = Simulator::new(SectorSize::GiB32);
    let srs = simulator.add_srs();
    let (folder, verifier) = (simulator.keys.path(), &simulator.verifier);
    let mut proofs: Vec<_> = (0..126)
        .flat_map(|i| simulator.proof(&statement, i))
        .collect();
    let aggregate = verifier.aggregate(&srs, &statement, &proofs).unwrap();

    std::fs::write(folder.join("partitions"), &proofs).unwrap();
    std::fs::write(folder.join("aggregate"), &aggregate).unwrap();
    let mut judge = Command::new(std::env::current_exe().unwrap());
    judge.args([
        "--ignored",
        "--exact",
        std::thread::current().name().unwrap(),
    ]);
    let report = succeeds(judge.env(KeyDir::VARIABLE, folder).env(JUDGE, "1"));
    assert!(report.contains("1 passed"), "{report}");

    let is_refused = |verdict| matches!(verdict, Err(InvalidProof::Aggregate));
    assert!(is_refused(
        verifier.verify_aggregate(&srs, &other, &aggregate)
    ));
    // Damage the count of proofs, and then an element in each part of the aggregate.
    for offset in [0, 1488, 5000, aggregate.len() - 1] {
        let mut damaged = aggregate.clone();
        damaged[offset] ^= 1;
        assert!(is_refused(
            verifier.verify_aggregate(&srs, &statement, &damaged)
        ));
    }
    proofs.rotate_left(PROOF_BYTES);
    assert!(is_refused(
        verifier.aggregate(&srs, &statement, &proofs).map(drop)
    ));
}
