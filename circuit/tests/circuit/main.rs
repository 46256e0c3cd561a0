//! Tests of the circuit crate, with the stock crates as the reference.

mod any;
mod forms;
mod intake;
mod mutations;
mod pce;
mod post;
mod requests;
mod sample_data;
mod samples;
mod snap;
mod witness;
