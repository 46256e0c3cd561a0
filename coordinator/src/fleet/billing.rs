//! How much of a worker's time each of its proofs is billed, by the coordinator's clock alone.
//!
//! The time from one proof to the next adds up to the time that the worker was busy. But sealing proofs
//! arrive in bunches, whose first would pay for all. So each is billed about the worker's mean, out of
//! the busy time that is still unbilled.

use std::time::Duration;

use tenfold_common::ids::CircuitId;
use tenfold_common::time::{Timestamp, millis};

use super::Worker;
use crate::job::Bill;

/// Each proof also pays off one part in this many of the unbilled time, so that none stays unbilled.
const INSTALMENTS: i64 = 64;

/// The most that a partition can cost. A worker names its own price, and must not overflow a sum.
const MAX_NANOS: f64 = 5e12;

impl Worker {
    /// The bill for a proof that arrives `took` after its claim.
    pub fn bill(&self, circuit: &CircuitId, took: Duration, now: Timestamp) -> Bill {
        let own = self.own_time(circuit, took, now);
        let mut time_ms = millis(own);
        if !circuit.kind().is_post() {
            let mut mean = self
                .proof_intervals
                .get(circuit)
                .copied()
                .unwrap_or_default();
            mean.note(own);
            let due = mean
                .millis()
                .saturating_add_signed(self.unbilled_ms / INSTALMENTS);
            time_ms = due.min(time_ms.saturating_add_signed(self.unbilled_ms));
        }
        let per_hour = self.price_per_hour.map_or(0.0, |price| price.amount());
        let nanos = (per_hour * time_ms as f64 / 3600e3 * 1e9)
            .min(MAX_NANOS)
            .round() as u64;
        Bill { time_ms, nanos }
    }

    /// Notes that `bill` was stored for a proof. This comes before [`Worker::note_proof`].
    pub fn note_bill(&mut self, circuit: &CircuitId, took: Duration, bill: Bill, now: Timestamp) {
        if !circuit.kind().is_post() {
            let own = millis(self.own_time(circuit, took, now));
            self.unbilled_ms += own as i64 - bill.time_ms as i64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Identity;

    const SECOND: Duration = Duration::from_secs(1);

    /// The bills of 200 batches of four proofs, each of which takes 4 s after `load` seconds at the start.
    fn bills(load: u32, price: &str) -> Vec<Bill> {
        let identity = Identity::new("a".parse().unwrap(), "b".parse().unwrap());
        let (start, circuit) = (Timestamp(1 << 40), &"c".parse().unwrap());
        let mut worker = Worker::new(identity, start);
        worker.price_per_hour = price.parse().ok();
        let bill = |proof: u32| {
            let now = start + SECOND * (load + 4 * (proof / 4 + 1));
            let took = if proof < 8 {
                now.since(start)
            } else {
                8 * SECOND
            };
            let bill = worker.bill(circuit, took, now);
            worker.note_bill(circuit, took, bill, now);
            worker.note_proof(circuit, took, now);
            bill
        };
        (0..800).map(bill).collect()
    }

    #[test]
    fn the_bills_add_up_to_the_busy_time_and_a_batch_shares_its_time() {
        for load in [0, 40] {
            let bills = bills(load, "3.6");
            let total: u64 = bills.iter().map(|it| it.time_ms).sum();
            assert_eq!(total, u64::from(800 + load) * 1000);
            for bill in &bills[400..] {
                assert!((800..=1100).contains(&bill.time_ms), "{bill:?}");
                assert_eq!(bill.nanos, bill.time_ms * 1000);
            }
        }
    }

    #[test]
    fn no_price_costs_nothing_and_an_absurd_one_is_capped() {
        assert_eq!(bills(0, "")[799].nanos, 0);
        assert_eq!(bills(0, "1e9")[799].nanos, MAX_NANOS as u64);
    }
}
