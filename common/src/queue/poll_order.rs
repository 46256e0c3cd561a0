//! The order in which a worker polls its queues.

use std::cmp::Reverse;

use super::QueueId;
use crate::ids::CircuitId;

/// Priority order with ageing: the most urgent queue comes first, but none is passed over for ever.
///
/// This only decides which message the worker takes. The coordinator chooses the partition, by rules
/// that this order imitates, so that the message and the grant usually belong to the same queue.
/// A coordinator of release 0.1.0 grants the very partition that the message names.
#[derive(Clone, Debug)]
pub struct PollOrder {
    /// Each queue in polling order, with the number of messages taken since it was last polled.
    queues: Vec<(QueueId, u32)>,
    preferred: Option<CircuitId>,
}

impl PollOrder {
    /// A queue that was passed over this many times in a row is polled first.
    pub const MAX_PASSED_OVER: u32 = 32;

    /// An order over every queue of `circuits`.
    pub fn new(circuits: &[CircuitId]) -> Self {
        let queues = QueueId::all(circuits).into_iter().map(|queue| (queue, 0));
        Self {
            queues: queues.collect(),
            preferred: None,
        }
    }

    /// The queues, in the order in which to poll them for the next message.
    pub fn order(&self) -> Vec<QueueId> {
        self.queues.iter().map(|(queue, _)| queue.clone()).collect()
    }

    /// Notes that a message came from `source`, which means that the queues before it were empty.
    pub fn took(&mut self, source: &QueueId) {
        let Some(place) = self.queues.iter().position(|(queue, _)| queue == source) else {
            return;
        };
        for (index, (_, passed)) in self.queues.iter_mut().enumerate() {
            *passed = if index <= place { 0 } else { *passed + 1 };
        }
        self.sort();
    }

    /// Within each priority, polls the queue of `circuit` first. Otherwise circuits take turns.
    #[doc(hidden)]
    pub fn prefer(&mut self, circuit: &CircuitId) {
        self.preferred = Some(circuit.clone());
        self.sort();
    }

    fn sort(&mut self) {
        self.queues.sort_by_key(|(queue, passed)| {
            let overdue = passed.saturating_sub(Self::MAX_PASSED_OVER - 1);
            let is_preferred = self.preferred.as_ref() == Some(&queue.circuit);
            Reverse((overdue, queue.priority, is_preferred, *passed))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Priority;

    /// The queues that `count` messages come from, when only those that are `full` have any.
    fn takes(order: &mut PollOrder, count: usize, full: impl Fn(&QueueId) -> bool) -> Vec<QueueId> {
        let take = |_| {
            let queue = order.order().into_iter().find(&full).unwrap();
            order.took(&queue);
            queue
        };
        (0..count).map(take).collect()
    }

    #[test]
    fn urgent_work_overtakes_a_backlog_at_once() {
        let mut order = PollOrder::new(&["a".parse().unwrap()]);
        takes(&mut order, 100, |queue| queue.priority == Priority::Normal);
        let urgent = takes(&mut order, 10, |queue| queue.priority >= Priority::Normal);
        assert!(urgent.iter().all(|q| q.priority == Priority::Critical));
    }

    #[test]
    fn no_queue_starves_and_circuits_take_turns() {
        let circuits = ["a".parse().unwrap(), "b".parse().unwrap()];
        let taken = takes(&mut PollOrder::new(&circuits), 400, |_| true);
        assert_ne!(taken[0].circuit, taken[1].circuit);
        for window in taken.windows(PollOrder::MAX_PASSED_OVER as usize + 8) {
            assert!(QueueId::all(&circuits).iter().all(|q| window.contains(q)));
        }
    }

    #[test]
    fn a_preferred_circuit_comes_first_until_another_is_overdue() {
        let circuits = ["a".parse().unwrap(), "b".parse().unwrap()];
        let mut order = PollOrder::new(&circuits);
        order.prefer(&circuits[1]);
        let taken = takes(&mut order, 40, |queue| queue.priority == Priority::Normal);
        let other = taken.iter().position(|queue| queue.circuit == circuits[0]);
        assert_eq!(other, Some(PollOrder::MAX_PASSED_OVER as usize));
    }
}
