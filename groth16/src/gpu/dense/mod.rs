//! Proving a *dense* circuit, whose variables are mostly full-width.
//!
//! Each query is then a large MSM, like the domain's. They run one after another in one set of
//! buckets, a chunk of the key at a time, so a chunk may as well come from elsewhere. Proofs have
//! nothing to share, and run one at a time on their callers' threads.

mod expander;
mod layout;
mod msm;
mod pipeline;
mod points;
mod witness;

use std::sync::Mutex;

use tenfold_kernels::{Gpu, Overtaking, Result, Stream};
use tenfold_pce::Witness;

use self::layout::{Layout, STAGING_BUFFERS};
use self::pipeline::Pipeline;
use self::points::{Points, Streamed};
use super::key::GpuKey;
use super::lock;
use super::tiers::{HostChunks, Overhead, TieredKey, Tiers};
use crate::Progress;
use crate::key::{ProvingKey, VerifyingKey};
use crate::memory::Budget;
use crate::scheme::Sum;
use crate::timings::Timings;

/// An urgent proof of up to this many rows overtakes other keys' kernels. A longer one must not, or
/// the short ones would have to share the GPU with it.
const MAX_OVERTAKING_DOMAIN: usize = 1 << 22;

/// The host memory for the witnesses that are under way, whose hashes are left to the GPU.
const HOST_BYTES_PER_ROW: usize = 8;

pub(crate) struct DenseProver {
    stream: Stream,
    overtaking: Option<Overtaking>,
    /// Ordinary proofs hold this throughout, so at most one of them is ahead of an urgent one.
    ordinary: Mutex<()>,
    /// Held by the proof that is to run next.
    next: Mutex<()>,
    pipeline: Mutex<Pipeline>,
}

fn overtakes(key: &ProvingKey) -> bool {
    key.scheme().domain() <= MAX_OVERTAKING_DOMAIN
}

impl DenseProver {
    /// The second caller's proof starts as soon as the first one's ends.
    pub const CONCURRENCY: usize = 2;

    /// The GPU memory that a prover takes with the whole key, or with none of it if it `streams`.
    pub fn bytes(key: &ProvingKey, streams: bool) -> usize {
        let layout = Layout::new(key, streams);
        let points = match streams {
            false => key.bytes(),
            true => Streamed::bytes(&layout),
        };
        points + Pipeline::bytes(key, &layout) + usize::from(overtakes(key)) * Overtaking::BYTES
    }

    /// Where each chunk of a key that streams goes. The budget is enough to stream it.
    pub fn plan(key: &ProvingKey, budget: Budget, held: &HostChunks) -> crate::Result<Tiers> {
        let overhead = Overhead {
            on_card: DenseProver::bytes(key, true),
            on_host: HOST_BYTES_PER_ROW * key.scheme().domain(),
            staging_buffers: STAGING_BUFFERS,
        };
        let chunks = Streamed::chunks(&Layout::new(key, true));
        Tiers::plan(key, chunks, overhead, budget, held)
    }

    /// Loads a key within a budget that is enough to stream it at least.
    pub fn load(
        gpu: &Gpu,
        key: &ProvingKey,
        budget: Budget,
        progress: Progress<'_>,
    ) -> crate::Result<(VerifyingKey, DenseProver)> {
        let (stream, streams) = (
            Stream::new(gpu)?,
            budget.bytes < DenseProver::bytes(key, false),
        );
        let layout = Layout::new(key, streams);
        let (verifying_key, pipeline) = if streams {
            let held = key.host_chunks();
            let tiers = DenseProver::plan(key, budget, &held)?;
            let points = TieredKey::load(gpu, key, tiers, held, |_, _, _, _| Ok(()), progress)?;
            let verifying_key = points.verifying_key.clone();
            let pipeline = Pipeline::new(&stream, key, layout, |layout, memory| {
                let streamed = Streamed::new(&stream, key, layout, points, memory)?;
                Ok(Points::Streamed(Box::new(streamed)))
            });
            (verifying_key, pipeline?)
        } else {
            let (verifying_key, points) = GpuKey::load(&stream, key, progress)?;
            let pipeline = Pipeline::new(&stream, key, layout, |_, _| Ok(Points::Resident(points)));
            (verifying_key, pipeline?)
        };
        stream.wait()?;
        let prover = DenseProver {
            stream,
            overtaking: overtakes(key).then(|| Overtaking::new(gpu)).transpose()?,
            ordinary: Mutex::default(),
            next: Mutex::default(),
            pipeline: Mutex::new(pipeline),
        };
        Ok((verifying_key, prover))
    }

    /// Each query's MSM, in the table's order. Unless the proof `blinds_a`, a query that serves only
    /// that gives the identity.
    pub fn sums(
        &self,
        witness: &Witness,
        blinds_a: bool,
        is_urgent: bool,
    ) -> Result<(Vec<Sum>, Timings)> {
        let _ordinary = (!is_urgent).then(|| lock(&self.ordinary));
        let mut pipeline = {
            let _next = lock(&self.next);
            lock(&self.pipeline)
        };
        let mut enqueue = |stream: &Stream| {
            // The next proof may use the other stream, so a failed one must leave no work behind.
            let enqueued = pipeline.enqueue(stream, witness, blinds_a);
            enqueued.inspect_err(|_| drop(stream.wait()))
        };
        match self.overtaking.as_ref().filter(|_| is_urgent) {
            Some(overtaking) => overtaking.run(enqueue)?,
            None => enqueue(&self.stream)?,
        }
        pipeline.finish()
    }
}
