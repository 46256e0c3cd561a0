//! Adding a transposed matrix times a vector of points to the points of the variables.
//!
//! A piece is one segment of the circuit. Its array on the device holds, in this order:
//!
//! 1. a point for each of the segment's own variables, inputs first;
//! 2. one for each of the header's variables that the segment uses;
//! 3. the vector's point for each row;
//! 4. the products of those with coefficients other than ±1;
//! 5. partial sums, for the variables that occur in many rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use blstrs::{G1Projective, Scalar};
use group::Group;
use rayon::prelude::*;
use tenfold_kernels::derive::{Encoded, MAX_TERMS, Recoding, SUBTRACTED, Terms};
use tenfold_kernels::ntt::Order;
use tenfold_kernels::rows::NONE;
use tenfold_pce::{Pce, Side, Slot, Tile, Var};

use super::array::Array;
use super::ntt::copy_out;
use super::points::{Multiples, Points, decode, encode};
use super::team::{Scratch, Team};
use crate::error::Result;

/// What to compute for each occurrence of one tile.
struct Plan {
    /// The header's variables that a block uses.
    shared: Vec<Var>,
    /// Where the rows lie in the array. A's end with one for each input.
    rows: Range<usize>,
    /// For each product, its row. Equal coefficients lie together, so that a warp shares its scalar.
    factors: Vec<Terms>,
    coefficients: Multiples,
    /// The levels of partial sums and then the variables, each with its place in the array.
    sums: Vec<(usize, Vec<Terms>)>,
    /// The array's length.
    len: usize,
}

impl Plan {
    fn new(pce: &Pce, segment: usize, side: Side) -> Plan {
        let (tile, signed) = (pce.tile(segment), up_to_sign(pce.coefficients()));
        let (matrix, own) = (tile.matrix(side), tile.inputs() + tile.aux());

        // Each term as its coefficient, row, variable and sign.
        let mut terms = Vec::with_capacity(matrix.vars().len() + tile.inputs());
        let (mut shared, mut shared_places) = (Vec::new(), HashMap::new());
        let in_rows = (0..tile.rows()).flat_map(|row| matrix.row(row).map(move |it| (row, it)));
        for ((row, (var, coefficient)), word) in in_rows.zip(matrix.vars()) {
            let variable = match segment > 0 && var.in_header() {
                true => *shared_places.entry(word).or_insert_with(|| {
                    shared.push(var);
                    own + shared.len() - 1
                }),
                false => place(tile, var),
            };
            let (coefficient, sign) = signed[coefficient];
            terms.push((coefficient, row as u32, variable as u32, sign));
        }
        let input_rows = if side == Side::A { tile.inputs() } else { 0 };
        terms.extend((0..input_rows as u32).map(|it| (0, tile.rows() as u32 + it, it, 0)));
        terms.par_sort_unstable();

        let variables = own + shared.len();
        let rows = variables..variables + tile.rows() + input_rows;
        let (mut factors, mut coefficients) = (Vec::new(), Multiples::default());
        // Each variable's terms, as places in the array. The first is its own point.
        let mut addends: Vec<_> = (0..own as u32).map(|it| (it, it)).collect();
        for alike in terms.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (coefficient, mut point) = (alike[0].0, rows.start as u32 + alike[0].1);
            if coefficient != 0 {
                let product = rows.end + factors.len();
                coefficients.extend([(product, pce.coefficients()[coefficient as usize])]);
                factors.push(list([point]));
                point = product as u32;
            }
            addends.extend(alike.iter().map(|term| (term.2, point | term.3)));
        }
        addends.par_sort_unstable();

        let (sums, len) = trees(&addends, rows.end + factors.len());
        Plan {
            shared,
            rows,
            factors,
            coefficients,
            sums,
            len,
        }
    }

    fn run(&self, points: &mut Points) -> Result<()> {
        points.sum(self.rows.end, &self.factors)?;
        points.multiply(&self.coefficients, 1, Recoding::Sliding)?;
        (self.sums.iter()).try_for_each(|(first, lists)| points.sum(*first, lists))
    }
}

/// The place of one of a tile's own variables.
fn place(tile: &Tile, var: Var) -> usize {
    match tile.slot(var) {
        Slot::Input(index) => index,
        Slot::Aux(index) => tile.inputs() + index,
    }
}

/// For each coefficient, the first that equals it or its negative, and the sign. So ±1 give 0.
fn up_to_sign(coefficients: &[Scalar]) -> Vec<(u32, u32)> {
    let mut negatives = HashMap::new();
    let signed = |(index, value): (u32, &Scalar)| match negatives.get(&value.to_bytes_le()) {
        Some(&earlier) => (earlier, SUBTRACTED),
        None => {
            negatives.insert((-value).to_bytes_le(), index);
            (index, 0)
        }
    };
    (0..).zip(coefficients).map(signed).collect()
}

/// The first few of `terms`.
fn list(terms: impl IntoIterator<Item = u32>) -> Terms {
    let mut terms = terms.into_iter();
    std::array::from_fn(|_| terms.next().unwrap_or(NONE))
}

/// Plans the sum of each variable's terms, which are sorted by variable. A long sum becomes a tree
/// of short ones, with its nodes from `free` on. Returns the levels, and the end of the nodes.
fn trees(addends: &[(u32, u32)], mut free: usize) -> (Vec<(usize, Vec<Terms>)>, usize) {
    let (mut roots, mut long, mut levels) = (Vec::new(), Vec::new(), Vec::new());
    for of_variable in addends.chunk_by(|a, b| a.0 == b.0) {
        let terms = of_variable.iter().map(|&(_, term)| term);
        if terms.len() > MAX_TERMS {
            long.push((roots.len(), terms.clone().collect::<Vec<_>>()));
        }
        roots.push(list(terms));
    }
    while !long.is_empty() {
        let mut level = Vec::new();
        long.retain_mut(|(variable, terms)| {
            let first = free + level.len();
            level.extend(terms.chunks(MAX_TERMS).map(|it| list(it.iter().copied())));
            *terms = (first as u32..(free + level.len()) as u32).collect();
            roots[*variable] = list(terms.iter().copied());
            terms.len() > MAX_TERMS
        });
        free += level.len();
        levels.push((free - level.len(), level));
    }
    levels.push((0, roots));
    (levels, free)
}

/// One of a circuit's matrices, transposed.
pub(super) struct Transposed<'a> {
    pce: &'a Pce,
    header: Plan,
    block: Plan,
}

/// The operands of `sums = earlier + Mᵀ·vector`.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub vector: &'a [Encoded],
    pub order: Order,
    /// These two have a point for each input, and then one for each auxiliary variable.
    pub earlier: &'a Array<'a>,
    pub sums: &'a Array<'a>,
}

impl<'a> Transposed<'a> {
    pub fn new(pce: &'a Pce, side: Side) -> Transposed<'a> {
        let (header, block) = rayon::join(|| Plan::new(pce, 0, side), || Plan::new(pce, 1, side));
        Transposed { pce, header, block }
    }

    /// The most points that a device holds at once.
    pub fn piece(&self) -> usize {
        self.header.len.max(self.block.len)
    }

    /// Writes the sums, and adds `constant` to that of variable 0.
    pub fn add(&self, team: &Team, operands: Operands, constant: G1Projective) -> Result<()> {
        let (pce, block) = (self.pce, &self.block);
        // The header comes last, when all that the blocks add to its variables is known.
        let carried = Mutex::new(HashMap::from([(0, constant)]));
        team.with_points(1..pce.segments(), block.len, |points, scratch, segment| {
            self.segment(points, scratch, segment, operands, &HashMap::new())?;
            let shared = scratch.take(block.shared.len());
            points.store(block.rows.start - shared.len(), shared)?;
            let mut carried = carried.lock().expect("no holder panics");
            for (&var, sum) in block.shared.iter().zip(shared) {
                let variable = place(pce.header(), pce.resolve(segment, var));
                *carried
                    .entry(variable)
                    .or_insert_with(G1Projective::identity) += decode(sum)?;
            }
            Ok(())
        })?;
        let carried = carried.into_inner().expect("no holder panics");
        team.with_points([0], self.header.len, |points, scratch, header| {
            self.segment(points, scratch, header, operands, &carried)
        })
    }

    /// Writes the sums of a segment's own variables, with the `carried` points added to some.
    fn segment(
        &self,
        points: &mut Points,
        scratch: &mut Scratch,
        segment: usize,
        operands: Operands,
        carried: &HashMap<usize, G1Projective>,
    ) -> Result<()> {
        let (pce, tile) = (self.pce, self.pce.tile(segment));
        let plan = if segment == 0 {
            &self.header
        } else {
            &self.block
        };
        let first_input = pce.offset(segment, Tile::inputs);
        let first_aux = pce.inputs() + pce.offset(segment, Tile::aux);

        let rows = scratch.take(plan.rows.len());
        let (constraints, input_rows) = rows.split_at_mut(tile.rows());
        let copy = |first, rows| copy_out(operands.vector, operands.order, first, rows);
        copy(pce.offset(segment, Tile::rows), constraints);
        copy(pce.total(Tile::rows) + first_input, input_rows);
        points.load(plan.rows.start, rows)?;

        let own = scratch.take(tile.inputs() + tile.aux());
        let (inputs, aux) = own.split_at_mut(tile.inputs());
        operands.earlier.read(first_input, inputs)?;
        operands.earlier.read(first_aux, aux)?;
        for (&variable, sum) in carried {
            own[variable] = encode(&(decode(&own[variable])? + sum));
        }
        points.load(0, own)?;

        plan.run(points)?;
        points.store(0, own)?;
        let (inputs, aux) = own.split_at(tile.inputs());
        operands.sums.write(first_input, inputs)?;
        operands.sums.write(first_aux, aux)
    }
}
