//! How the engine reports its slow steps, without knowing what shows them.

/// Something that shows progress. Several steps may run at once, on different threads.
pub trait Progress: Sync {
    /// Begins a step, such as "loading the 32GiB key". The step ends when the result is dropped.
    fn start(&self, label: &str) -> Box<dyn Step>;
}

/// A step that is under way. One whose length is unknown gets no calls.
pub trait Step: Send + Sync {
    /// Reports that `done` of `total` items are finished.
    fn items(&self, done: u64, total: u64);

    /// Reports that `done` bytes are finished, and the total if it is known.
    fn bytes(&self, done: u64, total: Option<u64>);
}

/// Shows nothing.
#[derive(Clone, Copy, Debug)]
pub struct NoProgress;

impl Progress for NoProgress {
    fn start(&self, _: &str) -> Box<dyn Step> {
        Box::new(NoProgress)
    }
}

impl Step for NoProgress {
    fn items(&self, _: u64, _: u64) {}

    fn bytes(&self, _: u64, _: Option<u64>) {}
}

/// Runs `work` as a step. It gets the callback through which the prover counts a key's bytes.
pub(crate) fn step<T>(
    progress: &dyn Progress,
    label: &str,
    work: impl FnOnce(tenfold_groth16::Progress<'_>) -> T,
) -> T {
    let step = progress.start(label);
    work(&|done, total| step.bytes(done, Some(total)))
}
