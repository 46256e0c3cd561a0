//! All the faults, at random and overlapping, while jobs arrive and workers are preempted.
//!
//! `TENFOLD_SOAK_MINUTES` sets its length, and `TENFOLD_SEED` the order of its faults.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use tenfold_common::api::WorkerStatus;
use tenfold_testkit::Process;
use tokio::time::sleep;

use super::audit::{derived, nothing_is_open};
use super::setting;
use super::site::{Fault, Part, Site, client};
use crate::checks::{self, Job, submit};
use crate::health::observe::{Outside, Resources};

const SUBMIT_EVERY: Duration = Duration::from_secs(1);

/// The site, and the machines that come and go.
struct Saboteur {
    site: Site,
    ports: [u16; 2],
    rented: Vec<Process>,
    hired: usize,
    /// The faults that have yet to happen before any is repeated.
    deck: Vec<(Part, Fault)>,
    random: StdRng,
}

impl Saboteur {
    fn draw(&mut self) -> (Part, Fault) {
        if self.deck.is_empty() {
            for part in [
                Part::State,
                Part::Broker,
                Part::Store,
                Part::Disk,
                Part::Coordinator,
            ] {
                let faults = [Fault::Dead, Fault::Frozen, Fault::Refusing];
                self.deck.extend(faults.map(|fault| (part, fault)));
            }
            self.deck.shuffle(&mut self.random);
        }
        self.deck.pop().unwrap()
    }

    /// Reclaims a rented machine, with or without notice, and rents others under new names.
    async fn preempt(&mut self) {
        if !self.rented.is_empty() {
            let worker = self.rented.remove(0);
            if self.random.r#gen() {
                worker.signal("TERM");
                sleep(Duration::from_secs(1)).await;
            }
        }
        while self.rented.len() < 2 {
            self.hired += 1;
            let (name, engine) = (format!("rented-{}", self.hired), self.site.engine());
            self.rented
                .push(self.site.start_worker(&name, &self.ports, engine));
        }
    }

    /// One fault or two at once, and then the loss of some of Redis's keys.
    async fn strike(&mut self) {
        let mut faults = vec![self.draw()];
        // The coordinator's faults need the other parts: it starts on its disk, and is told of a feature
        // through Redis.
        let is_apart = |&(part, _): &(Part, Fault)| {
            part != faults[0].0 && ![part, faults[0].0].contains(&Part::Coordinator)
        };
        if self.deck.last().is_some_and(is_apart) && self.random.r#gen() {
            faults.push(self.draw());
        }
        let span = Duration::from_secs(self.random.gen_range(2..20));
        println!("{faults:?} for {span:?}");
        for &(part, fault) in &faults {
            self.site.set(part, fault, true);
        }
        sleep(span / 2).await;
        self.preempt().await;
        sleep(span / 2).await;
        for &(part, fault) in &faults {
            self.site.set(part, fault, false);
        }
        self.site.outside.shows_health().await;
        self.preempt().await;
        let keys = derived(&self.site.redis).into_keys();
        for key in keys.choose_multiple(&mut self.random, 3) {
            self.site.redis.command(&["DEL", &key]);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow: runs for ten minutes, and mounting a disk needs root"]
async fn every_job_is_done_and_nothing_grows() {
    let length = Duration::from_secs(60 * setting("TENFOLD_SOAK_MINUTES", 10));
    let seed = setting("TENFOLD_SEED", rand::random());
    println!("TENFOLD_SEED={seed}");
    let site = Site::start(true).await;
    // These two processes live through it all, and are the ones that are measured.
    let (coordinator, port) = site.start_peer();
    let ports = [site.node.port, port];
    let worker = site.start_worker("steady", &ports, site.engine());
    let client = &client(&ports);
    let mut saboteur = Saboteur {
        site,
        ports,
        rented: Vec::new(),
        hired: 0,
        deck: Vec::new(),
        random: StdRng::seed_from_u64(seed),
    };

    let (jobs, root) = (RefCell::new(Vec::<Job>::new()), Cell::new(0));
    let mut floors = Vec::new();
    // The first part fills the caches and the pools, and the rest must add nothing to them.
    for span in [length / 3, length - length / 3] {
        let (began, is_over) = (Instant::now(), Cell::new(false));
        let faults = async {
            while began.elapsed() < span {
                saboteur.strike().await;
            }
            is_over.set(true);
        };
        let arrivals = async {
            while !is_over.get() {
                root.set(root.get() + 1);
                let job = submit(client, root.get()).await;
                jobs.borrow_mut().push(job);
                sleep(SUBMIT_EVERY).await;
            }
        };
        tokio::join!(faults, arrivals);

        Outside::of(port).shows_health().await;
        for job in jobs.take() {
            job.proved(client).await;
        }
        nothing_is_open(&saboteur.site.redis).await;
        // Idle connections and threads are let go after 10 s.
        let (rest, pause) = (Duration::from_secs(20), async || {
            sleep(SUBMIT_EVERY / 4).await
        });
        floors.push(Resources::floor(&[&coordinator, &worker], rest, pause).await);
        println!(
            "{} jobs, {} rented workers: {:?}",
            root.get(),
            saboteur.hired,
            floors.last().unwrap()
        );
    }

    checks::worker(client, "steady", WorkerStatus::Active).await;
    let newest = format!("rented-{}", saboteur.hired);
    checks::worker(client, &newest, WorkerStatus::Active).await;
    Resources::assert_flat(&floors[0], &floors[1]);
    for (earlier, later) in floors[0].iter().zip(&floors[1]) {
        let is_flat = later.resident_kib <= earlier.resident_kib * 5 / 4;
        assert!(is_flat, "{earlier:?} grew to {later:?}");
    }
}
