//! What a circuit's key holds, and where a `.params` file has it.
//!
//! The file is the verifying key, and then each query as a big-endian `u32` count followed by its
//! uncompressed points. Any further bytes, such as a ceremony's records, are ignored.

use tenfold_pce::{Density, Pce, Side};

use super::verifying::VerifyingKey;

/// One of the key's five arrays of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Query {
    H,
    L,
    A,
    B1,
    /// The only one in G2.
    B2,
}

impl Query {
    /// In the file's order.
    pub const ALL: [Query; 5] = [Query::H, Query::L, Query::A, Query::B1, Query::B2];

    /// Those that are summed against the witness.
    pub const WITNESS: [Query; 4] = [Query::L, Query::A, Query::B1, Query::B2];

    pub fn name(self) -> &'static str {
        ["h", "l", "a", "b_g1", "b_g2"][self as usize]
    }

    pub fn point_bytes(self) -> usize {
        if self == Query::B2 { 192 } else { 96 }
    }
}

#[derive(Clone)]
pub(crate) struct Layout {
    pub inputs: usize,
    pub log_domain: u32,
    pub l: Density,
    pub a: Density,
    pub b: Density,
}

impl Layout {
    pub const COUNT_BYTES: u64 = 4;

    pub fn new(pce: &Pce) -> Layout {
        Layout {
            inputs: pce.inputs(),
            log_domain: pce.log_domain(),
            l: Density::aux_only(pce),
            a: Density::of(pce, Side::A),
            b: Density::of(pce, Side::B),
        }
    }

    pub fn points(&self, query: Query) -> usize {
        match query {
            // The quotient's degree is two less than the domain's size.
            Query::H => (1 << self.log_domain) - 1,
            _ => self.density(query).points(),
        }
    }

    /// The variables of one of [`Query::WITNESS`].
    pub fn density(&self, query: Query) -> &Density {
        match query {
            Query::H => unreachable!("H belongs to no variables"),
            Query::L => &self.l,
            Query::A => &self.a,
            Query::B1 | Query::B2 => &self.b,
        }
    }

    /// The bytes of a query in memory, where H has one more point to fill the domain.
    pub fn query_bytes(&self, query: Query) -> usize {
        (self.points(query) + usize::from(query == Query::H)) * query.point_bytes()
    }

    pub fn memory_bytes(&self) -> usize {
        Query::ALL
            .into_iter()
            .map(|query| self.query_bytes(query))
            .sum()
    }

    /// The offset of a point in the file. The query's count lies just before point 0.
    pub fn offset(&self, query: Query, index: usize) -> u64 {
        let bytes =
            |query: Query, points| Layout::COUNT_BYTES + (points * query.point_bytes()) as u64;
        let earlier = Query::ALL[..query as usize].iter();
        let before: u64 = earlier.map(|&other| bytes(other, self.points(other))).sum();
        VerifyingKey::bytes(self.inputs) as u64 + before + bytes(query, index)
    }

    pub fn file_bytes(&self) -> u64 {
        self.offset(Query::B2, self.points(Query::B2))
    }
}
