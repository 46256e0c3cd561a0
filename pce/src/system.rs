//! The recorded constraint system: a header, a block, and a table of coefficients.

use bellperson::Index;
use blstrs::Scalar;
use bytemuck::{Pod, Zeroable};

/// One of the three matrices in `A·z ∘ B·z = C·z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The left factor.
    A,
    /// The right factor.
    B,
    /// The product.
    C,
}

impl Side {
    /// The three, in order.
    pub const ALL: [Side; 3] = [Side::A, Side::B, Side::C];
}

/// Where a term finds its value in a packed witness.
///
/// The GPU reads the same encoding: bit 31 marks the header, bit 30 marks a full-width value, bit 29
/// marks a [shifted](Pce::shifts) bit, and the rest is an index into that segment's bits or
/// full-width values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Var(u32);

impl Var {
    const HEADER: u32 = 1 << 31;
    const WIDE: u32 = 1 << 30;
    const SHIFTED: u32 = 1 << 29;
    /// The constant one, which is the header's first input.
    pub const ONE: Var = Var(Self::HEADER | Self::WIDE);

    pub(crate) fn new(in_header: bool, wide: bool, index: usize) -> Option<Var> {
        let index = u32::try_from(index).ok().filter(|&i| i < Self::SHIFTED)?;
        let header = if in_header { Self::HEADER } else { 0 };
        let wide = if wide { Self::WIDE } else { 0 };
        Some(Var(header | wide | index))
    }

    /// Whether the variable is the header's, rather than that of the row's own block.
    pub fn in_header(self) -> bool {
        self.0 & Self::HEADER != 0
    }

    /// Whether the variable is full-width, rather than a bit.
    pub fn is_wide(self) -> bool {
        self.0 & Self::WIDE != 0
    }

    /// The position among its segment's bits, or among its full-width values.
    pub fn index(self) -> usize {
        (self.0 & (Self::SHIFTED - 1)) as usize
    }

    /// Whether this stands for another of the header's bits in each copy of the block.
    pub(crate) fn is_shifted(self) -> bool {
        self.0 & Self::SHIFTED != 0
    }

    pub(crate) fn marked_as_shifted(self) -> Var {
        Var(self.0 | Self::SHIFTED)
    }
}

/// A variable as the proof system numbers it, counted from the start of its tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// A public input.
    Input(usize),
    /// An auxiliary variable.
    Aux(usize),
}

impl Slot {
    const INPUT: u32 = 1 << 31;

    pub(crate) fn pack(self) -> u32 {
        match self {
            Slot::Input(index) => Self::INPUT | index as u32,
            Slot::Aux(index) => index as u32,
        }
    }

    fn unpack(word: u32) -> Slot {
        let index = (word & !Self::INPUT) as usize;
        if word & Self::INPUT == 0 {
            Slot::Aux(index)
        } else {
            Slot::Input(index)
        }
    }
}

/// A matrix in compressed sparse rows. It holds no term with a zero coefficient.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub(crate) starts: Vec<u32>,
    pub(crate) vars: Vec<Var>,
    pub(crate) coefficients: Vec<u16>,
}

impl Default for Matrix {
    fn default() -> Self {
        Matrix {
            starts: vec![0],
            vars: Vec::new(),
            coefficients: Vec::new(),
        }
    }
}

impl Matrix {
    /// The index of each row's first term, followed by the number of terms.
    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// Each term's variable, in the encoding of [`Var`].
    pub fn vars(&self) -> &[u32] {
        bytemuck::cast_slice(&self.vars)
    }

    /// Each term's position in [`Pce::coefficients`].
    pub fn coefficients(&self) -> &[u16] {
        &self.coefficients
    }

    /// A row's terms, each a variable and a position in [`Pce::coefficients`]. In a circuit with
    /// [shifts](Pce::shifts), [`Pce::resolve`] says which variable a copy means.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (Var, usize)> + '_ {
        let terms = self.starts[row] as usize..self.starts[row + 1] as usize;
        let coefficients = self.coefficients[terms.clone()].iter();
        let vars = self.vars[terms].iter().copied();
        vars.zip(coefficients.map(|&coefficient| usize::from(coefficient)))
    }
}

/// The header or the block: its variables and its rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tile {
    pub(crate) inputs: usize,
    pub(crate) aux: usize,
    /// The packed [`Slot`] of each full-width variable, in order of allocation.
    pub(crate) wide: Vec<u32>,
    pub(crate) matrices: [Matrix; 3],
}

impl Tile {
    /// The number of public inputs. The header's include the constant one.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The number of auxiliary variables.
    pub fn aux(&self) -> usize {
        self.aux
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.matrices[0].starts.len() - 1
    }

    /// The full-width variables, inputs included, in the order in which a witness holds them.
    pub fn wide(&self) -> impl ExactSizeIterator<Item = Slot> + '_ {
        self.wide.iter().map(|&word| Slot::unpack(word))
    }

    /// One of the three matrices.
    pub fn matrix(&self, side: Side) -> &Matrix {
        &self.matrices[side as usize]
    }

    /// The proof system's number for one of this tile's own variables.
    pub fn slot(&self, var: Var) -> Slot {
        if var.is_wide() {
            Slot::unpack(self.wide[var.index()])
        } else {
            Slot::Aux(var.index())
        }
    }
}

/// A recorded circuit: a header, and a block that is repeated.
///
/// A *segment* is one occurrence of a tile. Segment 0 is the header, and the rest are the copies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pce {
    pub(crate) header: Tile,
    pub(crate) block: Tile,
    pub(crate) copies: usize,
    pub(crate) shifts: Vec<u32>,
    pub(crate) coefficients: Vec<Scalar>,
}

impl Pce {
    /// The variables and rows that come before the first block.
    pub fn header(&self) -> &Tile {
        &self.header
    }

    /// The variables and rows of one block.
    pub fn block(&self) -> &Tile {
        &self.block
    }

    /// How often the block occurs.
    pub fn copies(&self) -> usize {
        self.copies
    }

    /// For each copy, how far its own bits in the header lie after the first copy's. It is empty if
    /// all copies use the same variables of the header.
    pub fn shifts(&self) -> &[u32] {
        &self.shifts
    }

    /// The variable that a term means in a row of `segment`.
    #[inline]
    pub fn resolve(&self, segment: usize, var: Var) -> Var {
        match var.is_shifted() {
            true => Var((var.0 & !Var::SHIFTED) + self.shifts[segment - 1]),
            false => var,
        }
    }

    /// The distinct coefficients. The first is one.
    pub fn coefficients(&self) -> &[Scalar] {
        &self.coefficients
    }

    /// The number of segments.
    pub fn segments(&self) -> usize {
        1 + self.copies
    }

    /// The tile of which a segment is an occurrence.
    pub fn tile(&self, segment: usize) -> &Tile {
        if segment == 0 {
            &self.header
        } else {
            &self.block
        }
    }

    /// The sum of `size` over all segments before this one.
    pub fn offset(&self, segment: usize, size: impl Fn(&Tile) -> usize) -> usize {
        match segment {
            0 => 0,
            _ => size(&self.header) + (segment - 1) * size(&self.block),
        }
    }

    /// The sum of `size` over all segments.
    pub fn total(&self, size: impl Fn(&Tile) -> usize) -> usize {
        self.offset(self.segments(), size)
    }

    /// The number of public inputs, with the constant one.
    pub fn inputs(&self) -> usize {
        self.total(Tile::inputs)
    }

    /// The number of auxiliary variables.
    pub fn aux(&self) -> usize {
        self.total(Tile::aux)
    }

    /// The number of rows, with the one for each input.
    pub fn rows(&self) -> usize {
        self.total(Tile::rows) + self.inputs()
    }

    /// The logarithm of the smallest evaluation domain that holds the rows.
    pub fn log_domain(&self) -> u32 {
        self.rows().next_power_of_two().ilog2()
    }

    /// bellperson's index, in the whole circuit, of a variable that a row of `segment` refers to.
    pub fn index(&self, segment: usize, var: Var) -> Index {
        let owner = if var.in_header() { 0 } else { segment };
        match self.tile(owner).slot(self.resolve(segment, var)) {
            Slot::Input(index) => Index::Input(self.offset(owner, Tile::inputs) + index),
            Slot::Aux(index) => Index::Aux(self.offset(owner, Tile::aux) + index),
        }
    }
}
