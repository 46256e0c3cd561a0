//! How many calls are converted and uploaded at once.
//!
//! Each PoSt has places of its own, so it never waits behind a backlog of sectors, and a WinningPoSt
//! never waits behind a deadline's partitions.

use std::sync::Arc;

use tenfold_circuit::Kind;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// This is low because the node's machine is busy sealing.
const PARALLEL_CONVERSIONS: usize = 2;

/// With more, each upload on a slow connection could fall below the coordinator's minimum speed.
const PARALLEL_UPLOADS: usize = 4;

#[derive(Default)]
pub(crate) struct Limits {
    sealing: Places,
    window_post: Places,
    winning_post: Places,
}

struct Places {
    conversions: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
}

impl Default for Places {
    fn default() -> Self {
        Self {
            conversions: Arc::new(Semaphore::new(PARALLEL_CONVERSIONS)),
            uploads: Arc::new(Semaphore::new(PARALLEL_UPLOADS)),
        }
    }
}

impl Limits {
    pub async fn conversion(&self, kind: Kind) -> OwnedSemaphorePermit {
        acquire(&self.places(kind).conversions).await
    }

    pub async fn upload(&self, kind: Kind) -> OwnedSemaphorePermit {
        acquire(&self.places(kind).uploads).await
    }

    fn places(&self, kind: Kind) -> &Places {
        match kind {
            Kind::WinningPost => &self.winning_post,
            Kind::WindowPost => &self.window_post,
            _ => &self.sealing,
        }
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    let permit = semaphore.clone().acquire_owned().await;
    permit.expect("the semaphore is never closed")
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_post_finds_a_place_when_all_less_urgent_kinds_have_none() {
        let (limits, mut held) = (Limits::default(), Vec::new());
        let mut take_all = |kind| {
            let before = held.len();
            held.extend(std::iter::from_fn(|| {
                limits.conversion(kind).now_or_never()
            }));
            held.extend(std::iter::from_fn(|| limits.upload(kind).now_or_never()));
            held.len() - before
        };
        let kinds = [Kind::PoRep, Kind::Snap, Kind::WindowPost, Kind::WinningPost];
        let all = PARALLEL_CONVERSIONS + PARALLEL_UPLOADS;
        assert_eq!(kinds.map(&mut take_all), [all, 0, all, all]);
    }
}
