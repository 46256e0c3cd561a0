//! The circuit crate, judged by the stock crates.

mod forms;
mod intake;
mod mutations;
mod pce;
mod samples;
mod witness;
