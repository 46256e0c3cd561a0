//! The queue over time. A sample is a record named by its moment, so of several coordinators the
//! first to write one wins, and all of them show the same history.

use std::time::Duration;

use tenfold_common::api::{History, HistorySample};
use tenfold_common::time::{Timestamp, millis};

use super::Coordinator;
use crate::records::{Entries, Index, Record};
use crate::state::Range;
use crate::{Error, Policy};

/// The most steps in one answer. A longer time gets longer steps.
const MAX_STEPS: u64 = 360;

/// The most old samples that are deleted for each new one.
const PRUNED_AT_ONCE: usize = 16;

impl Record for HistorySample {
    const KIND: &'static str = "sample";

    fn entries(&self) -> Entries {
        let mut entries = Entries::default();
        entries.index(Index::Samples, self.at_ms.0);
        entries
    }
}

impl Coordinator {
    fn step_ms(&self) -> u64 {
        millis(self.policy.history_step).max(1)
    }

    /// Takes a sample at the start of each step, until the future is dropped.
    pub(crate) async fn keep_history(&self) {
        loop {
            // The reconciler reports outages of the state store.
            if let Err(error) = self.take_sample().await {
                tracing::debug!("the queue's history has a gap: {error}");
            }
            let left = self.step_ms() - self.now().0 % self.step_ms();
            tokio::time::sleep(Duration::from_millis(left)).await;
        }
    }

    async fn take_sample(&self) -> Result<(), Error> {
        self.sync_clock().await?;
        let now = self.now();
        let measured = self.measure().await?;
        let sample = HistorySample {
            at_ms: Timestamp(now.0 - now.0 % self.step_ms()),
            circuits: measured.into_iter().map(|(sample, ..)| sample).collect(),
        };
        let insert = |slot: &mut Option<HistorySample>| {
            slot.get_or_insert_with(|| sample.clone());
        };
        self.update(&sample.at_ms.0, None, insert).await?;

        // Prune last, since the new sample may have copied the workers' speed from an old one.
        let old = Range::up_to((now - Policy::HISTORY_KEPT).0, PRUNED_AT_ONCE);
        for at in self.records.ids::<u64>(Index::Samples, old).await? {
            let delete = |slot: &mut Option<HistorySample>| *slot = None;
            self.update(&at, None, delete).await?;
        }
        Ok(())
    }

    pub(super) async fn first_sample(&self, range: Range) -> Result<Option<HistorySample>, Error> {
        let samples = self.records.list(Index::Samples, range).await?;
        Ok(samples.into_iter().next())
    }

    /// The samples of the last `span`.
    pub(crate) async fn history(&self, span: Duration) -> Result<History, Error> {
        self.history_in_steps(span, MAX_STEPS).await
    }

    /// The same, in at most `max_steps` steps.
    pub(super) async fn history_in_steps(
        &self,
        span: Duration,
        max_steps: u64,
    ) -> Result<History, Error> {
        let now = self.now();
        let stride = millis(span).div_ceil(self.step_ms() * max_steps).max(1);
        let step_ms = self.step_ms() * stride;
        let steps = (now - span).0.div_ceil(step_ms)..=now.0 / step_ms;
        let keys: Vec<_> = steps
            .map(|step| HistorySample::key(&(step * step_ms)))
            .collect();
        Ok(History {
            step_ms,
            samples: self.records.get_all(&keys).await?,
        })
    }
}
