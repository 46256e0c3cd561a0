//! The `tenfold` binary on Filecoin's real 2 KiB circuit, judged by the stock crates.

mod cluster;
mod commands;
mod serve;
mod stock;
mod support;
