//! The worker: it pulls partitions, holds their leases and proves them.
//!
//! Three things run side by side. The *pulse* sends heartbeats. The *puller* claims a partition
//! whenever one of a fixed number of slots is free. Each claim starts an *attempt*, which keeps
//! its slot from the download to the end of proving. With more slots than the devices can prove at
//! once, the next witnesses are ready before a device asks for them, and verifying, uploading and
//! reporting hold up nothing.

mod attempt;
mod devices;
mod engine;
mod leases;
mod metrics;
mod puller;
mod pulse;
mod slots;
mod worker;

pub use engine::{Device, Engine, EngineError, Proved};
pub use metrics::WorkerMetrics;
pub use worker::{Worker, WorkerError, WorkerOptions};
