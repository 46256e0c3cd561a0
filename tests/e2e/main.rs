//! The `tenfold` binary on Filecoin's real 2 KiB circuit, judged by the stock crates.

mod aggregate;
mod bridges;
mod cluster;
mod commands;
mod machines;
mod openapi;
mod rig;
mod serve;
mod simulator;
mod stock;
mod submit;
mod support;
