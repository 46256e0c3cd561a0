//! Forming batches from the proofs that are waiting.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use crate::gpu::server::Request;

/// Serves requests until all their senders are gone. `take_turn(batch, i)` does item `i`'s share of
/// a batch's work.
///
/// A batch is the requests that are waiting when the previous batch ends, up to `max_batch`, and any
/// that follow each other within `patience`. An urgent request is a batch by itself, and runs as soon
/// as the current turn has ended.
pub(super) fn serve<T, E: Clone>(
    requests: Receiver<Request<T, E>>,
    max_batch: usize,
    patience: Duration,
    take_turn: impl FnMut(&mut [T], usize) -> Result<(), E>,
) {
    let mut batcher = Batcher {
        requests,
        waiting: VecDeque::new(),
        take_turn,
    };
    loop {
        if batcher.waiting.is_empty() {
            let Ok(request) = batcher.requests.recv() else {
                return;
            };
            batcher.waiting.push_back(request);
        }
        batcher.run_urgent();
        while (1..max_batch).contains(&batcher.waiting.len())
            && let Ok(request) = batcher.requests.recv_timeout(patience)
        {
            if request.is_urgent {
                // The wait ends here, or a steady supply of these could prolong it for ever.
                batcher.run(vec![request]);
                break;
            }
            batcher.waiting.push_back(request);
        }
        let count = batcher.waiting.len().min(max_batch);
        let batch = batcher.waiting.drain(..count).collect();
        batcher.run(batch);
    }
}

struct Batcher<T, E, F> {
    requests: Receiver<Request<T, E>>,
    waiting: VecDeque<Request<T, E>>,
    take_turn: F,
}

impl<T, E: Clone, F: FnMut(&mut [T], usize) -> Result<(), E>> Batcher<T, E, F> {
    /// Runs the urgent requests that have arrived by now. Later ones wait for the next call, so
    /// that a steady supply of them cannot starve the others.
    fn run_urgent(&mut self) {
        let all = self.waiting.drain(..).chain(self.requests.try_iter());
        let (urgent, others): (VecDeque<_>, _) = all.partition(|request| request.is_urgent);
        self.waiting = others;
        for request in urgent {
            self.run(vec![request]);
        }
    }

    fn run(&mut self, batch: Vec<Request<T, E>>) {
        let (mut work, replies): (Vec<_>, Vec<_>) = batch
            .into_iter()
            .map(|request| (request.work, request.reply))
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
    use std::thread;

    use super::*;

    /// Each letter is a request. Those of `arrivals[0]` are there at the start, and those of
    /// `arrivals[n]` arrive during the nth turn. Capitals are urgent, and the turn of `x` fails.
    /// Returns each turn as `letter/batch size`, and the requests that failed.
    fn run(max_batch: usize, arrivals: &[&str]) -> (String, String) {
        let ((sender, requests), (reply, replies)) = (mpsc::channel(), mpsc::channel());
        let (mut sender, mut arrivals) = (Some(sender), arrivals.iter());
        let mut arrive = || {
            for work in arrivals.next().unwrap_or(&"").chars() {
                let request = Request {
                    work,
                    is_urgent: work.is_uppercase(),
                    reply: reply.clone(),
                };
                sender.as_ref().unwrap().send(request).unwrap();
            }
            sender.take_if(|_| arrivals.len() == 0);
        };
        let mut turns = Vec::new();
        arrive();
        serve(
            requests,
            max_batch,
            Duration::ZERO,
            |batch: &mut [char], turn| {
                turns.push(format!("{}/{}", batch[turn], batch.len()));
                arrive();
                if batch[turn] == 'x' { Err(()) } else { Ok(()) }
            },
        );
        let failed = replies.try_iter().filter(|(_, outcome)| outcome.is_err());
        (turns.join(" "), failed.map(|(work, _)| work).collect())
    }

    #[test]
    fn a_batch_takes_the_waiting_requests_and_does_not_wait_to_fill() {
        assert_eq!(run(3, &["a", "bcde"]).0, "a/1 b/3 c/3 d/3 e/1");
    }

    #[test]
    fn a_patient_batch_waits_until_it_is_full_but_not_with_an_urgent_request() {
        let ((sender, requests), (reply, replies)) = (mpsc::sync_channel(0), mpsc::channel());
        let send = move |work: char| {
            let (is_urgent, reply) = (work.is_uppercase(), reply.clone());
            let request = Request::<_, ()> {
                work,
                is_urgent,
                reply,
            };
            sender.send(request).unwrap();
        };
        let mut batches = Vec::new();
        thread::scope(|scope| {
            scope.spawn(move || {
                send('U');
                assert_eq!(replies.recv().unwrap().0, 'U');
                "abc".chars().for_each(&send);
            });
            serve(requests, 3, Duration::from_secs(3600), |batch, turn| {
                batches.extend((turn == 0).then(|| String::from_iter(&*batch)));
                Ok(())
            });
        });
        assert_eq!(batches, ["U", "abc"]);
    }

    #[test]
    fn an_urgent_request_goes_first_and_interrupts_a_batch() {
        assert_eq!(run(4, &["abU"]).0, "U/1 a/2 b/2");
        assert_eq!(run(4, &["abc", "dU"]).0, "a/3 U/1 b/3 c/3 d/1");
    }

    #[test]
    fn urgent_requests_do_not_starve_a_batch() {
        assert_eq!(run(4, &["ab", "U", "V", "W"]).0, "a/2 U/1 b/2 V/1 W/1");
    }

    #[test]
    fn a_failure_ends_its_own_batch_only() {
        let (turns, failed) = run(3, &["axcd"]);
        assert_eq!((&*turns, &*failed), ("a/3 x/3 d/1", "axc"));
    }
}
