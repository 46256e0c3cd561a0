//! Several proving keys within one device's memory budget.

mod lru;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::lru::Lru;
use crate::Progress;
use crate::backend::Backend;
use crate::error::Result;
use crate::key::{Download, ProvingKey};
use crate::memory::{Budget, Needs};
use crate::placement::Placement;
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
        KeyCache::with_pinned(backend, budget, keys, |_| false)
    }

    /// The same, but the keys at some indices are *pinned*: each has memory set aside for all of
    /// it, and is never evicted. The others share the rest of the budget.
    #[doc(hidden)]
    pub fn with_pinned(
        backend: Backend,
        budget: Budget,
        keys: &[Arc<ProvingKey>],
        is_pinned: impl Fn(usize) -> bool,
    ) -> Result<KeyCache> {
        let needs = keys
            .iter()
            .map(|key| Needs::of(key, &backend, budget.batch));
        let needs: Vec<_> = needs.collect();
        let pinned: Vec<_> = (0..keys.len()).map(is_pinned).collect();
        let Plan { shared, shares } = plan(&needs, &pinned, budget.bytes)
            .map_err(|needed| budget.too_small(&backend, needed))?;
        // An entry of no size is never in another's way.
        let sizes = shares.iter().zip(&pinned);
        let sizes: Vec<_> = sizes
            .map(|(&bytes, &pinned)| if pinned { 0 } else { bytes })
            .collect();
        let entries = keys.iter().zip(&needs).zip(&shares);
        let entries = entries.map(|((key, needs), &bytes)| Entry {
            key: key.clone(),
            budget: Budget { bytes, ..budget },
            streams: bytes < needs.whole,
        });
        Ok(KeyCache {
            backend,
            entries: entries.collect(),
            provers: Lru::new(shared, &sizes),
        })
    }

    /// The device.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Whether the key at `index` streams from the host.
    pub fn streams(&self, index: usize) -> bool {
        self.entries[index].streams
    }

    /// The most keys that stream and are loaded at the same time.
    pub fn most_streaming(&self) -> usize {
        let streaming = self.entries.iter().filter(|entry| entry.streams);
        let shares: Vec<_> = streaming.map(|entry| entry.budget.bytes).collect();
        let smallest = shares.iter().min();
        smallest.map_or(0, |bytes| shares.len().min(self.provers.capacity / bytes))
    }

    /// Where the key at `index` is kept when it is loaded. Fails if the host is too small for it.
    pub fn placement(&self, index: usize) -> Result<Placement> {
        let Entry { key, budget, .. } = &self.entries[index];
        Placement::of(key, &self.backend, *budget)
    }

    /// Sets the [`Budget::host_bytes`] of the key at `index`, for the next time that it is loaded.
    pub fn set_host_bytes(&mut self, index: usize, bytes: usize) {
        self.entries[index].budget.host_bytes = bytes;
    }

    /// Loads the key at `index` as its file arrives, and waits for the download's end. The key is
    /// kept only if the file has then passed its check.
    pub fn load_during(&self, index: usize, download: Arc<dyn Download>) -> Result<()> {
        let Entry { key, budget, .. } = &self.entries[index];
        let load = |key: &ProvingKey| Prover::within(key, &self.backend, *budget, &|_, _| {});
        (self.provers).with(index, || key.load_during(download, load), |_| ())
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

/// How a device's budget is divided.
struct Plan {
    /// What the pinned keys leave for the others.
    shared: usize,
    /// The bytes that each key takes while it is loaded.
    shares: Vec<usize>,
}

/// Divides the budget, or gives the least that would do.
///
/// A key that streams is by far the slowest to load again. So if it can, it leaves room for all the
/// keys that fit whole, and they never evict it. A key gets room for precomputed multiples only if that
/// causes no eviction: if all keys fit with theirs, or no other fits beside it anyway.
fn plan(needs: &[Needs], pinned: &[bool], budget: usize) -> std::result::Result<Plan, usize> {
    let keys = || needs.iter().zip(pinned.iter().copied());
    let those = |wanted| keys().filter_map(move |(needs, it)| (it == wanted).then_some(needs));
    let set_aside: usize = those(true).map(|needs| needs.whole).sum();
    let least = set_aside + those(false).map(|needs| needs.least).max().unwrap_or(0);
    if least > budget {
        return Err(least);
    }
    let shared = budget - set_aside;
    let wholes = those(false).map(|needs| needs.whole);
    let left = shared.saturating_sub(wholes.filter(|&whole| whole <= shared).sum());
    let share = |(needs, is_pinned): (&Needs, bool)| match needs {
        _ if is_pinned || needs.whole <= shared => needs.whole,
        _ if needs.least <= left => left,
        _ => shared,
    };
    let shares: Vec<_> = keys().map(share).collect();
    let all_fit = those(false).map(|needs| needs.fastest).sum::<usize>() <= shared;
    let with_multiples = |(index, (needs, is_pinned)): (usize, (&Needs, bool))| {
        let mut others = (0..shares.len()).filter(|&other| other != index && !pinned[other]);
        let is_alone = others.all(|other| shares[index] + shares[other] > shared);
        match !is_pinned && needs.fastest <= shared && (all_fit || is_alone) {
            true => needs.fastest,
            false => shares[index],
        }
    };
    let shares = keys().enumerate().map(with_multiples).collect();
    Ok(Plan { shared, shares })
}
