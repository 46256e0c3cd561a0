//! tenfold's autoscaler. It follows the number of workers that a coordinator wants, by running one
//! shell command to rent a machine and another to give one back.
//!
//! Each round has four steps:
//!
//! 1. Ask the coordinator for the wanted workers and the fleet (`observation`).
//! 2. Decide what should happen to each machine (`planner`). That is pure, and tested by simulation.
//! 3. Write the machines' new records to the disk (`ledger`).
//! 4. Run the commands (`provider`), and drain workers.
//!
//! A machine is on record before it is rented, and until giving it back has succeeded. So the records
//! cover every machine that may exist, at whatever moment the process is killed.

mod autoscaler;
mod ledger;
mod machine;
mod observation;
mod planner;
mod provider;
#[cfg(test)]
mod simulation;

pub use autoscaler::{Autoscaler, Settings};
pub use ledger::LedgerError;
pub use machine::{InvalidPrefix, Prefix};
pub use planner::Limits;
pub use provider::Commands;
