//! Several proving keys within one device's memory budget.

mod lru;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::lru::Lru;
use crate::Progress;
use crate::backend::Backend;
use crate::error::Result;
use crate::key::ProvingKey;
use crate::memory::{Budget, Needs};
use crate::prover::Prover;

/// The provers of one device. Each is loaded on first use, and evicted when another needs its
/// memory.
///
/// Loading one key does not hold up proofs on the others, unless it has to evict them.
pub struct KeyCache {
    backend: Backend,
    entries: Vec<Entry>,
    provers: Lru<Prover>,
}

struct Entry {
    key: Arc<ProvingKey>,
    /// The key's share of the device's budget.
    budget: Budget,
    streams: bool,
}

impl KeyCache {
    /// Loads nothing yet, but refuses a budget that is too small for any one of the keys.
    pub fn new(backend: Backend, budget: Budget, keys: &[Arc<ProvingKey>]) -> Result<KeyCache> {
        let needs = keys.iter().map(|key| Needs::within(key, &backend, budget));
        let needs = needs.collect::<Result<Vec<_>>>()?;
        let shares = shares(&needs, budget.bytes);
        let entries = keys.iter().zip(&needs).zip(&shares);
        let entries = entries.map(|((key, needs), &bytes)| Entry {
            key: key.clone(),
            budget: Budget { bytes, ..budget },
            streams: bytes < needs.whole,
        });
        Ok(KeyCache {
            backend,
            entries: entries.collect(),
            provers: Lru::new(budget.bytes, &shares),
        })
    }

    /// The device.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Whether the key at `index` streams from a copy in host memory.
    pub fn streams(&self, index: usize) -> bool {
        self.entries[index].streams
    }

    /// The indices of the keys that can prove at once, the least recently used first. A key that is
    /// being loaded or evicted is left out. This never waits for either.
    pub fn loaded(&self) -> Vec<usize> {
        self.provers.loaded()
    }

    /// Calls `work` with the prover of the key at `index`, and loads that first if necessary.
    ///
    /// To make room it may evict other keys, and then waits for the proofs that are running on
    /// them. So `work` must not call `with` itself: it could wait for its own end.
    pub fn with<T>(
        &self,
        index: usize,
        progress: Progress<'_>,
        work: impl FnOnce(&Prover) -> Result<T>,
    ) -> Result<T> {
        let Entry { key, budget, .. } = &self.entries[index];
        let load = || Prover::within(key, &self.backend, *budget, progress);
        self.provers.with(index, load, work)?
    }
}

/// The bytes that each key takes while it is loaded.
///
/// A key that streams is by far the slowest to load again. So if it can, it leaves room for all the
/// keys that fit whole, and they never evict it.
fn shares(needs: &[Needs], budget: usize) -> Vec<usize> {
    let wholes = needs.iter().map(|needs| needs.whole);
    let left = budget.saturating_sub(wholes.filter(|&whole| whole <= budget).sum());
    let share = |needs: &Needs| match needs {
        _ if needs.whole <= budget => needs.whole,
        _ if needs.least <= left => left,
        _ => budget,
    };
    needs.iter().map(share).collect()
}
