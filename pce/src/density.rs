//! Which variables occur in a matrix. A Groth16 key holds points only for those.

use crate::system::{Pce, Side, Slot, Tile};

/// The variables of one tile that have a point in a query.
#[derive(Clone, Debug)]
struct Present {
    inputs: Vec<bool>,
    aux: Vec<u64>,
}

impl Present {
    fn none(tile: &Tile) -> Present {
        Present {
            inputs: vec![false; tile.inputs()],
            aux: vec![0; tile.aux().div_ceil(64)],
        }
    }

    fn insert(&mut self, slot: Slot) {
        match slot {
            Slot::Input(index) => self.inputs[index] = true,
            Slot::Aux(index) => self.aux[index / 64] |= 1 << (index % 64),
        }
    }
}

/// A tile's variables that have a point, with prefix sums that give each point's position.
#[derive(Clone, Debug)]
struct Ranked {
    present: Present,
    input_ranks: Vec<usize>,
    word_ranks: Vec<usize>,
}

impl Ranked {
    fn new(present: Present) -> Ranked {
        Ranked {
            input_ranks: running_sums(present.inputs.iter().map(|&set| usize::from(set))),
            word_ranks: running_sums(present.aux.iter().map(|word| word.count_ones() as usize)),
            present,
        }
    }

    fn inputs(&self) -> usize {
        self.input_ranks[self.present.inputs.len()]
    }

    fn aux(&self) -> usize {
        self.word_ranks[self.present.aux.len()]
    }
}

/// The prefix sums of `counts`, starting with zero.
fn running_sums(counts: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut sums = vec![0];
    for count in counts {
        sums.push(sums[sums.len() - 1] + count);
    }
    sums
}

/// Which variables have a point in one of a key's queries (its arrays of points), and at what
/// position. All the inputs' points come first, and then those of the auxiliary variables.
#[derive(Clone, Debug)]
pub struct Density {
    tiles: [Ranked; 2],
    copies: usize,
}

impl Density {
    /// Every auxiliary variable and no input, as in the L query.
    pub fn aux_only(pce: &Pce) -> Density {
        Density::with_aux(pce, false)
    }

    /// Every variable.
    pub fn all(pce: &Pce) -> Density {
        Density::with_aux(pce, true)
    }

    fn with_aux(pce: &Pce, has_inputs: bool) -> Density {
        let tiles = [pce.header(), pce.block()].map(|tile| {
            let mut present = Present::none(tile);
            present.inputs.fill(has_inputs);
            (0..tile.aux()).for_each(|index| present.insert(Slot::Aux(index)));
            present
        });
        Density::new(pce, tiles)
    }

    /// The variables that occur in a matrix. All inputs occur in A, through their own rows.
    pub fn of(pce: &Pce, side: Side) -> Density {
        let tiles = [pce.header(), pce.block()];
        let mut present = tiles.map(Present::none);
        for tile in tiles {
            for &var in &tile.matrix(side).vars {
                let owner = usize::from(!var.in_header());
                // Only a shifted term means a different variable in each copy.
                let copies = if var.is_shifted() { pce.copies() } else { 1 };
                for segment in 1..=copies {
                    present[owner].insert(tiles[owner].slot(pce.resolve(segment, var)));
                }
            }
        }
        if side == Side::A {
            present.iter_mut().for_each(|tile| tile.inputs.fill(true));
        }
        Density::new(pce, present)
    }

    fn new(pce: &Pce, tiles: [Present; 2]) -> Density {
        Density {
            tiles: tiles.map(Ranked::new),
            copies: pce.copies(),
        }
    }

    fn tile(&self, segment: usize) -> &Ranked {
        &self.tiles[segment.min(1)]
    }

    fn before(&self, segment: usize, size: fn(&Ranked) -> usize) -> usize {
        match segment {
            0 => 0,
            _ => size(&self.tiles[0]) + (segment - 1) * size(&self.tiles[1]),
        }
    }

    /// The number of points in the query.
    pub fn points(&self) -> usize {
        self.first_aux(1 + self.copies)
    }

    /// The position of a segment's first input that has a point.
    pub fn first_input(&self, segment: usize) -> usize {
        self.before(segment, Ranked::inputs)
    }

    /// The position of a segment's first auxiliary variable that has a point.
    pub fn first_aux(&self, segment: usize) -> usize {
        self.first_input(1 + self.copies) + self.before(segment, Ranked::aux)
    }

    /// The position of a variable's point, if it has one.
    pub fn position(&self, segment: usize, slot: Slot) -> Option<usize> {
        let tile = self.tile(segment);
        match slot {
            Slot::Input(index) => tile.present.inputs[index]
                .then(|| self.first_input(segment) + tile.input_ranks[index]),
            Slot::Aux(index) => {
                let (word, bit) = (tile.present.aux[index / 64], 1 << (index % 64));
                let below = (word & (bit - 1)).count_ones() as usize;
                (word & bit != 0)
                    .then(|| self.first_aux(segment) + tile.word_ranks[index / 64] + below)
            }
        }
    }

    /// For each word of a segment's bits: the mask of the variables that have a point, and the
    /// position of the first such point.
    pub fn words(&self, segment: usize) -> impl Iterator<Item = (u64, usize)> + '_ {
        let (tile, first) = (self.tile(segment), self.first_aux(segment));
        let words = tile.present.aux.iter().zip(&tile.word_ranks);
        words.map(move |(&mask, &rank)| (mask, first + rank))
    }
}
