//! The leases that the worker holds.

use std::sync::Arc;
use std::time::Duration;

use tenfold_common::protocol::Lease;
use tenfold_common::queue::ConsumerPriority;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(crate) struct Leases {
    held: watch::Sender<Vec<(Lease, CancellationToken)>>,
}

/// A lease that heartbeats renew until this is dropped.
pub(crate) struct Held {
    leases: Arc<Leases>,
    lease: Lease,
    /// Cancelled when the coordinator says that the lease has ended.
    pub revoked: CancellationToken,
}

impl Leases {
    pub fn hold(self: &Arc<Self>, lease: &Lease) -> Held {
        let revoked = CancellationToken::new();
        self.held
            .send_modify(|held| held.push((lease.clone(), revoked.clone())));
        Held {
            leases: self.clone(),
            lease: lease.clone(),
            revoked,
        }
    }

    pub fn to_renew(&self) -> Vec<Lease> {
        let held = self.held.borrow();
        let live = held.iter().filter(|(_, revoked)| !revoked.is_cancelled());
        live.map(|(lease, _)| lease.clone()).collect()
    }

    pub fn revoke(&self, ended: &[Lease]) {
        for (lease, revoked) in self.held.borrow().iter() {
            if ended.contains(lease) {
                revoked.cancel();
            }
        }
    }

    pub fn consumer_priority(&self) -> ConsumerPriority {
        match self.held.borrow().is_empty() {
            true => ConsumerPriority::Idle,
            false => ConsumerPriority::Busy,
        }
    }

    /// Returns once no lease is held.
    pub async fn idle(&self) {
        let mut held = self.held.subscribe();
        let idle = held.wait_for(Vec::is_empty).await;
        idle.expect("self owns the sender");
    }

    /// Returns once no lease has been held for the whole of `time`.
    pub async fn idle_for(&self, time: Duration) {
        let mut held = self.held.subscribe();
        loop {
            let is_idle = held.borrow_and_update().is_empty();
            if timeout(time, held.changed()).await.is_err() && is_idle {
                return;
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let held = &self.leases.held;
        held.send_modify(|held| held.retain(|(lease, _)| *lease != self.lease));
    }
}
