//! Thread pools for CPU-heavy work. Intake and verifying each have their own, so that neither delays
//! the other or the async runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Error;

/// A rayon pool, which also takes the parallel work that its tasks start.
pub(crate) enum Pool {
    Threads(rayon::ThreadPool),
    /// The simulation has one thread.
    #[cfg(test)]
    Inline,
}

impl Pool {
    pub fn new(name: &'static str, threads: usize) -> Result<Self, Error> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(move |index| format!("{name}-{index}"))
            .build();
        let failed = |error| Error::Unable(format!("cannot start the {name} threads: {error}"));
        pool.map(Self::Threads).map_err(failed)
    }

    /// Runs `task` to its end, even if the caller leaves. The result is `None` if it panicked.
    pub async fn run<T>(&self, task: impl FnOnce() -> T + Send + 'static) -> Option<T>
    where
        T: Send + 'static,
    {
        let task = || catch_unwind(AssertUnwindSafe(task)).ok();
        match self {
            Self::Threads(pool) => {
                let (sender, receiver) = tokio::sync::oneshot::channel();
                pool.spawn(|| drop(sender.send(task())));
                receiver.await.ok().flatten()
            }
            #[cfg(test)]
            Self::Inline => task(),
        }
    }
}

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
