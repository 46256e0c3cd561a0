//! Forming batches from the proofs that are waiting.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};

/// A request to prove what `work` holds, which goes back with the outcome.
pub(super) struct Order<T, E> {
    pub work: T,
    pub is_urgent: bool,
    pub reply: Sender<(T, Result<(), E>)>,
}

/// Serves orders until their senders are gone. `take_turn` does one item's part of a batch.
///
/// A batch is whatever waits when the last one ends, up to `most`. An urgent order is a batch of
/// its own, and runs at the end of the turn in which it came.
pub(super) fn serve<T, E: Clone>(
    orders: Receiver<Order<T, E>>,
    most: usize,
    take_turn: impl FnMut(&mut [T], usize) -> Result<(), E>,
) {
    let mut server = Server {
        orders,
        waiting: VecDeque::new(),
        take_turn,
    };
    loop {
        if server.waiting.is_empty() {
            let Ok(order) = server.orders.recv() else {
                return;
            };
            server.waiting.push_back(order);
        }
        server.run_urgent();
        let count = server.waiting.len().min(most);
        let batch = server.waiting.drain(..count).collect();
        server.run(batch);
    }
}

struct Server<T, E, F> {
    orders: Receiver<Order<T, E>>,
    waiting: VecDeque<Order<T, E>>,
    take_turn: F,
}

impl<T, E: Clone, F: FnMut(&mut [T], usize) -> Result<(), E>> Server<T, E, F> {
    /// Only those that are here now, so that a stream of them cannot hold the others up for ever.
    fn run_urgent(&mut self) {
        let all = self.waiting.drain(..).chain(self.orders.try_iter());
        let (urgent, others): (VecDeque<_>, _) = all.partition(|order| order.is_urgent);
        self.waiting = others;
        for order in urgent {
            self.run(vec![order]);
        }
    }

    fn run(&mut self, batch: Vec<Order<T, E>>) {
        let (mut work, replies): (Vec<_>, Vec<_>) = batch
            .into_iter()
            .map(|order| (order.work, order.reply))
            .unzip();
        let outcome = (0..work.len()).try_for_each(|turn| {
            if turn > 0 {
                self.run_urgent();
            }
            (self.take_turn)(&mut work, turn)
        });
        for (work, reply) in work.into_iter().zip(replies) {
            // Only a caller that has panicked is not listening.
            let _ = reply.send((work, outcome.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// Serves the orders of `arrivals[0]`, with those of `arrivals[n]` coming during the nth turn.
    /// Capitals are urgent, and the turn of `x` fails. Gives the turns, and the orders that failed.
    fn run(most: usize, arrivals: &[&str]) -> (String, String) {
        let ((sender, orders), (reply, replies)) = (mpsc::channel(), mpsc::channel());
        let (mut sender, mut arrivals) = (Some(sender), arrivals.iter());
        let mut arrive = || {
            for work in arrivals.next().unwrap_or(&"").chars() {
                let order = Order {
                    work,
                    is_urgent: work.is_uppercase(),
                    reply: reply.clone(),
                };
                sender.as_ref().unwrap().send(order).unwrap();
            }
            sender.take_if(|_| arrivals.len() == 0);
        };
        let mut turns = Vec::new();
        arrive();
        serve(orders, most, |batch: &mut [char], turn| {
            turns.push(format!("{}/{}", batch[turn], batch.len()));
            arrive();
            if batch[turn] == 'x' { Err(()) } else { Ok(()) }
        });
        let failed = replies.try_iter().filter(|(_, outcome)| outcome.is_err());
        (turns.join(" "), failed.map(|(work, _)| work).collect())
    }

    #[test]
    fn a_batch_takes_what_waits_and_waits_for_nothing() {
        assert_eq!(run(3, &["a", "bcde"]).0, "a/1 b/3 c/3 d/3 e/1");
    }

    #[test]
    fn an_urgent_order_goes_first_and_interrupts_a_batch() {
        assert_eq!(run(4, &["abU"]).0, "U/1 a/2 b/2");
        assert_eq!(run(4, &["abc", "dU"]).0, "a/3 U/1 b/3 c/3 d/1");
    }

    #[test]
    fn urgent_orders_do_not_starve_a_batch() {
        assert_eq!(run(4, &["ab", "U", "V", "W"]).0, "a/2 U/1 b/2 V/1 W/1");
    }

    #[test]
    fn a_failure_ends_its_own_batch_only() {
        let (turns, failed) = run(3, &["axcd"]);
        assert_eq!((&*turns, &*failed), ("a/3 x/3 d/1", "axc"));
    }
}
