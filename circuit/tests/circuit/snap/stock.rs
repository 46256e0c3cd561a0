//! The PCE, the witness, the public inputs and the samples, each against the stock crates.

use filecoin_proofs::{DefaultTreeHasher, MerkleTreeTrait};
use filecoin_proofs::{SectorShapeBase, SectorShapeSub8, SectorShapeTop2};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_core::proof::ProofScheme;
use storage_proofs_update::constants::h_default;
use storage_proofs_update::{
    EmptySectorUpdate, EmptySectorUpdateCompound, PartitionProof, PublicInputs, PublicParams,
};
use tenfold_circuit::stock::SnapCircuit;
use tenfold_circuit::{AnyInput, AnyPartition, SectorSize};
use tenfold_pce::{Density, Side};

use super::{read, sample};
use crate::pce::assert_same_rows;

/// Compares one partition's rows and witness. Returns the numbers of rows, and of points in the
/// key's L, A and B queries.
fn checked_circuit(size: SectorSize, partition: usize) -> [usize; 4] {
    let AnyPartition::Snap(partition) = &sample(size).into_partitions()[partition] else {
        panic!("the sample is of another kind");
    };
    let (circuit, stock) = (partition.statement().circuit(), SnapCircuit::of(partition));
    let (pce, witness) = (circuit.record_pce().unwrap(), partition.witness());
    assert_eq!(
        (pce.inputs(), pce.copies()),
        (circuit.inputs(), circuit.blocks())
    );
    assert_eq!(pce.first_unsatisfied(&witness).unwrap(), None);
    assert!(witness == stock.packed_witness().unwrap());
    assert_same_rows(stock, &pce);
    let [a, b] = [Side::A, Side::B].map(|side| Density::of(&pce, side).points());
    [pce.rows(), pce.aux(), a, b]
}

#[test]
fn the_2_kib_circuit() {
    let counts = [1_705_044, 1_703_569, 1_697_194, 444_404];
    assert_eq!(checked_circuit(SectorSize::KiB2, 0), counts);
}

#[test]
#[ignore = "slow: streams 10 million rows"]
fn the_8_mib_circuit() {
    checked_circuit(SectorSize::MiB8, 2);
}

#[test]
#[ignore = "slow: streams 58 million rows"]
fn the_512_mib_circuit() {
    checked_circuit(SectorSize::MiB512, 6);
}

#[test]
#[ignore = "slow: streams 81 million rows"]
fn the_32_gib_circuit() {
    let counts = [81_049_504, 80_978_488, 80_743_586, 20_983_608];
    assert_eq!(checked_circuit(SectorSize::GiB32, 11), counts);
}

#[test]
#[ignore = "slow: streams 85 million rows"]
fn the_64_gib_circuit() {
    let counts = [85_006_106, 84_931_220, 84_682_730, 22_012_684];
    assert_eq!(checked_circuit(SectorSize::GiB64, 13), counts);
}

/// Compares every partition's public inputs, and has the stock crates check the last partition.
fn assert_stock_accepts<Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher> + 'static>(
    input: &AnyInput,
) {
    let (statement, request) = (input.statement(), input.to_request().unwrap());
    let params = PublicParams::from_sector_size(statement.circuit().sector_size().bytes());
    let scalar = |bytes: Option<_>| blstrs::Scalar::from_bytes_le(&bytes.unwrap()).unwrap();
    let inputs = PublicInputs {
        k: params.partition_count - 1,
        comm_r_old: scalar(request.comm_r_old).into(),
        comm_d_new: scalar(request.comm_d_new).into(),
        comm_r_new: scalar(request.comm_r_new).into(),
        h: h_default(params.sector_nodes),
    };
    assert_eq!(statement.partitions(), params.partition_count);
    for k in 0..params.partition_count {
        let stock = EmptySectorUpdateCompound::<Tree>::generate_public_inputs;
        assert_eq!(
            statement.public_inputs(k),
            stock(&inputs, &params, Some(k)).unwrap()
        );
    }

    let bytes = &request.vanilla_proofs[inputs.k];
    let proof: PartitionProof<Tree> = bincode::deserialize(bytes).unwrap();
    assert!(bincode::serialize(&proof).unwrap() == *bytes);
    assert!(EmptySectorUpdate::<Tree>::verify(&params, &inputs, &proof).unwrap());
}

#[test]
fn a_sample_of_each_size_is_what_the_stock_crates_write_and_accept() {
    for size in SectorSize::ALL {
        let input = sample(size);
        match size {
            SectorSize::GiB32 => assert_stock_accepts::<SectorShapeSub8>(&input),
            SectorSize::GiB64 => assert_stock_accepts::<SectorShapeTop2>(&input),
            _ => assert_stock_accepts::<SectorShapeBase>(&input),
        }
        assert_eq!(read(&input.to_json()).unwrap().digest(), input.digest());

        let (statement, last) = (input.statement(), input.into_partitions().pop().unwrap());
        let last = AnyPartition::decode(statement.circuit().kind(), &last.encode()).unwrap();
        let inputs = statement.public_inputs(statement.partitions() - 1);
        assert!(last.witness().inputs().skip(1).eq(inputs));
    }
}

/// Job ids derive from this digest, and it covers the bytes of the stored partition objects.
#[test]
fn the_digest_and_the_stored_form_do_not_change() {
    let digest = hex::encode(sample(SectorSize::KiB2).digest());
    assert_eq!(
        digest,
        "da902d2193c455283692e93035e01f06f1c272a99a9fead2c3d3ac2781a8247a"
    );
}
