//! Fetching inputs and storing proofs: at the object store, or through the coordinator where this
//! machine cannot reach the store.

use std::sync::Mutex;
use std::time::Duration;

use tenfold_common::protocol::{CallError, Lease, ObjectLocation};
use tokio::time::Instant;

/// How long the store is left alone after it has failed. Each try may cost a timeout.
const RETRY_STORE_AFTER: Duration = Duration::from_secs(600);

/// The way that a worker's objects take.
pub(crate) enum Route {
    /// The one that the grant names.
    Granted,
    Coordinator,
    /// The one that the grant names, unless that has lately failed where the coordinator worked.
    Either {
        store_failed_at: Mutex<Option<Instant>>,
    },
}

impl Route {
    /// Calls `transfer` with the place to use for the object that a grant puts at `granted`.
    pub async fn carry<T, F>(
        &self,
        granted: &ObjectLocation,
        lease: &Lease,
        transfer: impl Fn(ObjectLocation) -> F,
    ) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let direct = || transfer(granted.clone());
        let relayed = || transfer(ObjectLocation::Coordinator(lease.clone()));
        let failed_at = match (self, granted) {
            (Self::Coordinator, _) | (_, ObjectLocation::Coordinator(_)) => return relayed().await,
            (Self::Granted, _) => return direct().await,
            (Self::Either { store_failed_at }, _) => store_failed_at,
        };
        let failed_at = || failed_at.lock().expect("no holder panics");
        if failed_at().is_some_and(|at| at.elapsed() < RETRY_STORE_AFTER) {
            return relayed().await;
        }
        let error = match direct().await {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        let outcome = relayed().await?;
        if failed_at().replace(Instant::now()).is_none() {
            tracing::info!("inputs and proofs now go through the coordinator: {error}");
        }
        Ok(outcome)
    }
}
