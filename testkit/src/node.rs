//! What the `toy-node` program is told to be: the real coordinator or worker, on the toy circuit.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::ids::CircuitId;

use crate::toy::ToyEngine;

/// The variable that holds a [`Node`] as JSON.
pub const VARIABLE: &str = "TOY_NODE";

/// The variable that holds a [`ServeNode`] as JSON, in place of [`VARIABLE`].
pub const SERVE_VARIABLE: &str = "TOY_SERVE";

/// A coordinator and a worker in one process, on the embedded services, as in `tenfold serve`.
#[derive(Serialize, Deserialize)]
pub struct ServeNode {
    /// Its port.
    pub port: u16,
    /// Its data folder.
    pub folder: PathBuf,
    /// How it proves.
    pub engine: ToyEngine,
}

/// A process of a test cluster.
#[derive(Serialize, Deserialize)]
pub enum Node {
    /// A coordinator.
    Coordinator(CoordinatorNode),
    /// A worker.
    Worker(WorkerNode),
}

/// A coordinator's settings. Those of S3 come from the environment.
#[derive(Clone, Serialize, Deserialize)]
pub struct CoordinatorNode {
    /// Its port.
    pub port: u16,
    /// The circuit's id.
    pub circuit: CircuitId,
    /// RabbitMQ.
    pub amqp_url: String,
    /// Redis.
    pub redis_url: String,
    /// The object store.
    pub store_url: String,
    /// The length of a lease.
    pub lease: Duration,
    /// The certificate and key for HTTPS.
    pub tls: Option<(PathBuf, PathBuf)>,
}

/// A worker's settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerNode {
    /// Its name.
    pub name: String,
    /// The coordinators' URLs.
    pub coordinator: String,
    /// RabbitMQ, or nothing for the long poll.
    pub amqp_url: String,
    /// How it proves.
    pub engine: ToyEngine,
}
