//! The digits that `glv.cuh` cuts a scalar into.
//!
//! A digit is `a + b·w`, where `w` is a cube root of unity, so `w² = −1 − w`. It is one of a table's
//! entries times one of the six units `±wᵏ`.

/// The most entries in a table. This must match `glv.cuh`.
const MAX_ENTRIES: usize = 11;

/// `struct Recoding` in `glv.cuh`.
pub(super) type Words = [u32; 1 + MAX_ENTRIES + 64];

/// `a + b·w`.
type Number = (i8, i8);

/// How to cut scalars into digits. Each way suits any scalars, and only the speed differs.
///
/// The threads of a warp add together, so an addition at some bit costs all of them the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recoding {
    /// A digit at every third bit, for scalars that differ within a warp: 43 additions.
    Fixed,
    /// A digit at the next bit that is set, for a scalar that a warp shares: about 38 additions.
    Sliding,
    /// The same with no table, for a shared scalar with very few bits set.
    Sparse,
}

impl Recoding {
    pub(super) const ALL: [Recoding; 3] = [Recoding::Fixed, Recoding::Sliding, Recoding::Sparse];

    /// The table. Neighbours differ by a unit, so each entry takes one addition.
    #[rustfmt::skip]
    fn entries(self) -> &'static [Number] {
        match self {
            // Their digits have every residue modulo 8 but zero.
            Recoding::Fixed => &[
                (1, 0), (2, 1), (2, 0), (3, 1), (3, 2), (4, 2), (5, 2), (4, 1), (4, 0), (3, 0), (3, -1),
            ],
            // Theirs have every residue in which `a` or `b` is odd.
            Recoding::Sliding => &[(1, 0), (2, 1), (3, 1), (3, 2), (4, 3), (3, 3), (3, 4), (3, 5)],
            Recoding::Sparse => &[(1, 0)],
        }
    }

    pub(super) fn words(self) -> Words {
        let mut words = [0; _];
        words[0] = if self == Recoding::Fixed { 3 } else { 1 };
        let mut step = (1, 0);
        for (word, pair) in words[2..].iter_mut().zip(self.entries().windows(2)) {
            let next = (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1);
            let unit = associates(step).find(|&(_, product)| product == next);
            (*word, step) = unit.expect("neighbours differ by a unit");
        }
        for (residue, word) in (0..).zip(&mut words[1 + MAX_ENTRIES..]) {
            *word = self.choice(residue / 8, residue % 8);
        }
        words
    }

    /// The digit that clears the most low bits of `a` and `b`, with its own `a` and `b`.
    fn choice(self, a: i8, b: i8) -> u32 {
        let zeros = |(x, y): Number| ((a - x) | (b - y) | 8).trailing_zeros();
        let enough = if self == Recoding::Fixed { 3 } else { 1 };
        if zeros((0, 0)) >= enough {
            return 0;
        }
        let digits = (1..).zip(self.entries()).flat_map(|(number, &entry)| {
            associates(entry).map(move |(unit, digit)| (number << 3 | unit, digit))
        });
        let best = digits.max_by_key(|&(_, digit)| zeros(digit));
        let (code, (x, y)) = best.expect("the table has an entry");
        code | u32::from_le_bytes([0, x as u8, y as u8, 0])
    }
}

/// A number times each unit, with the unit's code: twice the power of `w`, plus one for a minus.
fn associates((a, b): Number) -> impl Iterator<Item = (u32, Number)> {
    let rotations = [(a, b), (-b, a - b), (b - a, -a)].into_iter();
    (0..).zip(rotations.flat_map(|(a, b)| [(a, b), (-a, -b)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digit_from_a_table_clears_three_bits() {
        for (a, b) in (0..64).map(|residue| (residue / 8, residue % 8)) {
            let clears = |recoding: Recoding| {
                let [_, x, y, _] = recoding.choice(a, b).to_le_bytes();
                ((a - x as i8) | (b - y as i8)) % 8 == 0
            };
            assert!(clears(Recoding::Fixed), "{a} {b}");
            assert!(clears(Recoding::Sliding) || (a | b) % 2 == 0, "{a} {b}");
        }
    }
}
