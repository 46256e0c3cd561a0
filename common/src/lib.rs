//! The types and services that tenfold's coordinator, workers and clients share.
//!
//! A *job* is one sector's proof. It is split into *partitions*, which workers prove independently.
//!
//! | Module | Holds |
//! |---|---|
//! | [`ids`] | Validated names of jobs, circuits, tokens and workers, and the kinds of proof |
//! | [`api`] | The bodies and queries of the public HTTP API |
//! | [`protocol`] | The messages between a worker and the coordinator |
//! | [`queue`] | The queue that tells workers of pending partitions: RabbitMQ, or in memory |
//! | [`objects`] | The object store for inputs and proofs: a cloud bucket, or a folder |
//! | [`download`] | Resumable downloads of large files, such as proving keys |
//!
//! # Example
//!
//! Name a job, and keep the input of its first partition in an object store.
//!
//! ```
//! use tenfold_common::ids::JobId;
//! use tenfold_common::objects::{Bucket, ObjectKey, Objects};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // The id is a hash, so the same input from the same submitter is the same job.
//! let (submitter, circuit) = ("curio".parse()?, "porep-2KiB-0a1b2c3d".parse()?);
//! let input_digest = [7; 32];
//! let job = JobId::first(&submitter, &circuit, &input_digest);
//! assert_eq!(job, JobId::first(&submitter, &circuit, &input_digest));
//!
//! // `Bucket::open` takes `s3://BUCKET/PREFIX` too.
//! let folder = tempfile::tempdir()?;
//! let store = Bucket::folder(folder.path())?;
//! let key = ObjectKey { folder: job.to_string(), name: "input-0".to_owned() };
//! store.put(&key, "partition 0".into()).await?;
//! assert_eq!(store.get(&key, 1024).await?, "partition 0");
//! # Ok(())
//! # }
//! ```

pub mod api;
pub mod codec;
mod compat;
pub mod download;
pub mod ids;
mod kind;
mod lookup;
pub mod metrics;
pub mod net;
pub mod objects;
#[doc(hidden)]
pub mod origin;
pub mod protocol;
pub mod queue;
#[doc(hidden)]
pub mod retry;
pub mod secret;
#[doc(hidden)]
pub mod spreadsheet;
pub mod text;
pub mod time;

pub use compat::backoff;

/// The settings of a property test that runs the same cases each time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        failure_persistence: None,
        ..Default::default()
    }
}
