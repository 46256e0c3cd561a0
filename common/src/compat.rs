//! Released names that have since been replaced. Each forwards to its replacement.

#![allow(deprecated)]

/// A file to download.
#[deprecated(note = "renamed to `RemoteFile`")]
pub type Wanted = crate::download::RemoteFile;

/// Retry pauses, and a connection that reconnects.
pub mod backoff {
    use std::time::Duration;

    use backon::BackoffBuilder;

    /// A shared connection that is opened on first use, and again after it breaks.
    #[deprecated(note = "it is internal to tenfold, as `retry::Reconnecting`")]
    pub type Reconnecting<C> = crate::retry::Reconnecting<C>;

    /// Pauses that double up to a limit, with jitter.
    #[deprecated(note = "use the `backon` crate, as tenfold does with `retry::backoff()`")]
    #[derive(Clone, Debug, Default)]
    pub struct Backoff {
        // backon's iterator is not `Clone`, so this keeps a position in it instead.
        steps: u8,
    }

    impl Backoff {
        /// The next pause.
        pub fn step(&mut self) -> Duration {
            let pause = crate::retry::backoff().build().nth(self.steps.into());
            self.steps = self.steps.saturating_add(1);
            pause.expect("the schedule has no end")
        }

        /// Sleeps for the next pause.
        pub async fn wait(&mut self) {
            tokio::time::sleep(self.step()).await;
        }
    }
}

// These are re-exports, since `use Standing::Active` does not work through a type alias. The compiler
// cannot warn of a deprecated re-export.

pub mod api {
    #[doc(hidden)]
    pub use crate::api::WorkerStatus as Standing;
}

pub mod protocol {
    #[doc(hidden)]
    pub use crate::protocol::{HeartbeatResponse as Pulse, ObjectLocation as Link};
}

pub mod queue {
    #[doc(hidden)]
    pub use crate::queue::{ConsumerPriority as Appetite, PollOrder as Rota, QueueId as Lane};

    impl Rota {
        #[doc(hidden)]
        #[deprecated(note = "use `PollOrder::MAX_PASSED_OVER`")]
        pub const PATIENCE: u32 = Self::MAX_PASSED_OVER;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_released_backoff_still_grows_to_its_limit() {
        let mut backoff = crate::backoff::Backoff::default();
        let pauses: Vec<_> = (0..300).map(|_| backoff.step().as_millis()).collect();
        assert!((25..=50).contains(&pauses[0]));
        assert!(
            pauses[6..]
                .iter()
                .all(|pause| (1500..=3000).contains(pause))
        );
    }
}
