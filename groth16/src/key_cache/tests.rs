//! The cache's rules. Each caller is a thread that stops in its load and in its work until the test
//! lets it go on, so nothing here depends on timing.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rand::{Rng, SeedableRng};

use super::*;

#[derive(Debug, PartialEq)]
enum Event {
    Loading,
    Working,
}

enum Outcome {
    Succeed,
    Fail,
    Panic,
}

struct Caller {
    events: Receiver<Event>,
    outcomes: Sender<Outcome>,
    thread: JoinHandle<std::result::Result<(), ()>>,
}

impl Caller {
    fn start(cache: &Arc<Lru<()>>, index: usize) -> Caller {
        let ((report, events), (outcomes, told)) = (mpsc::channel(), mpsc::channel());
        let stop_in = move |event| {
            report.send(event).unwrap();
            match told.recv().unwrap() {
                Outcome::Succeed => Ok(()),
                Outcome::Fail => Err(()),
                Outcome::Panic => panic!("as the test asked"),
            }
        };
        let cache = cache.clone();
        let call = move || {
            cache.with(
                index,
                || stop_in(Event::Loading),
                |_| stop_in(Event::Working),
            )?
        };
        Caller {
            events,
            outcomes,
            thread: thread::spawn(call),
        }
    }

    /// The time limit only turns a deadlock into a failure.
    #[track_caller]
    fn reaches(self, event: Event) -> Caller {
        assert_eq!(self.events.recv_timeout(Duration::from_secs(60)), Ok(event));
        self
    }

    #[track_caller]
    fn finishes_loading(self) -> Caller {
        self.outcomes.send(Outcome::Succeed).unwrap();
        self.reaches(Event::Working)
    }

    #[track_caller]
    fn loads(self) -> Caller {
        self.reaches(Event::Loading).finishes_loading()
    }

    #[track_caller]
    fn ends(self, outcome: Outcome) {
        let expected = match outcome {
            Outcome::Succeed => Some(Ok(())),
            Outcome::Fail => Some(Err(())),
            Outcome::Panic => None,
        };
        self.outcomes.send(outcome).unwrap();
        assert_eq!(self.thread.join().ok(), expected);
    }
}

/// A cache in which the listed entries have been used, in that order.
fn cache(capacity: usize, sizes: &[usize], used: &[usize]) -> Arc<Lru<()>> {
    let cache = Lru::new(capacity, sizes);
    for &index in used {
        cache.with(index, || Ok::<_, ()>(()), |_| ()).unwrap();
    }
    Arc::new(cache)
}

#[test]
fn a_load_holds_up_neither_other_keys_nor_the_list() {
    let cache = cache(3, &[1, 1, 1], &[0]);
    let slow = Caller::start(&cache, 1).reaches(Event::Loading);
    assert_eq!(cache.loaded(), [0]);
    let on_a_loaded_key = Caller::start(&cache, 0).reaches(Event::Working);
    on_a_loaded_key.ends(Outcome::Succeed);
    Caller::start(&cache, 2).loads().ends(Outcome::Succeed);
    slow.finishes_loading().ends(Outcome::Succeed);
    assert_eq!(cache.loaded(), [0, 2, 1]);
}

#[test]
fn two_callers_share_one_load() {
    let cache = cache(1, &[1], &[]);
    let first = Caller::start(&cache, 0).reaches(Event::Loading);
    let second = Caller::start(&cache, 0);
    cache.wait_for(0, 2, false);
    let first = first.finishes_loading();
    second.reaches(Event::Working).ends(Outcome::Succeed);
    first.ends(Outcome::Succeed);
}

#[test]
fn after_a_failed_load_the_next_caller_tries_and_the_room_is_free() {
    for outcome in [Outcome::Fail, Outcome::Panic] {
        let cache = cache(2, &[1, 1, 1], &[0]);
        let first = Caller::start(&cache, 1).reaches(Event::Loading);
        let second = Caller::start(&cache, 1);
        cache.wait_for(1, 2, false);
        first.ends(outcome);
        second.reaches(Event::Loading).ends(Outcome::Fail);
        assert_eq!(cache.loaded(), [0]);
        Caller::start(&cache, 2).loads().ends(Outcome::Succeed);
        assert_eq!(cache.loaded(), [0, 2]);
    }
}

#[test]
fn an_eviction_waits_for_running_proofs_and_admits_no_new_ones() {
    let cache = cache(2, &[1, 1, 1], &[0, 1]);
    let running = Caller::start(&cache, 0).reaches(Event::Working);
    let on_the_other_key = Caller::start(&cache, 1).reaches(Event::Working);
    let evictor = Caller::start(&cache, 2);
    cache.wait_for(0, 1, true);
    let late = Caller::start(&cache, 0);
    cache.wait_for(0, 2, true);
    assert_eq!(cache.loaded(), [1]);
    let unaffected = Caller::start(&cache, 1).reaches(Event::Working);
    unaffected.ends(Outcome::Succeed);
    on_the_other_key.ends(Outcome::Succeed);

    running.ends(Outcome::Panic);
    let evictor = evictor.loads();
    late.loads().ends(Outcome::Succeed);
    evictor.ends(Outcome::Succeed);
    assert_eq!(cache.loaded(), [2, 0]);
}

#[test]
fn all_who_waited_for_a_load_use_it_before_it_is_evicted() {
    let cache = cache(1, &[1, 1], &[]);
    let loader = Caller::start(&cache, 0).reaches(Event::Loading);
    let waiter = Caller::start(&cache, 0);
    cache.wait_for(0, 2, false);
    let evictor = Caller::start(&cache, 1);
    cache.wait_for(0, 2, true);
    loader.finishes_loading().ends(Outcome::Succeed);
    waiter.reaches(Event::Working).ends(Outcome::Succeed);
    evictor.loads().ends(Outcome::Succeed);
}

#[test]
fn a_victim_whose_load_fails_gives_way_to_the_evictor() {
    let cache = cache(1, &[1, 1], &[]);
    let loader = Caller::start(&cache, 0).reaches(Event::Loading);
    let waiter = Caller::start(&cache, 0);
    cache.wait_for(0, 2, false);
    let evictor = Caller::start(&cache, 1);
    cache.wait_for(0, 2, true);
    loader.ends(Outcome::Fail);
    evictor.loads().ends(Outcome::Succeed);
    waiter.loads().ends(Outcome::Succeed);
}

#[test]
fn no_key_is_evicted_needlessly() {
    let small_and_large = cache(6, &[1, 5, 5], &[0, 1, 2]);
    assert_eq!(small_and_large.loaded(), [0, 2]);

    let cache = cache(2, &[1, 1, 1], &[0]);
    let busy = Caller::start(&cache, 0).reaches(Event::Working);
    Caller::start(&cache, 1).loads().ends(Outcome::Succeed);
    Caller::start(&cache, 2).loads().ends(Outcome::Succeed);
    assert_eq!(cache.loaded(), [0, 2]);
    busy.ends(Outcome::Succeed);
}

#[test]
fn values_never_exceed_the_capacity_under_random_calls() {
    struct Value<'a>(usize, &'a AtomicUsize);

    impl Drop for Value<'_> {
        fn drop(&mut self) {
            thread::yield_now();
            self.1.fetch_sub(self.0, SeqCst);
        }
    }

    let (capacity, sizes, taken) = (6, [1, 2, 3, 4, 6], AtomicUsize::new(0));
    let cache = Lru::new(capacity, &sizes);
    let call_at_random = |seed| {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        for _ in 0..200 {
            let (index, fails) = (rng.gen_range(0..sizes.len()), rng.gen_ratio(1, 5));
            let load = || {
                let value = Value(sizes[index], &taken);
                assert!(taken.fetch_add(value.0, SeqCst) + value.0 <= capacity);
                thread::yield_now();
                if fails { Err(()) } else { Ok(value) }
            };
            let size = cache.with(index, load, |value| value.0);
            assert!(size == Ok(sizes[index]) || fails);
        }
    };
    thread::scope(|scope| {
        for seed in 0..6 {
            scope.spawn(move || call_at_random(seed));
        }
    });
    let loaded: usize = cache.loaded().iter().map(|&index| sizes[index]).sum();
    assert_eq!(loaded, taken.load(SeqCst));
}

fn without_multiples((whole, least): (usize, usize)) -> Needs {
    Needs {
        fastest: whole,
        whole,
        least,
    }
}

#[test]
fn a_key_gets_room_for_its_multiples_only_if_that_causes_no_eviction() {
    let needs = [(2, 2), (70, 60), (45, 40)].map(|(fastest, whole)| Needs {
        fastest,
        whole,
        least: 2,
    });
    let shares = |budget| plan(&needs, &[true, false, false], budget).unwrap().shares;
    assert_eq!(shares(117), [2, 70, 45]);
    assert_eq!(shares(116), [2, 60, 40]);
    assert_eq!(shares(102), [2, 60, 40]);
    assert_eq!(shares(101), [2, 70, 45]);
    assert_eq!(shares(72), [2, 70, 45]);
    assert_eq!(shares(71), [2, 60, 45]);
    // The key that streams leaves room for the other's 40, and no more.
    assert_eq!(shares(52), [2, 10, 40]);
}

#[test]
fn a_key_that_streams_leaves_room_for_small_ones_if_it_can() {
    let needs = [(2, 1), (3, 1), (66, 11)].map(without_multiples);
    let shares = |budget| plan(&needs, &[false; 3], budget).unwrap().shares;
    assert_eq!(shares(78), [2, 3, 66]);
    assert_eq!(shares(22), [2, 3, 17]);
    assert_eq!(shares(14), [2, 3, 14]);
}

#[test]
fn a_pinned_key_has_room_beside_each_other_key() {
    let needs = [(2, 1), (66, 11), (74, 10)].map(without_multiples);
    let plan =
        |budget| plan(&needs, &[true, false, false], budget).map(|it| (it.shared, it.shares));
    assert_eq!(plan(76), Ok((74, vec![2, 66, 74])));
    assert_eq!(plan(75), Ok((73, vec![2, 66, 73])));
    assert_eq!(plan(13), Ok((11, vec![2, 11, 11])));
    assert_eq!(plan(12), Err(13));
}
