//! The PCE, which is a header and copies of one block, has the constraints of the whole stock circuit.
//!
//! A key and a prover that shared a wrong PCE would agree with each other and fail on the chain, so
//! the rows are compared with those that the stock circuit itself produces.

use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use ff::Field;
use tenfold_circuit::stock::StockCircuit;
use tenfold_circuit::{CircuitSpec, SectorSize, sample};
use tenfold_pce::{Density, Pce, Side, Tile};

/// Hashes rows as they stream by.
#[derive(Default)]
struct RowDigest {
    inputs: usize,
    aux: usize,
    hasher: blake3::Hasher,
    pending: Vec<u8>,
}

impl RowDigest {
    fn row(&mut self, terms: impl Iterator<Item = (Index, Scalar)>) {
        for (index, coefficient) in terms {
            let (tag, number) = match index {
                Index::Input(number) => (b'i', number),
                Index::Aux(number) => (b'x', number),
            };
            self.pending.push(tag);
            self.pending.extend((number as u32).to_le_bytes());
            self.pending.extend(coefficient.to_bytes_le());
        }
        self.pending.push(b';');
        if self.pending.len() > 1 << 16 {
            self.hasher.update(&self.pending);
            self.pending.clear();
        }
    }

    fn finish(mut self) -> (usize, usize, blake3::Hash) {
        self.hasher.update(&self.pending);
        (self.inputs, self.aux, self.hasher.finalize())
    }
}

impl ConstraintSystem<Scalar> for RowDigest {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, _: F) -> Result<Variable, SynthesisError> {
        self.aux += 1;
        Ok(Variable(Index::Aux(self.aux - 1)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, _: F) -> Result<Variable, SynthesisError> {
        self.inputs += 1;
        Ok(Variable(Index::Input(self.inputs - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LB: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LC: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
        let zero = LinearCombination::zero;
        for row in [a(zero()), b(zero()), c(zero())] {
            let terms = row.iter().filter(|(_, value)| !value.is_zero_vartime());
            self.row(terms.map(|(variable, &value)| (variable.0, value)));
        }
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}

/// Compares the digest of the stock circuit's rows with that of the whole PCE.
pub fn assert_same_rows(stock: impl Circuit<Scalar>, pce: &Pce) {
    assert_same_first_rows(stock, pce, pce.segments());
}

/// The same, for a stock circuit that has been cut down to the PCE's first `segments`.
pub fn assert_same_first_rows(stock: impl Circuit<Scalar>, pce: &Pce, segments: usize) {
    let mut expected = RowDigest {
        inputs: 1,
        ..RowDigest::default()
    };
    stock.synthesize(&mut expected).unwrap();

    let mut tiled = RowDigest {
        inputs: pce.offset(segments, Tile::inputs),
        aux: pce.offset(segments, Tile::aux),
        ..RowDigest::default()
    };
    for segment in 0..segments {
        let tile = pce.tile(segment);
        for (row, side) in (0..tile.rows()).flat_map(|row| Side::ALL.map(|side| (row, side))) {
            let terms = tile.matrix(side).row(row);
            tiled.row(terms.map(|(var, at)| (pce.index(segment, var), pce.coefficients()[at])));
        }
    }
    assert_eq!(tiled.finish(), expected.finish());
}

/// Compares the digests, and checks that a sample satisfies the circuit.
fn checked_pce(size: SectorSize) -> Pce {
    let (c1, circuit) = (sample(size, 1), CircuitSpec::porep(size));
    let pce = circuit.record_pce().unwrap();
    assert_eq!(pce.inputs(), circuit.inputs());
    assert_eq!(pce.segments(), 1 + circuit.blocks());
    assert_same_rows(StockCircuit::of(c1.partition(0)), &pce);
    assert_eq!(
        pce.first_unsatisfied(&c1.partition(0).witness()).unwrap(),
        None
    );
    pce
}

#[test]
fn the_2_kib_circuit() {
    assert_eq!(checked_pce(SectorSize::KiB2).log_domain(), 22);
}

#[test]
#[ignore = "slow: synthesises two more circuits"]
fn the_8_and_512_mib_circuits() {
    checked_pce(SectorSize::MiB8);
    checked_pce(SectorSize::MiB512);
}

#[test]
#[ignore = "slow: streams 130 million rows"]
fn the_32_gib_circuit() {
    let pce = checked_pce(SectorSize::GiB32);
    assert_eq!((pce.rows(), pce.inputs()), (130_278_869, 328));
    // The lengths of the queries in the ceremony's key.
    assert_eq!(Density::aux_only(&pce).points(), 130_169_893);
    assert_eq!(Density::of(&pce, Side::A).points(), 129_753_620);
    assert_eq!(Density::of(&pce, Side::B).points(), 33_112_282);
}

#[test]
#[ignore = "slow: streams 130 million rows"]
fn the_64_gib_circuit() {
    assert_eq!(checked_pce(SectorSize::GiB64).log_domain(), 27);
}
