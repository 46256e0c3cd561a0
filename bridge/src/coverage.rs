//! Whether the cluster could prove a PoSt now, and the alarm that sounds when it could not.
//!
//! A coordinator accepts a job as soon as it has the verifying key. Only a live worker with the
//! proving key shows that the job would be proved.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tenfold_circuit::{CircuitSpec, Kind, SectorSize};
use tenfold_client::Client;
use tenfold_common::api::{CircuitQueue, QueueView};
use tokio::time::{Instant, sleep};

use crate::test_keys;

/// How often the alarm asks the coordinator about its workers.
const POLL: Duration = Duration::from_secs(5);

/// How often the alarm repeats itself while nothing changes.
const REMINDER: Duration = Duration::from_secs(300);

/// Both kinds of PoSt.
pub(crate) const POSTS: &[Kind] = &[Kind::WindowPost, Kind::WinningPost];

pub(crate) struct Coverage {
    allows_test_keys: bool,
    sizes: Mutex<Sizes>,
}

/// The sector sizes of the node's calls so far. Nothing else tells the bridge which it has.
#[derive(Default)]
struct Sizes {
    of_posts: BTreeSet<SectorSize>,
    /// It counts only until the first PoSt, since it may be another provider's, or only a trial.
    of_last_sector: Option<SectorSize>,
}

impl Coverage {
    pub fn new(allows_test_keys: bool) -> Self {
        Self {
            allows_test_keys,
            sizes: Mutex::default(),
        }
    }

    fn sizes(&self) -> MutexGuard<'_, Sizes> {
        self.sizes.lock().expect("nothing panics under this lock")
    }

    /// Notes a call that was not refused.
    pub fn note_call(&self, circuit: CircuitSpec) {
        let (mut sizes, size) = (self.sizes(), circuit.sector_size());
        match circuit.kind().is_post() {
            true => sizes.of_posts.extend([size]),
            false => sizes.of_last_sector = Some(size),
        }
    }

    fn needed_sizes(&self) -> BTreeSet<SectorSize> {
        let sizes = self.sizes();
        match sizes.of_posts.is_empty() {
            true => sizes.of_last_sector.into_iter().collect(),
            false => sizes.of_posts.clone(),
        }
    }

    /// Says why the cluster could not prove this circuit for the node, if it could not. A sector can
    /// wait for a worker, and its job may be what starts one.
    pub fn check(&self, queue: &QueueView, circuit: CircuitSpec) -> Result<(), String> {
        let needs_real_key = !self.allows_test_keys && test_keys::would_reach_the_chain(circuit);
        match find(queue, circuit) {
            None => Err(format!("the coordinator lacks the {circuit} verifying key")),
            Some(served) if served.test_key && needs_real_key => Err(test_keys::objection(circuit)),
            Some(served) if served.workers == 0 && circuit.kind().is_post() => {
                Err(format!("no live worker holds the {circuit} key"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Why each PoSt that the node may need would fail. Before its first call, any size is enough.
    fn gaps(&self, queue: &QueueView, kinds: &[Kind]) -> Vec<String> {
        let sizes = self.needed_sizes();
        let of_kind = |kind: Kind| -> Vec<String> {
            let circuit = |size| CircuitSpec::new(kind, size);
            if !sizes.is_empty() {
                let gap = |&size| self.check(queue, circuit(size)).err();
                return sizes.iter().filter_map(gap).collect();
            }
            let is_live = |it: &CircuitSpec| find(queue, *it).is_some_and(|it| it.workers > 0);
            let live = SectorSize::ALL.map(circuit).into_iter().filter(is_live);
            let verdicts: Vec<_> = live.map(|it| self.check(queue, it)).collect();
            match verdicts.iter().any(Result::is_ok) {
                true => Vec::new(),
                false if verdicts.is_empty() => {
                    vec![format!("no live worker holds a {} key", kind.title())]
                }
                false => verdicts.into_iter().filter_map(Result::err).collect(),
            }
        };
        kinds.iter().copied().flat_map(of_kind).collect()
    }

    /// Logs an error whenever a PoSt of these kinds would not be proved. `consequence` says what would
    /// become of it.
    pub async fn watch(&self, client: &Client, kinds: &[Kind], consequence: &str) -> Infallible {
        let titles: Vec<_> = kinds.iter().map(|kind| kind.title()).collect();
        let mut reported: Option<(Vec<String>, Instant)> = None;
        loop {
            let gaps = match client.queue().await {
                Ok(queue) => self.gaps(&queue, kinds),
                Err(error) => vec![error.to_string()],
            };
            let is_news = reported.as_ref().is_none_or(|(known, at)| {
                *known != gaps || (!gaps.is_empty() && at.elapsed() >= REMINDER)
            });
            if is_news {
                match gaps.join("; ").as_str() {
                    "" => tracing::info!("live workers hold the {} keys", titles.join(" and ")),
                    why => tracing::error!("the cluster cannot prove PoSt: {why}. {consequence}"),
                }
                reported = Some((gaps, Instant::now()));
            }
            sleep(POLL).await;
        }
    }
}

/// The backlog of a circuit, whose id is its name and its key's digest.
fn find(queue: &QueueView, circuit: CircuitSpec) -> Option<&CircuitQueue> {
    let name = circuit.name();
    let name_of = |served: &&CircuitQueue| {
        let parts = served.circuit.as_str().rsplit_once('-');
        parts.is_some_and(|(prefix, _)| prefix == name)
    };
    queue.circuits.iter().find(name_of)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A cluster with these circuits, each with its number of workers and whether it has a test key.
    fn cluster(circuits: &[(&str, usize, bool)]) -> QueueView {
        let circuit = |&(name, workers, test_key): &(&str, _, _)| {
            json!({
                "circuit": format!("{name}-0123"), "workers": workers, "test_key": test_key,
                "queued": 0, "queued_by_priority": {}, "running": 0,
            })
        };
        let circuits: Vec<_> = circuits.iter().map(circuit).collect();
        serde_json::from_value(json!({"circuits": circuits})).unwrap()
    }

    #[test]
    fn a_verifying_key_without_a_worker_is_a_gap() {
        let queue = cluster(&[
            ("porep-32GiB", 9, false),
            ("window-post-2KiB", 0, false),
            ("window-post-32GiB", 1, false),
            ("winning-post-32GiB", 0, false),
        ]);
        let gaps = Coverage::new(false).gaps(&queue, POSTS);
        assert_eq!(gaps, ["no live worker holds a WinningPoSt key"]);
    }

    #[test]
    fn once_the_node_has_called_only_its_sizes_count() {
        let queue = cluster(&[
            ("window-post-32GiB", 1, false),
            ("window-post-64GiB", 0, false),
            ("winning-post-32GiB", 1, false),
        ]);
        let coverage = Coverage::new(false);
        assert!(coverage.gaps(&queue, POSTS).is_empty());
        coverage.note_call(CircuitSpec::porep(SectorSize::GiB64));
        assert_eq!(
            coverage.gaps(&queue, POSTS),
            [
                "no live worker holds the 64GiB WindowPoSt key",
                "the coordinator lacks the 64GiB WinningPoSt verifying key"
            ]
        );
        coverage.note_call(CircuitSpec::new(Kind::WinningPost, SectorSize::GiB32));
        coverage.note_call(CircuitSpec::porep(SectorSize::GiB64));
        assert!(coverage.gaps(&queue, POSTS).is_empty());
    }

    #[test]
    fn a_test_key_is_a_gap_only_at_the_chains_sizes_and_unless_allowed() {
        let queue = cluster(&[
            ("window-post-32GiB", 1, true),
            ("winning-post-2KiB", 1, true),
        ]);
        let gaps = Coverage::new(false).gaps(&queue, POSTS);
        assert!(
            matches!(&gaps[..], [gap] if gap.contains("32GiB WindowPoSt sectors with a test key"))
        );
        assert!(Coverage::new(true).gaps(&queue, POSTS).is_empty());
    }
}
