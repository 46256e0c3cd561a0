//! One module for each command.

pub mod autoscale;
pub mod bench;
pub mod bridge;
pub mod cancel;
pub mod completions;
pub mod coordinator;
pub mod demo;
pub mod doctor;
pub mod features;
pub mod keys;
pub mod prepare;
pub mod prove;
pub mod sample;
pub mod serve;
pub mod status;
pub mod submit;
pub mod tokens;
pub mod usage;
pub mod verify;
pub mod worker;
pub mod workers;
