//! End-to-end tests of the `tenfold` binary on Filecoin's real 2 KiB circuit. Results are checked
//! with the stock crates, that is, upstream Filecoin's own.
//!
//! PoRep's key and each proof with it cost about a minute of CPU, so only ignored tests make them. The
//! others use [`support::SMALL_CIRCUIT`] or [`simulator::Simulator`].

mod aggregate;
mod autoscale;
mod bridges;
mod cold_start;
mod commands;
mod connections;
mod curio_calls;
mod curio_client;
mod derived;
mod deriving;
mod forms;
mod kinds;
mod listening;
mod machines;
mod mistakes;
mod node_checks;
mod serve;
mod serve_with_workers;
mod simulator;
mod stock;
mod stock_snap;
mod support;
mod tokens;
mod with_services;
