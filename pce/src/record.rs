//! Recording a [`Pce`] from a circuit's own synthesis.

use std::collections::{BTreeSet, HashMap};

use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blst::blst_fr;
use blstrs::Scalar;
use ff::Field;

use crate::system::{Pce, Side, Slot, Tile, Var};

/// How to read a circuit's structure from the names that its gadgets use.
#[derive(Clone, Copy)]
pub struct Labels {
    /// Whether an outermost namespace of this name starts a block, which lasts until the next starts.
    pub starts_block: fn(&str) -> bool,
    /// Whether a variable of this name is a bit for every input. A sample value cannot tell: a
    /// full-width variable may happen to be 0 or 1.
    pub is_bit: fn(&str) -> bool,
}

impl Labels {
    /// Whether one of bellperson's boolean gadgets gives its result this name.
    pub fn is_gadget_bit(label: &str) -> bool {
        matches!(
            label,
            "boolean"
                | "xor result"
                | "and result"
                | "and not result"
                | "nor result"
                | "ch"
                | "maj"
        )
    }
}

/// Tracks the nesting of namespaces, to see where blocks start.
#[derive(Default)]
pub(crate) struct Namespaces {
    depth: usize,
}

impl Namespaces {
    /// Enters a namespace, and says whether it starts a block. Only an outermost namespace can, so
    /// the names of the others are never formatted.
    pub(crate) fn enter<N: Into<String>>(
        &mut self,
        name: impl FnOnce() -> N,
        labels: Labels,
    ) -> bool {
        self.depth += 1;
        self.depth == 1 && (labels.starts_block)(&name().into())
    }

    pub(crate) fn leave(&mut self) {
        self.depth -= 1;
    }
}

/// Why a circuit cannot be recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The circuit's own code failed.
    #[error("synthesis failed: {0}")]
    Synthesis(#[from] SynthesisError),
    /// Repetition cannot be confirmed from fewer than two blocks.
    #[error("the circuit has {0} blocks, and two are needed to confirm that they repeat")]
    TooFewBlocks(usize),
    /// A block is not a copy of the first.
    #[error("block {0} differs from block 0, so the circuit does not repeat")]
    BlockDiffers(usize),
    /// A block uses a variable of an earlier block.
    #[error("block {0} refers to a variable of another block")]
    ForeignVariable(usize),
    /// A block's shift leads to something other than the header's bits.
    #[error("the shift of block {0} leads outside the header's bits")]
    WrongShift(usize),
    /// The circuit has more of something than the format's integers can count.
    #[error("the circuit has too many {0}")]
    TooMany(&'static str),
}

impl Pce {
    /// Records the header and the first block of `circuit`, confirms that every further block is
    /// the same, and returns the circuit that has `copies` of that block.
    ///
    /// Two blocks are enough, whatever `copies` is. No values are needed.
    pub fn record(
        circuit: impl Circuit<Scalar>,
        labels: Labels,
        copies: usize,
    ) -> Result<Pce, RecordError> {
        let (pce, later_blocks) = Recorder::new(labels, usize::MAX).run(circuit, copies)?;
        match later_blocks.iter().position(|other| *other != pce.block) {
            Some(index) => Err(RecordError::BlockDiffers(index + 1)),
            None => Ok(pce),
        }
    }

    /// Records a circuit whose header holds some bits for each copy of the block. `later_shifts`
    /// says, for each copy after the first, how far its bits lie after the first copy's.
    ///
    /// Such a header depends on the number of copies, so `circuit` must be whole. Its synthesis is
    /// stopped after two blocks, which show the terms that shift and confirm the first shift.
    pub fn record_shifted(
        circuit: impl Circuit<Scalar>,
        labels: Labels,
        later_shifts: impl IntoIterator<Item = u32>,
    ) -> Result<Pce, RecordError> {
        let shifts: Vec<u32> = std::iter::once(0).chain(later_shifts).collect();
        let &shift = shifts.get(1).ok_or(RecordError::TooFewBlocks(1))?;
        let (mut pce, mut later_blocks) = Recorder::new(labels, 2).run(circuit, shifts.len())?;

        let header_bit = |index| Var::new(true, false, index);
        let mut shifted = BTreeSet::new();
        let matrices = (pce.block.matrices.iter_mut()).zip(&mut later_blocks[0].matrices);
        for (first, second) in matrices.flat_map(|(a, b)| a.vars.iter_mut().zip(&mut b.vars)) {
            let index = first.index();
            if header_bit(index) == Some(*first)
                && header_bit(index + shift as usize) == Some(*second)
            {
                shifted.insert(index);
                *first = first.marked_as_shifted();
                *second = *first;
            }
        }
        if later_blocks[0] != pce.block {
            return Err(RecordError::BlockDiffers(1));
        }

        let header = &pce.header;
        let is_bit = |index| index < header.aux && header.wide().all(|it| it != Slot::Aux(index));
        let is_wrong = |&shift: &u32| !shifted.iter().all(|index| is_bit(index + shift as usize));
        match shifts.iter().position(is_wrong) {
            Some(copy) => Err(RecordError::WrongShift(copy)),
            None => Ok(Pce { shifts, ..pce }),
        }
    }
}

/// A constraint system that keeps the constraints and ignores the values.
struct Recorder {
    labels: Labels,
    namespaces: Namespaces,
    /// The synthesis is stopped after this many blocks.
    max_blocks: usize,
    tiles: Vec<Tile>,
    /// Every variable so far, by its number in the circuit.
    inputs: Vec<Var>,
    aux: Vec<Var>,
    coefficients: Vec<Scalar>,
    positions: HashMap<[u64; 4], u16>,
    /// `enforce` cannot return an error, so the first one is kept until synthesis ends.
    fault: Option<RecordError>,
}

impl Recorder {
    fn new(labels: Labels, max_blocks: usize) -> Recorder {
        Recorder {
            labels,
            namespaces: Namespaces::default(),
            max_blocks,
            tiles: vec![Tile::default()],
            inputs: Vec::new(),
            aux: Vec::new(),
            coefficients: vec![Scalar::ONE],
            positions: HashMap::new(),
            fault: None,
        }
    }

    /// Returns the circuit that has `copies` of the first block, and the later blocks, of which there
    /// is at least one.
    fn run(
        mut self,
        circuit: impl Circuit<Scalar>,
        copies: usize,
    ) -> Result<(Pce, Vec<Tile>), RecordError> {
        self.alloc_input(|| "one", || Ok(Scalar::ONE))?;
        let outcome = circuit.synthesize(&mut self);
        if !self.has_enough() {
            outcome?;
        }
        if let Some(fault) = self.fault {
            return Err(fault);
        }

        let mut tiles = self.tiles.into_iter();
        let header = tiles.next().expect("the header is always there");
        let mut blocks = tiles.take(self.max_blocks);
        if blocks.len() < 2 {
            return Err(RecordError::TooFewBlocks(blocks.len()));
        }
        let pce = Pce {
            header,
            block: blocks.next().expect("counted above"),
            copies,
            shifts: Vec::new(),
            coefficients: self.coefficients,
        };
        Ok((pce, blocks.collect()))
    }

    /// Whether a block has started that is not wanted.
    fn has_enough(&self) -> bool {
        self.tiles.len() - 1 > self.max_blocks
    }

    fn tile(&mut self) -> &mut Tile {
        self.tiles.last_mut().expect("the header is always there")
    }

    fn new_var(&mut self, slot: Slot, wide: bool) -> Var {
        let in_header = self.tiles.len() == 1;
        let tile = self.tile();
        let index = if wide { tile.wide.len() } else { tile.aux };
        if wide {
            tile.wide.push(slot.pack());
        }
        Var::new(in_header, wide, index).unwrap_or_else(|| {
            self.fault.get_or_insert(RecordError::TooMany("variables"));
            Var::ONE
        })
    }

    fn resolve(&mut self, variable: Variable) -> Result<Var, RecordError> {
        let (inputs, aux) = (self.tile().inputs, self.tile().aux);
        let (vars, index, own) = match variable.0 {
            Index::Input(index) => (&self.inputs, index, inputs),
            Index::Aux(index) => (&self.aux, index, aux),
        };
        if vars[index].in_header() || index >= vars.len() - own {
            Ok(vars[index])
        } else {
            Err(RecordError::ForeignVariable(self.tiles.len() - 2))
        }
    }

    fn intern(&mut self, coefficient: Scalar) -> Result<u16, RecordError> {
        if coefficient == Scalar::ONE {
            return Ok(0);
        }
        let key = blst_fr::from(coefficient).l;
        if let Some(&position) = self.positions.get(&key) {
            return Ok(position);
        }
        let position = u16::try_from(self.coefficients.len())
            .map_err(|_| RecordError::TooMany("distinct coefficients"))?;
        self.coefficients.push(coefficient);
        self.positions.insert(key, position);
        Ok(position)
    }

    fn push_row(&mut self, side: Side, row: &LinearCombination<Scalar>) -> Result<(), RecordError> {
        for (variable, &coefficient) in row.iter().filter(|(_, c)| !c.is_zero_vartime()) {
            let (var, position) = (self.resolve(variable)?, self.intern(coefficient)?);
            let matrix = &mut self.tile().matrices[side as usize];
            matrix.vars.push(var);
            matrix.coefficients.push(position);
        }
        let matrix = &mut self.tile().matrices[side as usize];
        let end = u32::try_from(matrix.vars.len()).map_err(|_| RecordError::TooMany("terms"))?;
        matrix.starts.push(end);
        Ok(())
    }
}

impl ConstraintSystem<Scalar> for Recorder {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, label: A, _: F) -> Result<Variable, SynthesisError>
    where
        A: FnOnce() -> AR,
        AR: Into<String>,
    {
        if self.has_enough() {
            // An error is the only way to stop a synthesis. `run` ignores this one.
            return Err(SynthesisError::AssignmentMissing);
        }
        let wide = !(self.labels.is_bit)(&label().into());
        let slot = Slot::Aux(self.tile().aux);
        let var = self.new_var(slot, wide);
        self.tile().aux += 1;
        self.aux.push(var);
        Ok(Variable(Index::Aux(self.aux.len() - 1)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, _: F) -> Result<Variable, SynthesisError> {
        let slot = Slot::Input(self.tile().inputs);
        let var = self.new_var(slot, true);
        self.tile().inputs += 1;
        self.inputs.push(var);
        Ok(Variable(Index::Input(self.inputs.len() - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LB: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LC: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
        let zero = LinearCombination::zero;
        for (side, row) in Side::ALL.into_iter().zip([a(zero()), b(zero()), c(zero())]) {
            if let Err(fault) = self.push_row(side, &row) {
                self.fault.get_or_insert(fault);
            }
        }
    }

    fn push_namespace<NR: Into<String>, N: FnOnce() -> NR>(&mut self, name: N) {
        if self.namespaces.enter(name, self.labels) {
            self.tiles.push(Tile::default());
        }
    }

    fn pop_namespace(&mut self) {
        self.namespaces.leave();
    }

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
