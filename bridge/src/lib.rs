//! Bridges from a storage provider's node software to a tenfold cluster.
//!
//! Curio, Lotus and Damocles can each hand a sector's commit phase 2 (C2) to an external prover, and
//! each has its own protocol for that. The modules [`curio`], [`lotus`] and [`damocles`] serve those
//! protocols. All three pass the input, which is the output of commit phase 1 (a "C1"), to a
//! [`Bridge`], which submits it to a coordinator and waits for the proof. Curio and Damocles also
//! send SnapDeals, WindowPoSt and WinningPoSt that way. [`lotus_worker`] joins a Lotus
//! miner as one of its workers, and so gets all four kinds.
//!
//! An error is costly for a node: it counts against the sector, or makes the node give the sector
//! up. So a bridge *holds* a call, keeping it open and retrying, through every outage or full quota.
//! It returns a [`Failure`] only when waiting cannot help. A PoSt has a deadline, so its call is
//! never held.
//!
//! # Example
//!
//! Ask for a proof. This input is cut short, so the bridge refuses it before it calls the cluster.
//!
//! ```
//! use bytes::Bytes;
//! use tenfold_bridge::{Bridge, BridgeOptions, Failure, ProofRequest};
//! use tenfold_client::Client;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new("http://127.0.0.1:7710", None)?;
//! let bridge = Bridge::new(client, &BridgeOptions::default());
//!
//! let c1 = Bytes::from(r#"{"registered_proof": "StackedDrg2KiBV1_1", "vanilla_proofs": {"#);
//! let outcome = bridge.prove(ProofRequest::from(c1)).await;
//! match &outcome {
//!     Ok(proved) => println!("job {} gave {} bytes", proved.job.id, proved.proof.len()),
//!     Err(failure) => println!("no proof: {failure}"),
//! }
//! assert!(matches!(outcome, Err(Failure::Refused(_))));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod bridge;
mod callers;
mod compat;
mod coverage;
pub mod curio;
pub mod damocles;
mod failure;
mod hold;
mod limits;
pub mod lotus;
pub mod lotus_worker;
mod metrics;
mod post;
mod sectors;
mod task;
mod test_keys;

pub use bridge::{Bridge, BridgeOptions, ProofRequest, Proved};
#[allow(deprecated)]
pub use compat::Order;
pub use failure::Failure;
pub use sectors::ReadOptions;

/// The largest request, unless the caller gives another limit.
const DEFAULT_MAX_BODY: usize = 768 << 20;

/// The settings of a property test that gives the same result on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(14),
        failure_persistence: None,
        ..Default::default()
    }
}
