//! The circuit crate, judged by the stock crates.

mod intake;
mod pce;
mod samples;
mod witness;
