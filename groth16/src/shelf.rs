//! Several keys within one device's budget. The least recently used gives way.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use crate::Progress;
use crate::backend::Backend;
use crate::error::Result;
use crate::gpu::lock;
use crate::key::ProvingKey;
use crate::memory::{Budget, Needs};
use crate::prover::Prover;

/// The provers of one device, each loaded when it is needed.
pub struct Shelf {
    backend: Backend,
    budget: Budget,
    entries: Vec<Entry>,
    /// The entries that are loaded, the least recently used first.
    loaded: Mutex<Vec<usize>>,
}

struct Entry {
    key: Arc<ProvingKey>,
    /// Its part of the budget.
    bytes: usize,
    streams: bool,
    /// Proofs hold it for reading, so it is never dropped under one.
    prover: RwLock<Option<Prover>>,
}

impl Shelf {
    /// Loads nothing yet, but refuses a budget that is too small for any one of the keys.
    pub fn new(backend: Backend, budget: Budget, keys: &[Arc<ProvingKey>]) -> Result<Shelf> {
        let needs = keys.iter().map(|key| Needs::within(key, &backend, budget));
        let needs = needs.collect::<Result<Vec<_>>>()?;
        let entries = keys.iter().zip(&needs).zip(shares(&needs, budget.bytes));
        let entries = entries.map(|((key, needs), bytes)| Entry {
            key: key.clone(),
            bytes,
            streams: bytes < needs.whole,
            prover: RwLock::new(None),
        });
        Ok(Shelf {
            entries: entries.collect(),
            backend,
            budget,
            loaded: Mutex::default(),
        })
    }

    /// The device.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Whether the key at `index` streams from a copy on the host.
    pub fn streams(&self, index: usize) -> bool {
        self.entries[index].streams
    }

    /// The indices of the keys that are loaded, the least recently used first.
    pub fn loaded(&self) -> Vec<usize> {
        lock(&self.loaded).clone()
    }

    /// Calls `work` with the prover of the key at `index`. To make room for that, it may first wait
    /// for the proofs with other keys.
    pub fn with<T>(
        &self,
        index: usize,
        progress: Progress<'_>,
        work: impl FnOnce(&Prover) -> Result<T>,
    ) -> Result<T> {
        let mut loaded = lock(&self.loaded);
        if !loaded.contains(&index) {
            self.load(index, &mut loaded, progress)?;
        }
        loaded.retain(|&other| other != index);
        loaded.push(index);
        let prover = self.entries[index].prover.read();
        let prover = prover.unwrap_or_else(PoisonError::into_inner);
        drop(loaded);
        work(prover.as_ref().expect("it is on the list"))
    }

    fn load(&self, index: usize, loaded: &mut Vec<usize>, progress: Progress<'_>) -> Result<()> {
        let set = |index: usize, prover| {
            let place = self.entries[index].prover.write();
            *place.unwrap_or_else(PoisonError::into_inner) = prover;
        };
        let taken =
            |loaded: &[usize]| -> usize { loaded.iter().map(|&it| self.entries[it].bytes).sum() };
        let Entry { key, bytes, .. } = &self.entries[index];
        while taken(loaded) > self.budget.bytes - bytes {
            tracing::info!(
                "dropping the least recently used key from the {}",
                self.backend
            );
            set(loaded.remove(0), None);
        }
        let budget = Budget {
            bytes: *bytes,
            ..self.budget
        };
        set(
            index,
            Some(Prover::within(key, &self.backend, budget, progress)?),
        );
        Ok(())
    }
}

/// What each key takes while it is loaded. One that streams leaves room for those that fit whole if
/// it can, since it is by far the slowest to load again.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_streams_leaves_room_for_small_ones_if_it_can() {
        let needs = [(2, 1), (3, 1), (66, 11)].map(|(whole, least)| Needs { whole, least });
        assert_eq!(shares(&needs, 78), [2, 3, 66]);
        assert_eq!(shares(&needs, 22), [2, 3, 17]);
        assert_eq!(shares(&needs, 14), [2, 3, 14]);
    }
}
