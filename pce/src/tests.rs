//! Recording, packing, evaluating and caching, on the toy circuit.

use std::fs;

use bellperson::gadgets::num::AllocatedNum;
use bellperson::util_cs::test_cs::TestConstraintSystem;
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;

use crate::toy::{ShiftedToy, Toy};
use crate::*;

const TOY: Toy = Toy {
    blocks: 3,
    rounds: 2,
    secret: 77,
};

#[test]
fn the_tiled_circuit_has_the_rows_and_inputs_of_the_whole() {
    let mut whole = TestConstraintSystem::new();
    TOY.synthesize(&mut whole).unwrap();
    let (pce, witness) = (TOY.pce(), TOY.witness());
    assert_eq!(pce.rows(), whole.num_constraints() + whole.num_inputs());
    assert!(whole.verify(&witness.inputs().skip(1).collect::<Vec<_>>()));
    assert_eq!(pce.first_unsatisfied(&witness).unwrap(), None);
}

#[test]
fn a_wrong_block_fails_in_its_own_rows() {
    let pce = TOY.pce();
    let mut segments = TOY.witness().into_segments();
    segments[2] = Toy { secret: 78, ..TOY }
        .witness()
        .into_segments()
        .remove(2);
    let witness = Witness::new(segments.remove(0), segments);
    let row = pce.first_unsatisfied(&witness).unwrap();
    assert_eq!(row, Some(pce.offset(2, Tile::rows)));
}

#[test]
fn full_width_values_that_are_zero_stay_full_width() {
    let zeros = Toy { secret: 0, ..TOY }.witness();
    assert_eq!(TOY.pce().first_unsatisfied(&zeros).unwrap(), None);
}

#[test]
fn a_witness_of_another_shape_is_refused() {
    let error = |toy: Toy| {
        toy.witness()
            .check_shape(&TOY.pce())
            .unwrap_err()
            .to_string()
    };
    assert!(error(Toy { blocks: 2, ..TOY }).contains("segments is 3, and should be 4"));
    assert!(error(Toy { rounds: 1, ..TOY }).contains("auxiliary variables in segment 1"));
}

#[test]
fn packing_a_wide_value_as_a_bit_is_an_error() {
    let labels = Labels {
        is_bit: |_| true,
        ..Toy::LABELS
    };
    let error = Witness::synthesize(TOY, labels).unwrap_err();
    assert!(matches!(error, PackError::NotABit { index: 0, .. }));
}

#[test]
fn bits_pack_the_same_in_runs_of_any_length() {
    let (mut runs, mut singles) = (Segment::default(), Segment::default());
    for count in (0..=64).chain([64, 32, 0, 64, 1, 63]) {
        let bits = 0x9e37_79b9_7f4a_7c15_u64
            .checked_shr(64 - count)
            .unwrap_or(0);
        runs.push_bits(bits, count);
        (0..count).for_each(|i| singles.push_bits(bits >> i & 1, 1));
        assert_eq!(runs, singles);
    }
}

/// Two blocks that square a number: the second `again` more times, and perhaps the first's result.
struct Uneven {
    again: usize,
    chained: bool,
}

impl Circuit<Scalar> for Uneven {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let shared = AllocatedNum::alloc(cs.namespace(|| "x"), || Ok(Scalar::from(3)))?;
        let first = shared.square(cs.namespace(|| "block 0"))?;
        let mut cs = cs.namespace(|| "block 1");
        for _ in 0..=self.again {
            if self.chained { &first } else { &shared }.square(cs.namespace(|| "square"))?;
        }
        Ok(())
    }
}

#[test]
fn only_a_circuit_that_repeats_is_recorded() {
    let record = |again, chained| Pce::record(Uneven { again, chained }, Toy::LABELS, 5);
    assert_eq!(record(0, false).unwrap().aux(), 6);
    assert!(matches!(
        record(1, false),
        Err(RecordError::BlockDiffers(1))
    ));
    assert!(matches!(
        record(0, true),
        Err(RecordError::ForeignVariable(1))
    ));
    let single = Pce::record(Toy { blocks: 1, ..TOY }, Toy::LABELS, 5);
    assert!(matches!(single, Err(RecordError::TooFewBlocks(1))));
}

const SHIFTED: ShiftedToy = ShiftedToy {
    blocks: 5,
    secret: 0x9e37_79b9_7f4a_7c15,
};

#[test]
fn each_copy_reads_its_own_bits_of_the_header() {
    let mut whole = TestConstraintSystem::new();
    SHIFTED.synthesize(&mut whole).unwrap();
    let (pce, witness) = (SHIFTED.pce(), SHIFTED.witness());
    assert_eq!(pce.rows(), whole.num_constraints() + whole.num_inputs());
    assert_eq!(pce.first_unsatisfied(&witness).unwrap(), None);

    let mut wrong = pce.clone();
    wrong.shifts[3] += 1;
    let row = wrong.first_unsatisfied(&witness).unwrap();
    assert_eq!(row, Some(pce.offset(4, Tile::rows)));

    // B has the constant one, the key, the shared bit, and two bits for each block.
    assert_eq!(Density::of(&pce, Side::B).points(), 3 + 2 * SHIFTED.blocks);
}

#[test]
fn wrong_shifts_are_refused() {
    let record = |shifts: [u32; 2]| Pce::record_shifted(SHIFTED, ShiftedToy::LABELS, shifts);
    assert!(matches!(record([8, 59]), Err(RecordError::BlockDiffers(1))));
    assert!(matches!(record([7, 119]), Err(RecordError::WrongShift(2))));
    assert!(record([7, 118]).is_ok());
    let unshifted = Pce::record(SHIFTED, ShiftedToy::LABELS, 5);
    assert!(matches!(unshifted, Err(RecordError::BlockDiffers(1))));
}

#[test]
fn the_file_keeps_the_shifts() {
    let folder = tempfile::tempdir().unwrap();
    let (path, pce) = (folder.path().join("toy.pce"), SHIFTED.pce());
    pce.store(&path, "toy").unwrap();
    assert_eq!(Pce::load(&path, "toy").unwrap(), pce);
}

#[test]
fn a_good_cache_is_used_and_any_other_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cache/toy.pce");
    let pce = TOY.pce();
    let was_built = |name: &str| {
        let mut built = false;
        let cached = Pce::cached(&path, name, || {
            built = true;
            Ok::<_, ()>(pce.clone())
        });
        assert_eq!(cached.as_ref(), Ok(&pce));
        built
    };
    assert!(was_built("older toy"));
    assert!(was_built("toy"));
    assert!(!was_built("toy"));

    let good = fs::read(&path).unwrap();
    let places = (0..48).chain((48..good.len()).step_by(2003));
    let flipped = places.chain([good.len() - 1]).map(|place| {
        let mut bytes = good.clone();
        bytes[place] ^= 0x40;
        bytes
    });
    let resized = [
        vec![],
        good[..good.len() / 2].to_vec(),
        [&good[..], &[0]].concat(),
    ];
    for bytes in flipped.chain(resized) {
        fs::write(&path, bytes).unwrap();
        assert!(was_built("toy"));
        assert_eq!(fs::read(&path).unwrap(), good);
    }
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}
