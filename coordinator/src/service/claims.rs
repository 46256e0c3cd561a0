//! Answering a claim: the scheduler picks a job, and that job grants a partition or refuses.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenfold_common::api::Via;
use tenfold_common::ids::{JobId, Lane, Priority};
use tenfold_common::objects::Access;
use tenfold_common::protocol::{
    ClaimRequest, ClaimResponse, Grant, Lease, ObjectLocation, Verdict,
};
use tokio::sync::OwnedMutexGuard;

use super::Coordinator;
use crate::Error;
use crate::fleet::{Fleet, Identity, Trust, Worker, drawn};
use crate::job::{Attempt, Claimant, Job, Refusal, input_key};
use crate::records::{Counts, Record, Tally};
use crate::schedule::{Candidate, Context, pick};

/// How often a claim reads the backlog when other claims keep taking the partitions that it found.
const MAX_READS: usize = 4;

/// A claim, with what was read for it.
pub(super) struct Request<'a> {
    asked: &'a ClaimRequest,
    via: Via,
    pub worker: Worker,
    /// [`Tally::Held`].
    pub held: Counts,
    /// The job that the claim's message names, if it has a message.
    ticket_job: Option<Job>,
    _own_turn: OwnedMutexGuard<()>,
}

/// A running attempt, with its job and its partition's index.
type Started = (Job, usize, Attempt);

/// What one read of the backlog came to.
enum Round {
    Granted(Box<Started>),
    Refused(Verdict),
    /// Other claims took some of the work that was read, so there may be more behind it.
    Raced,
    /// The tally counts work that the indexes do not show. It is parked, or has just moved.
    Unseen,
}

impl Coordinator {
    pub(crate) async fn claim(
        &self,
        who: &Identity,
        asked: &ClaimRequest,
    ) -> Result<ClaimResponse, Error> {
        let via = match asked.claim.partition {
            Some(_) => Via::Queue,
            None => Via::SafetyNet,
        };
        match self.read_claim(who, asked, via).await? {
            Some(request) => self.answer_claim(request).await,
            None => Ok(Verdict::Yield.into()),
        }
    }

    /// Waits for the worker's turn, and reads what its claim depends on, unless it may not claim.
    pub(super) async fn read_claim<'a>(
        &self,
        who: &Identity,
        asked: &'a ClaimRequest,
        via: Via,
    ) -> Result<Option<Request<'a>>, Error> {
        self.sync_clock().await?;
        let own_turn = self.worker_turns.take(&who.id).await;
        let ticket = asked.claim.partition.as_ref();
        let (worker, held, ticket_job) = tokio::try_join!(
            biased;
            self.records.get::<Worker>(&who.id),
            self.records.counts(Tally::Held),
            self.job_if_any(ticket.map(|ticket| &ticket.job)),
        )?;
        let worker = worker.filter(|it| it.may_claim(self.now(), &self.policy));
        Ok(worker.map(|worker| Request {
            asked,
            via,
            worker,
            held,
            ticket_job,
            _own_turn: own_turn,
        }))
    }

    pub(super) async fn answer_claim(
        &self,
        mut request: Request<'_>,
    ) -> Result<ClaimResponse, Error> {
        let (asked, who) = (request.asked, request.worker.identity.clone());
        let can_prove = |job: &Job| request.worker.circuits.contains(&job.circuit);
        if asked.claim.partition.is_some() && !request.ticket_job.as_ref().is_some_and(can_prove) {
            return Ok(Verdict::Skip.into());
        }
        if let Some(started) = self.granted_before(&request).await? {
            return self.grant(started).await;
        }

        let (mut _token_turn, mut drawn) = (None, 0);
        if request.worker.needs_allowance(request.held.of(&who.id)) {
            _token_turn = Some(self.token_turns.take(&who.account).await);
            request.held = self.records.counts(Tally::Held).await?;
            drawn = self.drawn(&request).await?;
        }
        let held = request.held.of(&who.id);
        let trust = request.worker.trust(held, drawn, self.now(), &self.policy);
        // A WinningPoSt cannot wait until the token's allowance is free again.
        let may_race = asked.lane == Lane::WinningPost && !request.worker.quarantined;
        let Some(trust) = trust.or(may_race.then_some(Trust::Trial)) else {
            return Ok(Verdict::Yield.into());
        };
        for read in 0..MAX_READS {
            match self.schedule(&mut request, trust, read == 0).await? {
                Round::Granted(started) => return self.grant(*started).await,
                Round::Refused(verdict) => return Ok(verdict.into()),
                Round::Unseen if read > 0 => return Ok(Verdict::Skip.into()),
                Round::Raced | Round::Unseen => {}
            }
        }
        Ok(Verdict::Yield.into())
    }

    /// How much of the allowance of the claimant's token is in use.
    async fn drawn(&self, request: &Request<'_>) -> Result<u64, Error> {
        let (own, fleet) = (&request.worker.identity, self.fleet().await?);
        // The fleet lacks those that are leaving, are on probation, or have only just arrived.
        let mut unlisted: BTreeSet<_> = request.held.fields().collect();
        let listed = fleet.workers.iter().map(Arc::as_ref);
        let holders = Vec::from_iter(listed.filter(|it| unlisted.remove(it.identity.id.as_str())));
        let keys: Vec<_> = unlisted.iter().map(Worker::key).collect();
        let unlisted: Vec<Worker> = self.records.get_all(&keys).await?;
        let others = (holders.into_iter().chain(&unlisted))
            .filter(|it| it.identity.account == own.account && it.identity.id != own.id);
        Ok(drawn(others.chain([&request.worker]), &request.held))
    }

    async fn job_if_any(&self, id: Option<&JobId>) -> Result<Option<Job>, Error> {
        match id {
            Some(id) => self.records.get(id).await,
            None => Ok(None),
        }
    }

    /// The attempt that this claim has already started, if it is a repeat. That attempt is in the job
    /// that the message names, or else in the one that the worker's record names.
    async fn granted_before(&self, request: &Request<'_>) -> Result<Option<Started>, Error> {
        let (claim, worker) = (&request.asked.claim, &request.worker);
        if request.held.of(&worker.identity.id) == 0 {
            return Ok(None);
        }
        let named = request.ticket_job.as_ref().map(|job| &job.id);
        let offered = worker.offered.as_ref().filter(|&id| Some(id) != named);
        let offered = self.job_if_any(offered).await?;
        Ok(request.ticket_job.iter().chain(&offered).find_map(|job| {
            let (index, attempt) = job.granted_before(&worker.identity.id, claim)?;
            Some((job.clone(), index, attempt))
        }))
    }

    /// Reads the backlog, and offers the worker to its jobs in the scheduler's order.
    async fn schedule(
        &self,
        request: &mut Request<'_>,
        trust: Trust,
        is_first_read: bool,
    ) -> Result<Round, Error> {
        let mut circuits = request.worker.circuits.clone();
        circuits.retain(|circuit| circuit.lane() >= request.asked.lane);
        let (pending, lines, fleet) = tokio::try_join!(
            biased;
            self.records.counts(Tally::Pending),
            self.lines(Tally::Lines),
            self.fleet(),
        )?;
        let (mut candidates, oldest) = tokio::try_join!(
            biased;
            self.next_in_lines(&circuits, &lines, &fleet),
            self.candidates(&circuits, &pending),
        )?;
        let is_unseen = oldest.is_empty() && pending.any_in(&circuits);
        // The message's own job is a candidate too, however far back in the backlog it is.
        let own = request.ticket_job.iter().filter(|_| is_first_read);
        let own = own.flat_map(|job| job.candidates(self.now()));
        for extra in oldest.into_iter().chain(own) {
            if !candidates.iter().any(|it| it.is_same_work(&extra)) {
                candidates.push(extra);
            }
        }
        candidates.retain(|candidate| self.may_have(request, candidate));

        let served_by_others = fleet.served_by_others(&request.worker, &self.policy);
        let passed_over = self.passed_over().clone();
        let (mut verdict, mut raced, mut refused) = (Verdict::Skip, false, Vec::new());
        loop {
            let context = Context {
                keys: &request.worker.keys,
                served_by_others: &served_by_others,
                passed_over: &passed_over,
                now: self.now(),
                policy: &self.policy,
            };
            let Some(index) = pick(&candidates, &context) else {
                return Ok(match (raced, is_unseen) {
                    (true, _) => Round::Raced,
                    (false, true) => Round::Unseen,
                    (false, false) => Round::Refused(verdict),
                });
            };
            let chosen = candidates.swap_remove(index);
            match self.offer(&chosen, request, trust, &fleet).await? {
                Ok(started) => {
                    // Work that this worker could not have is still waiting, and keeps its age.
                    candidates.append(&mut refused);
                    // A trial serves no job, since its partition stays pending.
                    if !request.asked.critical_only && !started.2.is_trial() {
                        self.passed_over().note(&chosen, &candidates, &circuits);
                    }
                    if !chosen.is_retry && !started.2.is_trial() && started.0.terms.is_some() {
                        self.charge(&started.0, &circuits, &lines, &fleet);
                    }
                    self.after_grant(&started.0, request, &candidates).await;
                    return Ok(Round::Granted(Box::new(started)));
                }
                Err(Refusal::Busy) => return Ok(Round::Refused(Verdict::Yield)),
                Err(Refusal::BetterWorker) => verdict = Verdict::Yield,
                Err(Refusal::NotYet) => {}
                Err(Refusal::NothingPending) => {
                    raced = true;
                    continue;
                }
            }
            refused.push(chosen);
        }
    }

    /// Whether the claim has room for the candidate, and is not a fallback that comes too early.
    fn may_have(&self, request: &Request<'_>, candidate: &Candidate) -> bool {
        let (asked, lane) = (request.asked, candidate.queue.circuit.lane());
        let is_urgent = lane > Lane::Sealing || candidate.queue.priority == Priority::Critical;
        let is_overdue = || candidate.since <= self.now() - self.policy.of(lane).poll_after();
        lane >= asked.lane
            && (is_urgent || !asked.critical_only)
            && (request.via == Via::Queue || is_overdue())
    }

    /// Asks the candidate's job for a partition.
    async fn offer(
        &self,
        candidate: &Candidate,
        request: &mut Request<'_>,
        trust: Trust,
        fleet: &Fleet,
    ) -> Result<Result<Started, Refusal>, Error> {
        let (who, circuit) = (&request.worker.identity, &candidate.queue.circuit);
        let others = fleet.others(circuit, &who.id, &request.held);
        let claimant = Claimant {
            worker: who,
            claim: &request.asked.claim,
            via: request.via,
            trust,
            held: request.held.of(&who.id),
            token: format!("{:032x}", self.records.random()).into(),
            others: &others,
            usual: match circuit.lane() {
                Lane::WinningPost => fleet.usual_time(circuit),
                _ => None,
            },
        };
        let claim =
            |job: &mut Job, now| job.claim(candidate.is_retry, &claimant, now, &self.policy);

        // A repeat of this claim must find the grant, so the worker's record has to name the job
        // first. A trial on a copy of the job spares that write when the job would refuse.
        let ticket_job = request.ticket_job.as_ref().map(|job| &job.id);
        let offered = Some(&candidate.job);
        if request.via == Via::Queue
            && ticket_job != offered
            && request.worker.offered.as_ref() != offered
        {
            let Some(mut copy) = self.records.get::<Job>(&candidate.job).await? else {
                return Ok(Err(Refusal::NothingPending));
            };
            if let Err(refusal) = claim(&mut copy, self.now()) {
                return Ok(Err(refusal));
            }
            let name_job = |worker: &mut Worker| worker.offered = offered.cloned();
            self.update_worker(&who.id, name_job).await?;
            request.worker.offered = offered.cloned();
        }
        Ok(match self.transition(&candidate.job, claim).await? {
            Some((job, outcome)) => outcome.map(|(index, attempt)| (job, index, attempt)),
            None => Err(Refusal::NothingPending),
        })
    }

    /// Notes a trial or a change of key, and replaces a message that was spent on another circuit. The
    /// grant is stored by now, so a failure here must not keep it from the worker.
    async fn after_grant(&self, job: &Job, request: &Request<'_>, others: &[Candidate]) {
        let (claim, worker) = (&request.asked.claim, &request.worker);
        if worker.keys.needs_loading(&job.circuit) || worker.quarantined {
            let (id, now) = (&worker.identity.id, self.now());
            let note = |worker: &mut Worker| {
                worker.keys.granted(&job.circuit, now);
                worker.begin_trial(now, &self.policy);
            };
            match self.update_worker(id, note).await {
                Ok(Some((_, worker))) => self.update_fleet(&worker).await,
                Ok(None) => {}
                Err(error) => tracing::warn!(worker = %id, "a grant was not noted: {error}"),
            }
        }
        // The workers that have only that circuit's key cannot use the message that is left over.
        if let Some((ticket, ticket_job)) =
            claim.partition.as_ref().zip(request.ticket_job.as_ref())
            && ticket_job.circuit != job.circuit
            && ticket.index < ticket_job.partitions.len()
            && others
                .iter()
                .any(|it| it.queue.circuit == ticket_job.circuit)
        {
            self.send(ticket_job, std::slice::from_ref(ticket)).await;
        }
    }

    async fn grant(&self, (job, index, attempt): Started) -> Result<ClaimResponse, Error> {
        let (worker, via) = (&attempt.worker.id, attempt.via);
        tracing::debug!(job = %job.id, partition = index, %worker, ?via, "granted");
        let lease = Lease {
            partition: job.partition_id(index),
            token: attempt.token.clone(),
        };
        let locate = async |key, access| {
            let lifetime = self.policy.attempt_limit;
            let presigned = self.objects.presign(&key, access, lifetime).await?;
            Ok::<_, Error>(presigned.unwrap_or_else(|| ObjectLocation::Coordinator(lease.clone())))
        };
        let mut response = ClaimResponse::from(Verdict::Granted(Box::new(Grant {
            input: locate(input_key(&job.folder, index), Access::Read).await?,
            output: locate(job.output_key(index, &attempt), Access::Write).await?,
            circuit: job.circuit,
            lease,
        })));
        response.priority = Some(job.priority);
        Ok(response)
    }
}
