//! The PCE, the public inputs and the witness are those of the stock circuit.

use filecoin_proofs::{
    DefaultTreeHasher, MerkleTreeTrait, SectorShapeBase, SectorShapeSub8, SectorShapeTop2,
};
use tenfold_circuit::{AnyPartition, CircuitSpec, Kind, SectorSize};
use tenfold_pce::{Density, Labels, Pce, Segment, Side, Witness};

use super::reference::Reference;
use super::{KINDS, read, request};
use crate::pce::assert_same_first_rows;

/// Compares all of a sample's circuit, except that a large WindowPoSt is cut down to two sectors and
/// one copy of the second.
fn compare<Tree>(kind: Kind, size: SectorSize) -> Pce
where
    Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher> + 'static,
{
    let (circuit, request) = (CircuitSpec::new(kind, size), request(kind, size, 2));
    let (input, mut reference) = (read(&request).unwrap(), Reference::<Tree>::of(&request));
    let inputs = input.statement().public_inputs(0);
    assert_eq!(inputs, reference.public_inputs(0));

    let pce = circuit.record_pce().unwrap();
    assert_eq!(pce.inputs(), circuit.inputs());
    assert_eq!(pce.segments(), 1 + circuit.blocks());
    if kind == Kind::WindowPost {
        reference.params.sector_count = reference.params.sector_count.min(3);
    }
    let (stock, segments) = (reference.circuit(0), 1 + reference.params.sector_count);
    assert_same_first_rows(stock.clone(), &pce, segments);

    let witness = input.into_partitions()[0].witness();
    witness.check_shape(&pce).unwrap();
    assert!(witness.inputs().skip(1).eq(inputs));
    let one_segment = Labels {
        starts_block: |_| false,
        is_bit: Labels::is_gadget_bit,
    };
    let expected = Witness::synthesize(stock, one_segment).unwrap();
    let ours = || witness.padded_segments().take(segments);
    assert!(
        ours()
            .flat_map(Segment::wide)
            .eq(expected.segment(0).wide())
    );
    let bit = |segment: &Segment, index: usize| segment.bits()[index / 64] >> (index % 64) & 1;
    let blocks = ours().skip(1);
    let bits = blocks.flat_map(|block| (0..pce.block().aux()).map(move |index| bit(block, index)));
    for (index, value) in bits.enumerate() {
        assert_eq!(value, bit(expected.segment(0), index), "variable {index}");
    }
    pce
}

/// The rows, and the lengths of the L, A and B queries.
fn counts(pce: &Pce) -> [usize; 4] {
    let query = |side| Density::of(pce, side).points();
    [pce.rows(), pce.aux(), query(Side::A), query(Side::B)]
}

#[test]
fn the_2_kib_circuits() {
    let [window, winning] = KINDS.map(|kind| compare::<SectorShapeBase>(kind, SectorSize::KiB2));
    assert_eq!(counts(&window), [21_889, 22_128, 16_793, 16_029]);
    assert_eq!(counts(&winning), [90_883, 91_674, 69_433, 66_793]);
}

#[test]
fn the_64_gib_window_post_circuit() {
    let pce = compare::<SectorShapeTop2>(Kind::WindowPost, SectorSize::GiB64);
    assert_eq!(
        counts(&pce),
        [129_913_201, 131_500_200, 99_649_801, 95_413_201]
    );
}

#[test]
#[ignore = "slow: synthesises seven more circuits"]
fn the_circuits_of_the_other_sizes() {
    for kind in KINDS {
        compare::<SectorShapeBase>(kind, SectorSize::MiB8);
        compare::<SectorShapeBase>(kind, SectorSize::MiB512);
    }
    let [window, winning] = KINDS.map(|kind| compare::<SectorShapeSub8>(kind, SectorSize::GiB32));
    assert_eq!(
        counts(&window),
        [125_305_057, 126_902_376, 96_205_645, 91_925_767]
    );
    assert_eq!(counts(&winning), [370_723, 375_210, 284_329, 272_185]);
    let winning = compare::<SectorShapeTop2>(Kind::WinningPost, SectorSize::GiB64);
    assert_eq!(counts(&winning), [391_447, 396_000, 299_971, 287_695]);
}

#[test]
fn a_partition_holds_only_its_own_sectors_and_a_short_one_repeats_its_last() {
    let request = request(Kind::WindowPost, SectorSize::KiB2, 5);
    let (input, reference) = (
        read(&request).unwrap(),
        Reference::<SectorShapeBase>::of(&request),
    );
    let (statement, partitions) = (input.statement(), input.into_partitions());
    let pce = statement.circuit().record_pce().unwrap();
    assert_eq!((statement.partitions(), partitions.len()), (3, 3));
    for (index, partition) in partitions.iter().enumerate() {
        let partition = AnyPartition::decode(Kind::WindowPost, &partition.encode()).unwrap();
        let (expected, own) = (reference.public_inputs(index), partition.statement());
        assert_eq!(statement.public_inputs(index), expected);
        assert_eq!(own.partitions(), 1);
        assert_eq!(own.public_inputs(partition.index()), expected);

        let witness = partition.witness();
        assert_eq!(witness.padding(), usize::from(index == 2));
        assert!(witness.inputs().skip(1).eq(expected));
        assert_eq!(pce.first_unsatisfied(&witness).unwrap(), None);
        let stock = partition.stock_witness().unwrap();
        assert!(witness.inputs().eq(stock.scalar_inputs()));
    }
}
