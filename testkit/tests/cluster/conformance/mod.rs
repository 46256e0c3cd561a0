//! One conformance suite for each service, run against its form in `serve` and its form in a cluster.

mod objects;
mod queue;
mod state;
