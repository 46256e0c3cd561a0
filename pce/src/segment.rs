//! One segment of a packed witness.
//!
//! A segment may defer its Poseidon hashes: it then stores each one's preimage, which is a
//! sixtieth of what the gadget allocates. A GPU computes the rest itself, and the host does so only
//! when it is asked for the values.

use std::sync::OnceLock;

use blstrs::Scalar;
use ff::Field;

use crate::poseidon::Poseidon;
use crate::system::{Slot, Tile};

/// The values of the header, or of one copy of the block, in order of allocation.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub(crate) aux: usize,
    pub(crate) inputs: Vec<Scalar>,
    bits: Vec<u64>,
    /// The full-width values, with its preimage in place of each deferred hash.
    stored: Vec<Scalar>,
    /// Each deferred hash, and where its preimage starts in `stored`.
    deferred: Vec<(&'static HashGadget, usize)>,
    /// All the full-width values, if some are deferred and they have been asked for.
    completed: OnceLock<Vec<Scalar>>,
}

impl Segment {
    /// A header's segment, which starts with the constant one.
    pub fn header() -> Segment {
        let mut segment = Segment::default();
        segment.push_input(Scalar::ONE);
        segment
    }

    /// The segment of `tile` whose [`bits`](Self::bits) and [`wide`](Self::wide) are these.
    pub(crate) fn from_parts(tile: &Tile, bits: Vec<u64>, wide: Vec<Scalar>) -> Segment {
        let inputs = (tile.wide().zip(&wide)).filter(|(slot, _)| matches!(slot, Slot::Input(_)));
        Segment {
            aux: tile.aux(),
            inputs: inputs.map(|(_, &value)| value).collect(),
            bits,
            stored: wide,
            ..Segment::default()
        }
    }

    /// Appends `count` boolean variables, at most 64, from the low end of `bits`.
    ///
    /// # Panics
    /// If a higher bit is set: it would be taken for a later variable.
    #[inline]
    pub fn push_bits(&mut self, bits: u64, count: u32) {
        assert!(count <= 64 && u128::from(bits) >> count == 0);
        let used = (self.aux % 64) as u32;
        if let Some(last) = self.bits.last_mut() {
            *last |= if used == 0 { 0 } else { bits << used };
        }
        self.aux += count as usize;
        if self.aux > self.bits.len() * 64 {
            self.bits.push(bits >> ((64 - used) % 64));
        }
    }

    /// Appends a full-width auxiliary variable.
    #[inline]
    pub fn push_wide(&mut self, value: Scalar) {
        self.push_bits(0, 1);
        self.store(value);
    }

    /// Appends a public input.
    pub fn push_input(&mut self, value: Scalar) {
        self.store(value);
        self.inputs.push(value);
    }

    /// Appends the variables of `gadget` for this preimage, without computing them.
    #[doc(hidden)]
    pub fn defer(&mut self, gadget: &'static HashGadget, preimage: &[Scalar]) {
        assert_eq!(preimage.len(), gadget.poseidon.arity());
        let Segment { aux, bits, .. } = &gadget.example;
        for (first, &word) in (0..*aux).step_by(64).zip(bits) {
            self.push_bits(word, (aux - first).min(64) as u32);
        }
        self.deferred.push((gadget, self.stored.len()));
        preimage.iter().for_each(|&element| self.store(element));
    }

    #[inline]
    fn store(&mut self, value: Scalar) {
        self.completed.take();
        self.stored.push(value);
    }

    /// A bit for each auxiliary variable, lowest first. A full-width variable's bit is zero.
    pub fn bits(&self) -> &[u64] {
        &self.bits
    }

    /// The full-width values, inputs included. The first call computes any deferred hashes.
    #[inline]
    pub fn wide(&self) -> &[Scalar] {
        match self.defers() {
            false => &self.stored,
            true => self.completed.get_or_init(|| self.compute_wide()),
        }
    }

    fn compute_wide(&self) -> Vec<Scalar> {
        let mut wide = Vec::with_capacity(self.wide_count());
        for Piece { values, hash } in self.pieces() {
            wide.extend(values);
            if let Some((gadget, preimage)) = hash {
                wide.extend(gadget.copies.iter().map(|&i| preimage[usize::from(i)]));
                gadget.poseidon.hash(preimage, |value| wide.push(value));
            }
        }
        wide
    }

    /// The length of [`Segment::wide`], which this does not compute.
    pub(crate) fn wide_count(&self) -> usize {
        let deferred = self.deferred.iter();
        deferred.fold(self.stored.len(), |count, (gadget, _)| {
            count + gadget.wide_count() - gadget.poseidon.arity()
        })
    }

    /// Whether it has any deferred hash.
    #[doc(hidden)]
    #[inline]
    pub fn defers(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// The full-width values as they are stored.
    #[doc(hidden)]
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut from = 0;
        let hashes = self.deferred.iter().map(Some).chain([None]);
        hashes.map(move |hash| match hash {
            Some(&(gadget, start)) => {
                let values = &self.stored[from..start];
                from = start + gadget.poseidon.arity();
                let hash = Some((gadget, &self.stored[start..from]));
                Piece { values, hash }
            }
            None => Piece {
                values: &self.stored[from..],
                hash: None,
            },
        })
    }
}

impl PartialEq for Segment {
    /// Compares the values, whether they are deferred or not.
    fn eq(&self, other: &Segment) -> bool {
        (self.aux, &self.bits, &self.inputs) == (other.aux, &other.bits, &other.inputs)
            && self.wide() == other.wide()
    }
}

impl Eq for Segment {}

/// Some full-width values that are stored, and the deferred hash that follows them.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The stored values.
    pub values: &'a [Scalar],
    /// The gadget and its preimage. Only a segment's last piece has none.
    pub hash: Option<(&'static HashGadget, &'a [Scalar])>,
}

/// A gadget that can be deferred. Its bits are the same for any preimage, and its full-width values
/// are some copies of the preimage's elements and then those of one Poseidon hash.
#[derive(Debug)]
pub struct HashGadget {
    poseidon: &'static Poseidon,
    copies: Vec<u8>,
    /// The gadget's segment for one preimage, which gives its bits and its counts.
    example: Segment,
}

impl HashGadget {
    /// Learns the gadget by running it on a preimage whose elements all differ.
    ///
    /// # Panics
    /// If it allocates any other full-width value, or an input.
    pub fn record(
        poseidon: &'static Poseidon,
        gadget: impl FnOnce(&mut Segment, &[Scalar]),
    ) -> HashGadget {
        let preimage: Vec<_> = (0..poseidon.arity() as u64).map(Scalar::from).collect();
        let (mut example, mut hashed) = (Segment::default(), Vec::new());
        gadget(&mut example, &preimage);
        poseidon.hash(&preimage, |value| hashed.push(value));
        assert!(example.inputs.is_empty());
        let before = example.wide().strip_suffix(&hashed[..]);
        let copies = (before.expect("the gadget ends with the hash").iter()).map(|value| {
            let index = preimage.iter().position(|element| element == value);
            index.expect("the gadget's other values are copies") as u8
        });
        HashGadget {
            poseidon,
            copies: copies.collect(),
            example,
        }
    }

    /// The hash that it ends with.
    pub fn poseidon(&self) -> &'static Poseidon {
        self.poseidon
    }

    /// For each value before the hash's, the element of the preimage that it is a copy of.
    pub fn copies(&self) -> &[u8] {
        &self.copies
    }

    /// The number of its full-width values.
    pub fn wide_count(&self) -> usize {
        self.example.wide_count()
    }
}
