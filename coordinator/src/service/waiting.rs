//! The line in which long polls wait, and the tickets that wake them.
//!
//! It does for them what the broker does for the other workers. There is one ticket for each pending
//! partition, so a new job wakes ten polls however many wait. A ticket is only a reason to claim:
//! losing one delays work until the next count, and one too many costs a refused claim.

use std::collections::BTreeMap;

use tenfold_common::queue::QueueId;
use tokio::sync::oneshot;

/// Decides which poll gets a ticket. The least comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// Its worker holds no partition.
    Idle,
    Busy,
    /// It has room only for a critical partition. A critical ticket may be for any retry, which this
    /// poll could not use.
    CriticalOnly,
}

struct Waiter {
    queues: Vec<QueueId>,
    wake: oneshot::Sender<QueueId>,
}

#[derive(Default)]
pub(super) struct WaitingLine {
    tickets: BTreeMap<QueueId, u64>,
    /// By rank, and then by arrival.
    waiters: BTreeMap<(Rank, u64), Waiter>,
    arrivals: u64,
}

impl WaitingLine {
    /// Waits for a ticket of one of `queues`. Dropping the result leaves the line.
    pub fn join(&mut self, rank: Rank, queues: Vec<QueueId>) -> oneshot::Receiver<QueueId> {
        let (wake, woken) = oneshot::channel();
        self.arrivals += 1;
        let waiter = Waiter { queues, wake };
        self.waiters.insert((rank, self.arrivals), waiter);
        self.deal();
        woken
    }

    /// Replaces all the tickets by a new count.
    pub fn refill(&mut self, tickets: BTreeMap<QueueId, u64>) {
        self.tickets = tickets;
        self.waiters.retain(|_, waiter| !waiter.wake.is_closed());
        self.deal();
    }

    /// Takes back a ticket that another worker should have.
    pub fn give_back(&mut self, ticket: QueueId) {
        *self.tickets.entry(ticket).or_default() += 1;
        self.deal();
    }

    fn deal(&mut self) {
        let tickets = &mut self.tickets;
        tickets.retain(|_, count| *count > 0);
        if tickets.is_empty() {
            return;
        }
        let mut take = |queue: &&QueueId| {
            let count = tickets.get_mut(*queue).filter(|count| **count > 0);
            count.map(|count| *count -= 1).is_some()
        };
        let present = self.waiters.iter().filter(|(_, it)| !it.wake.is_closed());
        let dealt: Vec<_> = present
            .filter_map(|(place, waiter)| {
                Some((*place, waiter.queues.iter().find(&mut take)?.clone()))
            })
            .collect();
        for (place, ticket) in dealt {
            let waiter = self.waiters.remove(&place).expect("it was just read");
            // If it has left this very moment, the next count makes up for the ticket.
            let _ = waiter.wake.send(ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queues(circuit: &str) -> Vec<QueueId> {
        QueueId::all(&[circuit.parse().unwrap()])
    }

    #[test]
    fn each_ticket_wakes_one_poll_that_can_use_it_and_the_idle_come_first() {
        let (mut line, ticket) = (WaitingLine::default(), queues("a").remove(0));
        drop(line.join(Rank::Idle, queues("a")));
        let mut polls = [
            (Rank::Idle, "b"),
            (Rank::CriticalOnly, "a"),
            (Rank::Busy, "a"),
            (Rank::Idle, "a"),
            (Rank::Busy, "a"),
        ]
        .map(|(rank, circuit)| line.join(rank, queues(circuit)));
        let mut woken = || Vec::from_iter((0..5).filter(|&it| polls[it].try_recv().is_ok()));

        line.refill([(ticket.clone(), 2)].into());
        assert_eq!(woken(), [2, 3]);
        line.give_back(ticket.clone());
        assert_eq!(woken(), [4]);
        line.refill([(ticket.clone(), 2)].into());
        assert_eq!(woken(), [1]);
        assert_eq!(line.join(Rank::Busy, queues("a")).try_recv(), Ok(ticket));
        assert!(line.join(Rank::Idle, queues("a")).try_recv().is_err());
    }
}
