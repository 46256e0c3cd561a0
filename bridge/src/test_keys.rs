//! Keeping a test key's proof from a node that would take it for a real one.
//!
//! The node would find the proof invalid, and Lotus reseals a sector after two of those. An error
//! costs the sector too, so the call is held. A PoSt's call is never held, and fails.

use std::time::Duration;

use tenfold_circuit::{CircuitSpec, SectorSize};
use tenfold_client::Client;
use tenfold_common::api::{CircuitQueue, JobView};
use tokio::time::{sleep, timeout};

use crate::hold::Hold;
use crate::task::Task;

/// How often a held call asks which keys the cluster has.
const POLL: Duration = Duration::from_secs(10);

/// The queue does not show a change of the SRS, so a held C1 is submitted again after this time anyway.
const LONGEST_HOLD: Duration = Duration::from_secs(600);

/// Whether the main network has sectors of this size. The smaller sizes are only for trials.
pub(crate) fn would_reach_the_chain(circuit: CircuitSpec) -> bool {
    circuit.sector_size() >= SectorSize::GiB32
}

/// Why the node gets no proof, and what to do about it.
pub(crate) fn objection(circuit: CircuitSpec) -> String {
    format!(
        "the cluster proves {circuit} sectors with a test key, and the chain would reject the proof. \
         Give the cluster the ceremony's keys or, for a trial, start this bridge with --test-keys"
    )
}

/// Returns once it is worth submitting `task`, whose `job` has a test key, again.
pub(crate) async fn hold(client: &Client, job: &JobView, task: &Task, hold: Hold) {
    hold.record(objection(task.circuit));
    let is_unchanged = |served: &CircuitQueue| {
        served.circuit == job.circuit && (served.test_key || task.is_aggregated)
    };
    let key_changes = async {
        loop {
            sleep(POLL).await;
            if (client.queue().await).is_ok_and(|it| !it.circuits.iter().any(is_unchanged)) {
                return;
            }
        }
    };
    // Either way the input is submitted again, and its new job says which key it has.
    let _ = timeout(LONGEST_HOLD, key_changes).await;
}
