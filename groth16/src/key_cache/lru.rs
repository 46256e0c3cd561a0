//! A cache of a few values that are slow to load, and that many threads use at once.
//!
//! The lock is held only to change the bookkeeping, never to load, use or drop a value. Loads get
//! their room in order of arrival. The first in line picks what to evict, and those entries take no
//! new users, so a busy entry cannot put its eviction off for ever.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

pub(super) struct Lru<V> {
    pub capacity: usize,
    state: Mutex<State<V>>,
    changed: Condvar,
}

struct State<V> {
    entries: Vec<Entry<V>>,
    /// The entries that hold room, loading or loaded, the least recently used first.
    by_age: Vec<usize>,
    /// The entries that are waiting for room.
    queue: VecDeque<usize>,
}

struct Entry<V> {
    size: usize,
    value: Option<Arc<V>>,
    /// Whether one of the users is loading the value, or waiting for room to do so.
    has_loader: bool,
    /// The callers that are using the value or waiting for its load. Eviction waits for them all.
    users: usize,
    is_evicting: bool,
    /// The callers that arrived during the eviction. They become users when it ends.
    deferred: usize,
    /// How many evictions have ended, so that a deferred caller can tell when its own has.
    evictions: u64,
}

type Guard<'a, V> = MutexGuard<'a, State<V>>;

impl<V> Lru<V> {
    /// An empty cache with an entry for each size. No size may exceed `capacity`.
    pub fn new(capacity: usize, sizes: &[usize]) -> Lru<V> {
        assert!(sizes.iter().all(|&size| size <= capacity));
        let entry = |&size| Entry {
            size,
            value: None,
            has_loader: false,
            users: 0,
            is_evicting: false,
            deferred: 0,
            evictions: 0,
        };
        Lru {
            capacity,
            state: Mutex::new(State {
                entries: sizes.iter().map(entry).collect(),
                by_age: Vec::new(),
                queue: VecDeque::new(),
            }),
            changed: Condvar::new(),
        }
    }

    /// The entries that can be used without waiting, the least recently used first.
    pub fn loaded(&self) -> Vec<usize> {
        let state = self.lock();
        let is_ready = |&index: &usize| {
            let entry = &state.entries[index];
            entry.value.is_some() && !entry.is_evicting
        };
        state.by_age.iter().copied().filter(is_ready).collect()
    }

    /// Calls `work` with an entry's value. `load` makes the value, unless it is there or another
    /// caller is making it. If that caller fails, the next one tries its own `load`.
    pub fn with<T, E>(
        &self,
        index: usize,
        load: impl FnOnce() -> Result<V, E>,
        work: impl FnOnce(&V) -> T,
    ) -> Result<T, E> {
        // `value` is dropped before `user`, so an eviction always drops the last reference.
        let mut user = self.join(index);
        let value = match user.wait_for_value() {
            Some(value) => value,
            None => {
                self.make_room(index);
                user.publish(load()?)
            }
        };
        Ok(work(&value))
    }

    /// Counts the caller among an entry's users, after the eviction that is under way, if any.
    fn join(&self, index: usize) -> User<'_, V> {
        let mut state = self.lock();
        let entry = &mut state.entries[index];
        if entry.is_evicting {
            entry.deferred += 1;
            let seen = entry.evictions;
            drop(self.wait_until(state, |state| state.entries[index].evictions != seen));
        } else {
            entry.users += 1;
        }
        User {
            cache: self,
            index,
            is_loader: false,
        }
    }

    /// Waits for the entry's turn, evicts what is in its way, and reserves its room.
    fn make_room(&self, index: usize) {
        let mut state = self.lock();
        state.queue.push_back(index);
        state = self.wait_until(state, |state| state.queue[0] == index);

        let victims = state.victims(self.capacity - state.entries[index].size);
        for &victim in &victims {
            state.entries[victim].is_evicting = true;
        }
        for victim in victims {
            tracing::info!(victim, needed_by = index, "evicting a key to make room");
            // A victim whose load fails gives its room up by itself.
            state = self.wait_until(state, |state| {
                state.entries[victim].users == 0 || !state.by_age.contains(&victim)
            });
            let value = state.entries[victim].value.take();
            drop(state);
            drop(value);
            state = self.lock();
            state.end_eviction(victim);
        }
        state.queue.pop_front();
        state.by_age.push(index);
        self.changed.notify_all();
    }

    fn lock(&self) -> Guard<'_, V> {
        // No caller's code runs under the lock, so its panic cannot leave the state half changed.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Announces the caller's own changes, and then waits for `done`.
    fn wait_until<'a>(
        &self,
        state: Guard<'a, V>,
        done: impl Fn(&State<V>) -> bool,
    ) -> Guard<'a, V> {
        self.changed.notify_all();
        let waited = self.changed.wait_while(state, |state| !done(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until this many callers have arrived at an entry, and whether it is being evicted is
    /// as given.
    #[cfg(test)]
    pub fn wait_for(&self, index: usize, callers: usize, is_evicting: bool) {
        drop(self.wait_until(self.lock(), |state| {
            let entry = &state.entries[index];
            (entry.users + entry.deferred, entry.is_evicting) == (callers, is_evicting)
        }));
    }
}

impl<V> State<V> {
    /// The entries to evict so that the rest fit in `room`: idle ones before busy ones, and then
    /// the least recently used. An entry stays if evicting the later victims frees enough.
    fn victims(&self, room: usize) -> Vec<usize> {
        let mut victims = self.by_age.clone();
        victims.sort_by_key(|&index| self.entries[index].users > 0);
        let mut left = room;
        for rank in (0..victims.len()).rev() {
            if let Some(rest) = left.checked_sub(self.entries[victims[rank]].size) {
                left = rest;
                victims.remove(rank);
            }
        }
        victims
    }

    fn end_eviction(&mut self, index: usize) {
        self.by_age.retain(|&other| other != index);
        let entry = &mut self.entries[index];
        entry.is_evicting = false;
        entry.users += mem::take(&mut entry.deferred);
        entry.evictions += 1;
    }

    fn mark_used(&mut self, index: usize) {
        self.by_age.retain(|&other| other != index);
        self.by_age.push(index);
    }
}

/// One caller's hold on an entry. Dropping it undoes an unfinished load, also after a panic.
struct User<'a, V> {
    cache: &'a Lru<V>,
    index: usize,
    is_loader: bool,
}

impl<V> User<'_, V> {
    /// The entry's value, once another caller's load has ended. `None` makes this caller the
    /// loader.
    fn wait_for_value(&mut self) -> Option<Arc<V>> {
        let (cache, index) = (self.cache, self.index);
        let mut state = cache.wait_until(cache.lock(), |state| !state.entries[index].has_loader);
        let value = state.entries[index].value.clone();
        match value {
            Some(_) => state.mark_used(index),
            None => (state.entries[index].has_loader, self.is_loader) = (true, true),
        }
        value
    }

    fn publish(&mut self, value: V) -> Arc<V> {
        let (value, mut state) = (Arc::new(value), self.cache.lock());
        let entry = &mut state.entries[self.index];
        entry.value = Some(value.clone());
        (entry.has_loader, self.is_loader) = (false, false);
        state.mark_used(self.index);
        self.cache.changed.notify_all();
        value
    }
}

impl<V> Drop for User<'_, V> {
    fn drop(&mut self) {
        let mut state = self.cache.lock();
        state.entries[self.index].users -= 1;
        if self.is_loader {
            state.entries[self.index].has_loader = false;
            state.by_age.retain(|&other| other != self.index);
        }
        self.cache.changed.notify_all();
    }
}
