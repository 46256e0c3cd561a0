//! Each of `pick`'s rules by itself. `simulation::ordering` runs them inside a coordinator.

use std::time::Duration;

use tenfold_common::ids::Priority::{self, Critical, High, Low, Normal};

use super::*;

const START: Timestamp = Timestamp(1_000_000_000);
const SECOND: Duration = Duration::from_secs(1);

fn circuit(name: &str) -> CircuitId {
    name.parse().unwrap()
}

/// A job that has waited since `age` seconds before the start.
fn waiting(name: &str, priority: Priority, age: u32) -> Candidate {
    let circuit = circuit(name);
    Candidate {
        job: JobId::first(&"a".parse().unwrap(), &circuit, &[age as u8; 32]),
        queue: QueueId { circuit, priority },
        is_retry: false,
        since: START - SECOND * age,
        turn: None,
    }
}

fn retry(name: &str, priority: Priority) -> Candidate {
    Candidate {
        is_retry: true,
        ..waiting(name, priority, 0)
    }
}

/// One worker, which started with the key of circuit `a` loaded.
struct Picker {
    keys: KeyUse,
    served_by_others: BTreeSet<CircuitId>,
    passed_over: PassedOver,
    now: Timestamp,
    policy: Policy,
}

impl Picker {
    fn new() -> Self {
        let mut keys = KeyUse::new(START);
        keys.report(vec![circuit("a")]);
        Self {
            keys,
            served_by_others: BTreeSet::new(),
            passed_over: PassedOver::default(),
            now: START,
            policy: Policy::default(),
        }
    }

    /// Picks and grants once, which takes a second. No candidate ever runs out.
    fn next(&mut self, candidates: &[Candidate]) -> usize {
        let context = Context {
            keys: &self.keys,
            served_by_others: &self.served_by_others,
            passed_over: &self.passed_over,
            now: self.now,
            policy: &self.policy,
        };
        let index = pick(candidates, &context).unwrap();
        let queue = &candidates[index].queue;
        let circuits = ["a", "b", "c"].map(circuit);
        self.passed_over
            .note(&candidates[index], candidates, &circuits);
        self.keys.granted(&queue.circuit, self.now);
        self.now = self.now + SECOND;
        index
    }

    /// The runs of equal choices in `count` picks, as the candidate's index and the run's length.
    fn runs(&mut self, candidates: &[Candidate], count: usize) -> Vec<(usize, usize)> {
        let picks: Vec<_> = (0..count).map(|_| self.next(candidates)).collect();
        let runs = picks.chunk_by(|a, b| a == b);
        runs.map(|run| (run[0], run.len())).collect()
    }
}

#[test]
fn urgency_comes_first_then_retries_then_age() {
    let mut candidates = vec![
        waiting("a", Low, 99),
        retry("a", Low),
        waiting("a", Normal, 1),
        waiting("a", Normal, 50),
        retry("a", Normal),
        waiting("a", High, 2),
        waiting("a", Critical, 0),
    ];
    while !candidates.is_empty() {
        assert_eq!(Picker::new().next(&candidates), candidates.len() - 1);
        candidates.pop();
    }
}

#[test]
fn a_less_urgent_queue_gets_one_turn_after_being_passed_over_32_times() {
    let candidates = [waiting("a", High, 0), waiting("a", Low, 0)];
    let runs = Picker::new().runs(&candidates, 66);
    assert_eq!(runs, [(0, 32), (1, 1), (0, 32), (1, 1)]);
}

#[test]
fn retries_that_keep_failing_do_not_starve_their_own_queue() {
    let candidates = [retry("a", Normal), waiting("a", Normal, 9)];
    let runs = Picker::new().runs(&candidates, 66);
    assert_eq!(runs, [(0, 32), (1, 1), (0, 32), (1, 1)]);
}

#[test]
fn a_queue_that_was_empty_has_saved_up_no_turn() {
    let (mut picker, candidates) = (Picker::new(), [waiting("a", High, 0), waiting("a", Low, 0)]);
    picker.runs(&candidates, 31);
    picker.runs(&candidates[..1], 100);
    assert_eq!(picker.runs(&candidates, 33), [(0, 32), (1, 1)]);
}

#[test]
fn a_worker_stays_on_its_key_until_each_other_circuit_has_waited_long_enough() {
    let candidates = [
        waiting("a", Normal, 0),
        waiting("b", Normal, 9000),
        waiting("c", Normal, 1),
    ];
    let runs = Picker::new().runs(&candidates, 1500);
    assert_eq!(runs, [(0, 300), (1, 300), (2, 300), (0, 300), (1, 300)]);
}

#[test]
fn the_wait_for_a_key_counts_from_the_arrival_of_the_work() {
    let mut picker = Picker::new();
    picker.runs(&[waiting("a", Normal, 0)], 1000);
    let late = Candidate {
        since: picker.now,
        ..waiting("b", Normal, 0)
    };
    let runs = picker.runs(&[waiting("a", Normal, 0), late], 301);
    assert_eq!(runs, [(0, 300), (1, 1)]);
}

#[test]
fn more_urgent_work_does_not_wait_for_its_key() {
    let candidates = [waiting("a", Normal, 9), waiting("b", High, 0)];
    assert_eq!(Picker::new().next(&candidates), 1);
}

#[test]
fn a_starving_queue_on_another_key_gets_its_turn_only_once_in_each_wait() {
    let candidates = [waiting("a", Normal, 0), waiting("b", Low, 0)];
    let runs = Picker::new().runs(&candidates, 603);
    assert_eq!(runs, [(0, 300), (1, 1), (0, 300), (1, 1), (0, 1)]);
}

#[test]
fn a_circuit_that_others_serve_draws_a_worker_only_if_it_has_fallen_behind() {
    for (age, expected) in [(0, &[(0, 400)][..]), (20, &[(0, 300), (1, 100)])] {
        let mut picker = Picker::new();
        picker.served_by_others.insert(circuit("b"));
        let candidates = [waiting("a", Normal, 10), waiting("b", Normal, age)];
        assert_eq!(picker.runs(&candidates, 400), expected);
    }
}

#[test]
fn with_both_keys_loaded_the_older_job_goes_first() {
    let mut picker = Picker::new();
    picker.keys.report(vec![circuit("a"), circuit("b")]);
    assert_eq!(
        picker.next(&[waiting("a", Normal, 1), waiting("b", Normal, 2)]),
        1
    );
    assert_eq!(
        picker.next(&[waiting("a", Normal, 3), waiting("b", Normal, 2)]),
        0
    );
}

#[test]
fn a_late_or_missing_report_does_not_undo_a_change_of_key() {
    let mut picker = Picker::new();
    picker.next(&[waiting("b", Normal, 0)]);
    for reported in [vec![circuit("a")], Vec::new(), vec![circuit("b")]] {
        picker.keys.report(reported);
        assert_eq!(
            picker.next(&[waiting("a", Normal, 9), waiting("b", Normal, 0)]),
            1
        );
    }
}

#[test]
fn a_post_goes_first_whatever_the_priorities_and_keys_and_gives_sealing_no_turn() {
    let candidates = [
        retry("a", Critical),
        waiting("snap-0", Critical, 9000),
        waiting("window-post-0", Low, 1),
        waiting("winning-post-0", Low, 0),
    ];
    assert_eq!(Picker::new().runs(&candidates, 400), [(3, 400)]);
    assert_eq!(Picker::new().runs(&candidates[..3], 400), [(2, 400)]);
}

#[test]
fn after_a_post_a_worker_goes_back_to_the_key_that_it_had() {
    let sealing = [waiting("a", Normal, 0), waiting("snap-0", Normal, 9)];
    let posts = ["window-post-0", "winning-post-0"];
    let mut picker = Picker::new();
    for post in posts {
        picker.next(&[waiting(post, Normal, 0)]);
        picker.keys.report(posts.map(circuit).into());
        assert_eq!(picker.next(&sealing), 0);
    }
    assert_eq!(picker.keys.changed_at(), None);
}
