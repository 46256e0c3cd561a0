//! The order of proofs on a resident key, and which of them share their sums over bits.
//!
//! Proofs run one at a time, and the sums over bits come last. The proof that gets there without
//! them computes them for itself and for the proofs that are waiting by then. So no proof waits for
//! a group to form, and each ends as soon as its own work has.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

use crate::gpu::server::Request;

/// The two parts of a proof's work.
pub(super) trait Stages<T, E> {
    /// Enqueues all but the sums over bits. It returns as late as it can without idling the GPU.
    fn begin(&self, work: &mut T) -> Result<(), E>;

    /// Enqueues the rest. If `others` is given, that includes the sums over bits, for them too.
    fn finish(&self, work: &mut T, others: Option<&[&T]>) -> Result<(), E>;

    /// Waits for what a proof had enqueued before it failed.
    fn drain(&self);
}

struct Waiting<T, E> {
    request: Request<T, E>,
    has_bit_sums: bool,
}

/// Serves requests until all their senders are gone, in groups of up to `max_group`.
///
/// Each round takes the urgent requests that have arrived by its start, and then one ordinary
/// request, so that neither kind can starve the other. An urgent request does no work for others.
pub(super) fn serve<T, E>(
    requests: Receiver<Request<T, E>>,
    max_group: usize,
    stages: &impl Stages<T, E>,
) {
    let arrived = |request| Waiting {
        request,
        has_bit_sums: false,
    };
    let mut waiting = VecDeque::new();
    loop {
        if waiting.is_empty() {
            let Ok(request) = requests.recv() else { return };
            waiting.push_back(arrived(request));
        }
        let all = waiting.into_iter().chain(requests.try_iter().map(arrived));
        let (urgent, ordinary): (VecDeque<_>, _) = all.partition(|it| it.request.is_urgent);
        let round = urgent.len() + ordinary.len().min(1);
        waiting = urgent.into_iter().chain(ordinary).collect();

        for _ in 0..round {
            let Waiting {
                mut request,
                has_bit_sums,
            } = waiting.pop_front().expect("it was counted");
            let outcome = stages.begin(&mut request.work).and_then(|()| {
                if has_bit_sums {
                    return stages.finish(&mut request.work, None);
                }
                waiting.extend(requests.try_iter().map(arrived));
                let places = if request.is_urgent { 0 } else { max_group - 1 };
                let lacking = waiting.iter_mut().filter(|it| !it.has_bit_sums);
                let group: Vec<_> = lacking.take(places).collect();
                let others: Vec<_> = group.iter().map(|it| &it.request.work).collect();
                stages.finish(&mut request.work, Some(&others))?;
                group.into_iter().for_each(|it| it.has_bit_sums = true);
                Ok(())
            });
            let outcome = outcome.inspect_err(|_| stages.drain());
            // Only a caller that has panicked is not listening.
            let _ = request.reply.send((request.work, outcome));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::sync::mpsc::{self, Sender};

    use super::*;

    struct Script<'a> {
        inbox: Option<Sender<Request<char, ()>>>,
        reply: Sender<(char, Result<(), ()>)>,
        arrivals: std::slice::Iter<'a, &'a str>,
        log: Vec<String>,
    }

    impl Script<'_> {
        fn arrive(&mut self) {
            for work in self.arrivals.next().unwrap_or(&"").chars() {
                let request = Request {
                    work,
                    is_urgent: work.is_uppercase(),
                    reply: self.reply.clone(),
                };
                self.inbox.as_ref().unwrap().send(request).unwrap();
            }
            self.inbox.take_if(|_| self.arrivals.len() == 0);
        }
    }

    impl Stages<char, ()> for RefCell<Script<'_>> {
        fn begin(&self, _: &mut char) -> Result<(), ()> {
            self.borrow_mut().arrive();
            Ok(())
        }

        fn finish(&self, work: &mut char, others: Option<&[&char]>) -> Result<(), ()> {
            let group = others.map(|it| format!("({})", it.iter().copied().collect::<String>()));
            let entry = format!("{work}{}", group.unwrap_or_default());
            self.borrow_mut().log.push(entry);
            if *work == 'x' { Err(()) } else { Ok(()) }
        }

        fn drain(&self) {
            self.borrow_mut().log.last_mut().unwrap().push('!');
        }
    }

    /// Each letter is a request. Those of `arrivals[0]` are there at the start, and those of
    /// `arrivals[n]` arrive during the nth proof. Capitals are urgent, and `x` fails. Returns the
    /// proofs in order. One that sums bits is followed by the others that it sums them for,
    /// and one that is drained by `!`.
    fn run(max_group: usize, arrivals: &[&str]) -> String {
        let ((inbox, requests), (reply, replies)) = (mpsc::channel(), mpsc::channel());
        let script = RefCell::new(Script {
            inbox: Some(inbox),
            reply,
            arrivals: arrivals.iter(),
            log: Vec::new(),
        });
        script.borrow_mut().arrive();
        serve(requests, max_group, &script);
        let log = script.into_inner().log;
        let answered: Vec<_> = replies.try_iter().collect();
        assert_eq!(answered.len(), log.len());
        assert!(
            answered
                .iter()
                .all(|(work, it)| it.is_err() == (*work == 'x'))
        );
        log.join(" ")
    }

    #[test]
    fn a_proof_sums_the_bits_of_those_that_arrive_while_it_runs() {
        assert_eq!(run(3, &["a", "bcde"]), "a(bc) b c d(e) e");
        assert_eq!(run(1, &["ab"]), "a() b()");
    }

    #[test]
    fn an_urgent_request_goes_first_and_works_only_for_itself() {
        assert_eq!(run(4, &["abU"]), "U() a(b) b");
        assert_eq!(run(4, &["ab", "U"]), "a(bU) U b");
    }

    #[test]
    fn urgent_requests_do_not_starve_the_others() {
        assert_eq!(run(1, &["aU", "V", "W"]), "U() a() V() W()");
    }

    #[test]
    fn a_failure_is_drained_and_the_others_sum_their_own_bits() {
        assert_eq!(run(3, &["xab"]), "x(ab)! a(b) b");
    }
}
