//! One partition, from its grant to its report.

use std::sync::Arc;
use std::time::Duration;

use tenfold_common::api::Stages;
use tenfold_common::protocol::{Ending, Grant, Receipt, Report};
use tenfold_common::retry::retry_for;
use tenfold_common::text::plain;
use tenfold_common::time::millis;
use tokio::time::Instant;

use crate::devices::{DevicePermit, Turn};
use crate::leases::Held;
use crate::slots::Slot;
use crate::worker::Shared;
use crate::{Engine, EngineError};

/// How long a download is retried. It is short, since another worker may be able to fetch the input.
const DOWNLOAD_RETRY_BUDGET: Duration = Duration::from_secs(15);

/// How long an upload or a report is retried. It is long, so that a service's restart loses no proof.
const UPLOAD_RETRY_BUDGET: Duration = Duration::from_secs(300);

/// An engine's error is cut to this length, so that the report stays within the coordinator's limit.
const DETAIL_CHARS: usize = 2000;

/// An attempt that has its witness and a place on a device.
struct Prepared<E: Engine> {
    witness: E::Witness,
    check: E::Check,
    permit: DevicePermit,
    slot: Slot,
}

impl<E: Engine> Shared<E> {
    /// Proves the granted partition, and reports how that went.
    pub(crate) async fn attempt(
        self: &Arc<Self>,
        grant: Grant,
        held: Held,
        slot: Slot,
        turn: Turn,
    ) {
        let metrics = &self.options.metrics;
        metrics.held.inc();
        let ending = match self.work(&grant, &held, slot, &turn).await {
            Ok(stages) => Ending::Proved(stages),
            Err(Ending::Failed(detail)) => Ending::Failed(plain(&detail, DETAIL_CHARS)),
            Err(Ending::HandedBack(detail)) => Ending::HandedBack(plain(&detail, DETAIL_CHARS)),
            Err(ending) => ending,
        };
        metrics.count(&ending);
        let report = Report {
            lease: grant.lease,
            ending,
        };
        let receipt = retry_for(UPLOAD_RETRY_BUDGET, || self.dispatcher.report(&report)).await;
        metrics.held.dec();
        match (report.ending, receipt) {
            (_, Err(error)) => tracing::warn!("cannot report: {error}"),
            (_, Ok(Receipt::Stale)) => tracing::info!("no longer needed"),
            (_, Ok(Receipt::Invalid { detail })) => tracing::error!("{detail}"),
            (Ending::Failed(detail), _) => tracing::error!("failed: {detail}"),
            (Ending::HandedBack(detail), _) => tracing::warn!("handed back: {detail}"),
            (Ending::Proved(stages), _) => {
                tracing::info!(
                    stages.witness_ms,
                    stages.prove_ms,
                    stages.device_ms,
                    "proved"
                );
            }
        }
    }

    async fn work(
        self: &Arc<Self>,
        grant: &Grant,
        held: &Held,
        slot: Slot,
        turn: &Turn,
    ) -> Result<Stages, Ending> {
        let stopping = || Ending::HandedBack("the worker is stopping".to_owned());
        let mut stages = Stages::default();
        let prepared = tokio::select! {
            biased;
            () = self.stop.cancelled() => return Err(stopping()),
            () = held.revoked.cancelled() => return Err(Ending::HandedBack("its lease ended".to_owned())),
            prepared = self.prepare(grant, slot, turn, &mut stages) => prepared?,
        };
        // From here on a revoked lease stops nothing: the device cannot be interrupted, and a late proof
        // is still accepted if it is the first.
        let finishing = self.finish(grant, prepared, turn, &mut stages);
        let finished = self.give_up.run_until_cancelled(finishing).await;
        finished.ok_or_else(stopping)??;
        Ok(stages)
    }

    /// Downloads the input, makes the witness, and waits for a device.
    async fn prepare(
        &self,
        grant: &Grant,
        slot: Slot,
        turn: &Turn,
        stages: &mut Stages,
    ) -> Result<Prepared<E>, Ending> {
        let mut clock = Stopwatch::start();
        let download = |from| async move { self.dispatcher.download(&from).await };
        let download = || self.route.carry(&grant.input, &grant.lease, download);
        let input = retry_for(DOWNLOAD_RETRY_BUDGET, download).await;
        let input =
            input.map_err(|e| Ending::HandedBack(format!("cannot fetch the input: {e}")))?;
        stages.download_ms = clock.lap();

        let cpu = &self.cpu[grant.circuit.lane() as usize];
        let cpu = cpu.clone().acquire_owned().await;
        stages.wait_ms = clock.lap();
        // The thread owns the permits, since it runs on if this future is dropped.
        let circuit = grant.circuit.clone();
        let prepare = move |engine: &E| {
            let _cpu = cpu;
            Ok((engine.prepare(&circuit, &input)?, slot))
        };
        let prepared = self.blocking("making the witness", prepare).await;
        let ((witness, check), slot) = prepared.map_err(Ending::Failed)?;
        stages.witness_ms = clock.lap();

        let permit = self.devices.acquire(turn).await;
        stages.wait_ms += clock.lap();
        Ok(Prepared {
            witness,
            check,
            permit,
            slot,
        })
    }

    /// Proves, verifies and uploads.
    async fn finish(
        self: &Arc<Self>,
        grant: &Grant,
        prepared: Prepared<E>,
        turn: &Turn,
        stages: &mut Stages,
    ) -> Result<(), Ending> {
        let Prepared {
            witness,
            check,
            permit,
            slot,
        } = prepared;
        let mut clock = Stopwatch::start();
        let (device, is_urgent) = (permit.device, turn.is_urgent());
        let prove = move |engine: &E| {
            let _permits = (permit, slot);
            match is_urgent {
                true => engine.prove_urgently(device, witness),
                false => engine.prove(device, witness),
            }
        };
        let proved = self.blocking("proving", prove).await;
        // A device's error is never the partition's fault. Handing it back keeps it from counting
        // against the job.
        let proved = proved
            .inspect_err(|fault| self.record_device_result(device, &grant.circuit, Some(fault)));
        let proved = proved.map_err(Ending::HandedBack)?;
        self.options.metrics.add_busy(device, proved.device_time);
        stages.prove_ms = clock.lap();
        stages.device_ms = millis(proved.device_time);

        let verify = move |engine: &E| engine.verify(&check, &proved.proof).map(|()| proved.proof);
        let proof = self.blocking("verifying its own proof", verify).await;
        self.record_device_result(device, &grant.circuit, proof.as_ref().err());
        let proof = proof.map_err(Ending::Failed)?;
        stages.verify_ms = clock.lap();

        let proof = &proof;
        let upload = |to| async move { self.dispatcher.upload(&to, proof.clone().into()).await };
        let upload = || self.route.carry(&grant.output, &grant.lease, upload);
        let uploaded = retry_for(UPLOAD_RETRY_BUDGET, upload).await;
        uploaded.map_err(|e| Ending::HandedBack(format!("cannot store the proof: {e}")))?;
        stages.upload_ms = clock.lap();
        Ok(())
    }

    /// Runs a stage on a thread of its own.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        stage: &str,
        task: impl FnOnce(&E) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, String> {
        let (engine, span) = (Arc::clone(&self.engine), tracing::Span::current());
        match tokio::task::spawn_blocking(move || span.in_scope(|| task(&engine))).await {
            Ok(result) => result.map_err(|error| format!("{stage}: {error}")),
            Err(panic) => Err(format!("{stage}: {panic}")),
        }
    }
}

/// Times the stages of an attempt.
struct Stopwatch(Instant);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now())
    }

    /// The milliseconds since the last lap.
    fn lap(&mut self) -> u64 {
        millis(std::mem::replace(&mut self.0, Instant::now()).elapsed())
    }
}
