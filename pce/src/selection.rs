//! Matrices that list some of a tile's variables.
//!
//! Multiplying a packed witness by one unpacks those variables, bits and full-width values alike.

use std::collections::HashMap;

use crate::density::Density;
use crate::system::{Matrix, Pce, Slot, Var};

impl Pce {
    /// The matrix with a row for each of `slots`, whose one term is that variable of the segment's
    /// tile.
    #[doc(hidden)]
    pub fn selection(&self, segment: usize, slots: impl Iterator<Item = Slot>) -> Matrix {
        let wide: HashMap<_, _> = self.tile(segment).wide.iter().zip(0..).collect();
        let var = |slot: Slot| {
            let (is_wide, index) = match (wide.get(&slot.pack()), slot) {
                (Some(&index), _) => (true, index),
                (None, Slot::Input(index) | Slot::Aux(index)) => (false, index),
            };
            Var::new(segment == 0, is_wide, index).expect("the recorder has made the same")
        };
        let vars: Vec<_> = slots.map(var).collect();
        Matrix {
            starts: (0..=vars.len() as u32).collect(),
            coefficients: vec![0; vars.len()],
            vars,
        }
    }
}

impl Density {
    /// The [selections](Pce::selection) of a segment's inputs that have a point, and of its
    /// auxiliary variables that have one.
    #[doc(hidden)]
    pub fn selections(&self, pce: &Pce, segment: usize) -> [Matrix; 2] {
        let select = |slot: fn(usize) -> Slot, count| {
            let has_point = |&slot: &Slot| self.position(segment, slot).is_some();
            pce.selection(segment, (0..count).map(slot).filter(has_point))
        };
        let tile = pce.tile(segment);
        [
            select(Slot::Input, tile.inputs()),
            select(Slot::Aux, tile.aux()),
        ]
    }
}
