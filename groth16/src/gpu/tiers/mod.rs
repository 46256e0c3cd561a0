//! Where a key is kept that does not fit on its GPU.
//!
//! The key is cut into chunks, and each is in one of three *tiers*: on the card, in page-locked host
//! memory, or only in the key's file. Those that are not on the card reach it through a [`Ring`] of
//! staging buffers, while it computes.

mod host;
mod load;
mod order;
mod read_ahead;
mod ring;

use std::ops::Range;

pub(crate) use self::host::HostChunks;
pub(super) use self::load::TieredKey;
pub(super) use self::order::ChunkOrder;
use self::read_ahead::ReadAhead;
pub(super) use self::ring::{Delivery, Ring};
use crate::error::{Error, Result};
use crate::key::ProvingKey;
use crate::memory::Budget;
use crate::scheme::Query;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tier {
    Card,
    Host,
    File,
}

/// How often a chunk is needed. The more often, the nearer to the card it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needed {
    EachProof,
    EachBatch,
    /// Only for a proof with a given blinding.
    Rarely,
}

/// Consecutive points of one query, and where they are kept.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub query: Query,
    /// For a domain query these may include the padding, which the file does not have.
    pub points: Range<usize>,
    pub needed: Needed,
    pub tier: Tier,
}

impl Chunk {
    pub fn new(query: &Query, points: Range<usize>, needed: Needed) -> Chunk {
        Chunk {
            query: query.clone(),
            points,
            needed,
            tier: Tier::File,
        }
    }

    pub fn bytes(&self) -> usize {
        self.query.bytes(self.points.len())
    }

    /// Its points without the padding.
    fn in_file(&self) -> Range<usize> {
        self.points.start..self.points.end.min(self.query.points())
    }
}

/// What a prover that streams takes besides the chunks.
#[derive(Clone, Copy)]
pub(super) struct Overhead {
    pub on_card: usize,
    /// For its witnesses.
    pub on_host: usize,
    pub staging_buffers: usize,
}

/// A key's chunks, each with its tier.
pub(crate) struct Tiers {
    pub chunks: Vec<Chunk>,
    /// All the host memory that the provers of this key take.
    pub host_bytes: usize,
    staging_buffers: usize,
}

impl Tiers {
    /// Fills the card, and then the host, which may hold some chunks for another GPU already. The
    /// card's budget must cover the overhead.
    pub(super) fn plan(
        key: &ProvingKey,
        mut chunks: Vec<Chunk>,
        overhead: Overhead,
        budget: Budget,
        held: &HostChunks,
    ) -> Result<Tiers> {
        fill_card(&mut chunks, budget.bytes - overhead.on_card);
        for chunk in &mut chunks {
            if chunk.tier == Tier::File && held.get(chunk).is_some() {
                chunk.tier = Tier::Host;
            }
        }
        let provers = budget.host_sharers.get();
        let without_chunks = Budget::WORKING_HOST_BYTES + provers * overhead.on_host + held.bytes();
        let with_all = without_chunks + bytes_in(&chunks, Tier::File);
        let read_ahead = provers * ReadAhead::bytes(&chunks, overhead.staging_buffers);
        // Another GPU may have less room than this one, and must at least be able to read the file.
        let enough = with_all + usize::from(provers > 1 && key.path().is_some()) * read_ahead;
        let least = match key.path() {
            Some(_) => enough.min(without_chunks + read_ahead),
            None => enough,
        };
        let Some(spare) = budget.host_bytes.checked_sub(least) else {
            return Err(Error::TooSmall {
                device: "host".to_owned(),
                needed: least,
                available: budget.host_bytes,
            });
        };
        let host_bytes = match enough <= budget.host_bytes {
            true => {
                fill_host(&mut chunks, usize::MAX);
                enough
            }
            false => least + fill_host(&mut chunks, spare),
        };
        Ok(Tiers {
            chunks,
            host_bytes,
            staging_buffers: overhead.staging_buffers,
        })
    }

    pub fn bytes_in(&self, tier: Tier) -> usize {
        bytes_in(&self.chunks, tier)
    }

    /// The bytes that each proof of a full batch takes from a tier.
    pub fn bytes_per_proof(&self, tier: Tier, batch: usize) -> usize {
        let share = |chunk: &Chunk| match chunk.needed {
            Needed::EachProof => chunk.bytes(),
            Needed::EachBatch => chunk.bytes() / batch,
            Needed::Rarely => 0,
        };
        let chunks = self.chunks.iter().filter(|chunk| chunk.tier == tier);
        chunks.map(share).sum()
    }
}

fn bytes_in(chunks: &[Chunk], tier: Tier) -> usize {
    let chunks = chunks.iter().filter(|chunk| chunk.tier == tier);
    chunks.map(Chunk::bytes).sum()
}

const MOST_NEEDED_FIRST: [Needed; 3] = [Needed::EachProof, Needed::EachBatch, Needed::Rarely];

/// The chunks that are needed this often, and are in no memory yet.
fn unplaced(chunks: &mut [Chunk], needed: Needed) -> impl Iterator<Item = &mut Chunk> {
    (chunks.iter_mut()).filter(move |chunk| (chunk.tier, chunk.needed) == (Tier::File, needed))
}

fn fill_card(chunks: &mut [Chunk], mut room: usize) {
    for needed in MOST_NEEDED_FIRST {
        for chunk in unplaced(chunks, needed) {
            if let Some(left) = room.checked_sub(chunk.bytes()) {
                (chunk.tier, room) = (Tier::Card, left);
            }
        }
    }
}

/// Moves up to `room` bytes of chunks to the host, and gives their size. Those that stay in the file
/// are spread evenly among the others, so that the disk reads throughout a proof.
fn fill_host(chunks: &mut [Chunk], room: usize) -> usize {
    let mut used = 0;
    for needed in MOST_NEEDED_FIRST {
        let total: usize = unplaced(chunks, needed).map(|chunk| chunk.bytes()).sum();
        let (left, mut seen, mut taken) = ((room - used) as u128, 0, 0);
        for chunk in unplaced(chunks, needed) {
            seen += chunk.bytes();
            if (taken + chunk.bytes()) as u128 * total as u128 <= left * seen as u128 {
                (chunk.tier, taken) = (Tier::Host, taken + chunk.bytes());
            }
        }
        used += taken;
    }
    used
}

#[cfg(test)]
mod tests {
    use tenfold_pce::toy::Toy;

    use super::*;
    use crate::scheme::Scheme;

    /// Places chunks of one point each, with room for so many on the card and on the host. `p`, `b`
    /// and `r` say how often each is needed. The result has the first letter of each one's tier.
    fn tiers(needs: &str, on_card: usize, on_host: usize) -> String {
        let toy = Toy {
            blocks: 1,
            rounds: 1,
            secret: 0,
        };
        let query = &Scheme::stock(&toy.pce()).queries[0];
        let chunk =
            |letter| Chunk::new(query, 0..1, MOST_NEEDED_FIRST["pbr".find(letter).unwrap()]);
        let mut chunks: Vec<_> = needs.chars().map(chunk).collect();
        fill_card(&mut chunks, query.bytes(on_card + 1) - 1);
        let used = fill_host(&mut chunks, query.bytes(on_host));
        assert_eq!(used, bytes_in(&chunks, Tier::Host));
        let letter = |chunk: &Chunk| ['C', 'H', 'F'][chunk.tier as usize];
        chunks.iter().map(letter).collect()
    }

    #[test]
    fn the_chunks_that_are_needed_most_are_kept_nearest() {
        assert_eq!(tiers("rbbppp", 2, 3), "FHHCCH");
        assert_eq!(tiers("rbbppp", 4, 9), "HCHCCC");
        assert_eq!(tiers("rbbppp", 0, 0), "FFFFFF");
    }

    #[test]
    fn the_chunks_that_stay_in_the_file_are_spread_out() {
        assert_eq!(tiers("pppppppppp", 1, 6), "CFHHFHHFHH");
        assert_eq!(tiers("pppppppppp", 1, 3), "CFFHFFHFFH");
    }
}
