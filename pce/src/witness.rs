//! Packed witnesses: one bit for each boolean variable, and a separate list of the full-width
//! ("wide") values, which are the variables that can be any field element.

use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use crate::record::{Labels, Namespaces};
use crate::segment::Segment;
use crate::system::Pce;

/// An assignment to all of a circuit's variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    segments: Vec<Segment>,
    /// How many more times the last segment occurs.
    padding: usize,
}

/// A witness that belongs to another circuit.
#[derive(Debug, thiserror::Error)]
#[error("the witness does not fit the circuit: {what} is {actual}, and should be {expected}")]
pub struct ShapeError {
    what: String,
    expected: usize,
    actual: usize,
}

/// Why a circuit's assignment could not be packed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PackError {
    /// The circuit's own code failed.
    #[error("synthesis failed: {0}")]
    Synthesis(#[from] SynthesisError),
    /// A variable that is labelled as a bit is neither 0 nor 1.
    #[error("auxiliary variable {index} (`{label}`) should be a bit, but is {value}")]
    NotABit {
        /// The variable's number in the circuit.
        index: usize,
        /// The name that its gadget gave it.
        label: String,
        /// Its value.
        value: Scalar,
    },
}

impl Witness {
    /// Joins the header's segment and those of the blocks.
    pub fn new(header: Segment, blocks: impl IntoIterator<Item = Segment>) -> Witness {
        Witness {
            segments: std::iter::once(header).chain(blocks).collect(),
            padding: 0,
        }
    }

    /// Like [`Witness::new`], but the last block repeats until there are `copies` blocks. The
    /// repeats take no memory.
    ///
    /// # Panics
    /// If there is no block, or there are more than `copies`.
    pub fn padded(header: Segment, blocks: Vec<Segment>, copies: usize) -> Witness {
        assert!((1..=copies).contains(&blocks.len()));
        Witness {
            padding: copies - blocks.len(),
            ..Witness::new(header, blocks)
        }
    }

    /// Runs a circuit's own gadgets, and packs what they allocate.
    pub fn synthesize(circuit: impl Circuit<Scalar>, labels: Labels) -> Result<Witness, PackError> {
        let mut packer = Packer {
            labels,
            namespaces: Namespaces::default(),
            segments: vec![Segment::header()],
            inputs: 1,
            aux: 0,
            fault: None,
        };
        circuit.synthesize(&mut packer)?;
        match packer.fault {
            Some(fault) => Err(fault),
            None => Ok(Witness {
                segments: packer.segments,
                padding: 0,
            }),
        }
    }

    /// The header's segment, and then each block's, without the padding.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// How many copies of the last of [`Witness::segments`] follow it.
    pub fn padding(&self) -> usize {
        self.padding
    }

    /// The values of the circuit's segment `index`, which may be padding.
    pub fn segment(&self, index: usize) -> &Segment {
        assert!(index < self.segments.len() + self.padding);
        &self.segments[index.min(self.segments.len() - 1)]
    }

    /// The values of each of the circuit's segments, with the padding.
    pub fn padded_segments(&self) -> impl ExactSizeIterator<Item = &Segment> {
        (0..self.segments.len() + self.padding).map(|index| self.segment(index))
    }

    /// Takes the segments out of the witness, without the padding.
    pub fn into_segments(self) -> Vec<Segment> {
        self.segments
    }

    /// The public inputs, starting with the constant one.
    pub fn inputs(&self) -> impl Iterator<Item = Scalar> + '_ {
        (self.padded_segments()).flat_map(|segment| segment.inputs.iter().copied())
    }

    /// Computes any deferred hashes now, on the current rayon pool. Otherwise [`Segment::wide`]
    /// computes them one segment at a time.
    pub fn complete(&self) {
        if self.segments.iter().any(Segment::defers) {
            self.segments
                .par_iter()
                .for_each(|segment| _ = segment.wide());
        }
    }

    /// Checks that there is a value for each of the circuit's variables, and no more.
    pub fn check_shape(&self, pce: &Pce) -> Result<(), ShapeError> {
        let expect = |what: &dyn Fn() -> String, expected, actual| match expected == actual {
            true => Ok(()),
            false => Err(ShapeError {
                what: what(),
                expected,
                actual,
            }),
        };
        let what = || "the number of segments".to_owned();
        expect(&what, pce.segments(), self.padded_segments().len())?;
        for (index, segment) in self.segments.iter().enumerate() {
            let tile = pce.tile(index);
            for (name, expected, actual) in [
                ("inputs", tile.inputs(), segment.inputs.len()),
                ("auxiliary variables", tile.aux(), segment.aux),
                ("full-width values", tile.wide().len(), segment.wide_count()),
            ] {
                let what = || format!("the number of {name} in segment {index}");
                expect(&what, expected, actual)?;
            }
        }
        Ok(())
    }
}

/// A constraint system that keeps the values and ignores the constraints.
struct Packer {
    labels: Labels,
    namespaces: Namespaces,
    segments: Vec<Segment>,
    inputs: usize,
    aux: usize,
    fault: Option<PackError>,
}

impl Packer {
    fn segment(&mut self) -> &mut Segment {
        self.segments
            .last_mut()
            .expect("the header is always there")
    }
}

impl ConstraintSystem<Scalar> for Packer {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, label: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
        A: FnOnce() -> AR,
        AR: Into<String>,
    {
        let (label, value, index) = (label().into(), value()?, self.aux);
        if !(self.labels.is_bit)(&label) {
            self.segment().push_wide(value);
        } else if value == Scalar::ZERO || value == Scalar::ONE {
            self.segment().push_bits(u64::from(value == Scalar::ONE), 1);
        } else {
            self.fault.get_or_insert(PackError::NotABit {
                index,
                label,
                value,
            });
        }
        self.aux += 1;
        Ok(Variable(Index::Aux(index)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        self.segment().push_input(value()?);
        self.inputs += 1;
        Ok(Variable(Index::Input(self.inputs - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, _: LA, _: LB, _: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
    }

    fn push_namespace<NR: Into<String>, N: FnOnce() -> NR>(&mut self, name: N) {
        if self.namespaces.enter(name, self.labels) {
            self.segments.push(Segment::default());
        }
    }

    fn pop_namespace(&mut self) {
        self.namespaces.leave();
    }

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
