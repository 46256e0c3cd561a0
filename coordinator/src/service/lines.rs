//! Reading the submitters' lines: whose turn it is, and when a waiting job will be done.

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard};

use futures_util::future::try_join_all;
use tenfold_common::api::JobDetails;
use tenfold_common::ids::{Account, CircuitId, JobId, Lane};
use tenfold_common::queue::QueueId;
use tenfold_common::time::Timestamp;
use tokio::sync::OnceCell;

use super::Coordinator;
use crate::Error;
use crate::fleet::Fleet;
use crate::job::Job;
use crate::records::{Index, Record, Tally};
use crate::schedule::{Candidate, Forecast, Leads, Lines, Turn, Weights};
use crate::state::Range;

/// How many submitters' lines a claim reads in each queue. Beyond them it falls back on the oldest jobs.
const SUBMITTERS: usize = 2;

/// How many jobs it reads from the front of each line.
const OLDEST: usize = 2;

/// How many of the jobs that are wanted soonest it reads from each.
const SOONEST: usize = 4;

/// How many late jobs are counted as passing one whose place is shown.
const PASSING: usize = 32;

/// Where a job stands in its submitter's line.
struct Place {
    /// It is 1 for the next job.
    number: u64,
    is_late: bool,
}

impl Place {
    /// The partitions up to the job's last, if those ahead are as large.
    fn partitions(number: u64, job: &Job) -> u64 {
        (number - 1) * job.partitions.len() as u64 + job.in_line().count() as u64
    }
}

impl Coordinator {
    fn leads(&self) -> MutexGuard<'_, Leads> {
        self.leads.lock().expect("no holder panics")
    }

    pub(super) fn weights(&self) -> Arc<Weights> {
        self.weights.lock().expect("no holder panics").clone()
    }

    pub(crate) fn set_weights(&self, weights: Weights) {
        *self.weights.lock().expect("no holder panics") = Arc::new(weights);
    }

    /// `tally` is [`Tally::Lines`] or [`Tally::RunningOf`].
    pub(super) async fn lines(&self, tally: Tally) -> Result<Lines, Error> {
        Ok(Lines::new(&self.records.counts(tally).await?))
    }

    /// The front jobs of the submitters that are next in each queue of `circuits`.
    pub(super) async fn next_in_lines(
        &self,
        circuits: &[CircuitId],
        lines: &Lines,
        fleet: &Fleet,
    ) -> Result<Vec<Candidate>, Error> {
        let mut fronts = Vec::new();
        for (queue, _) in lines
            .by_queue()
            .filter(|(it, _)| circuits.contains(&it.circuit))
        {
            let turns = self.leads().next_in(queue, lines, SUBMITTERS).into_iter();
            fronts.extend(turns.map(|turn| self.front_of_line(queue, turn, lines, fleet)));
        }
        Ok(try_join_all(fronts).await?.concat())
    }

    async fn front_of_line(
        &self,
        queue: &QueueId,
        turn: Turn,
        lines: &Lines,
        fleet: &Fleet,
    ) -> Result<Vec<Candidate>, Error> {
        let (submitter, first) = (&turn.submitter, |count| {
            Range::up_to(Range::MAX_SCORE, count)
        });
        let (mut ids, wanted) = tokio::try_join!(
            biased;
            self.records.ids::<JobId>(Index::Line(queue, submitter), first(OLDEST)),
            self.records.timed_ids::<JobId>(Index::Wanted(queue, submitter), first(SOONEST)),
        )?;
        let forecast = (!wanted.is_empty())
            .then(|| Forecast::new(queue, submitter, lines, &self.weights(), fleet));
        let forecast = forecast.flatten();
        for (wanted_by, id) in wanted {
            let may_be_late = forecast
                .as_ref()
                .is_some_and(|it| it.is_late(u64::MAX, wanted_by, self.now()));
            if may_be_late && !ids.contains(&id) {
                ids.push(id);
            }
        }
        let (keys, mut candidates) = (Vec::from_iter(ids.iter().map(Job::key)), Vec::new());
        for job in self.records.get_all::<Job>(&keys).await? {
            let mut turn = turn.clone();
            turn.is_untouched = job.started_at.is_none();
            if let (Some(wanted_by), Some(forecast)) = (job.wanted_by(), &forecast)
                && self.place_by_age(&job, Some(forecast)).await?.is_late
            {
                turn.late_for = wanted_by;
            }
            let candidate = job.candidates(self.now()).find(|it| !it.is_retry);
            let turn = Some(turn);
            candidates.extend(candidate.map(|candidate| Candidate { turn, ..candidate }));
        }
        Ok(candidates)
    }

    /// Charges a submitter for a partition of `job`, on a worker that can prove `circuits`.
    pub(super) fn charge(&self, job: &Job, circuits: &[CircuitId], lines: &Lines, fleet: &Fleet) {
        let weight = u64::from(self.weights().of(&job.submitter));
        let micros = fleet.pace_ms(&job.circuit) * 1000 / weight;
        self.leads()
            .note(&job.queue(), &job.submitter, micros, lines, circuits);
    }

    /// Where a job would stand if none in its line were wanted by any time.
    async fn place_by_age(&self, job: &Job, forecast: Option<&Forecast>) -> Result<Place, Error> {
        let since = job.in_line().map(|pending| pending.since).min();
        let number = match since.filter(|_| job.started_at.is_none()) {
            Some(since) => {
                let line = Index::Line(&job.queue(), &job.submitter);
                self.records.count_until(line, since).await?.max(1)
            }
            None => 1,
        };
        let partitions = Place::partitions(number, job);
        let is_late = (job.wanted_by()).is_some_and(|it| self.is_late(forecast, partitions, it));
        Ok(Place { number, is_late })
    }

    /// Whether a job that ends with the first `partitions` of its line might miss `wanted_by`.
    fn is_late(&self, forecast: Option<&Forecast>, partitions: u64, wanted_by: Timestamp) -> bool {
        forecast.map_or(wanted_by <= self.now(), |it| {
            it.is_late(partitions, wanted_by, self.now())
        })
    }

    /// The jobs as the API shows them. Those that wait have their place and an estimate.
    pub(super) async fn views(&self, jobs: &[Job]) -> Result<Vec<JobDetails>, Error> {
        // A WinningPoSt has no time to spare for that.
        let waits = |job: &Job| job.lane() != Lane::WinningPost && job.in_line().next().is_some();
        let lines = match jobs.iter().any(waits) {
            true => self.lines(Tally::Lines).await?,
            false => Lines::default(),
        };
        let (fleet, weights) = (self.fleet().await?, self.weights());
        let (fleet, weights, lines) = (&*fleet, &*weights, &lines);
        let late_ones = BTreeMap::from_iter(jobs.iter().map(|job| (line_of(job), OnceCell::new())));
        let late_ones = &late_ones;
        let views = jobs.iter().map(|job| async move {
            let mut view = job.view(fleet.with_key(&job.circuit).count(), self.now());
            if waits(job) {
                let forecast = Forecast::new(&job.queue(), &job.submitter, lines, weights, fleet);
                let place = self
                    .place(job, forecast.as_ref(), &late_ones[&line_of(job)])
                    .await?;
                let time = forecast.map(|it| it.time_for(Place::partitions(place, job)));
                (view.place, view.estimated_end_ms) = (Some(place), time.map(|it| self.now() + it));
            }
            Ok(view)
        });
        try_join_all(views).await
    }

    /// A job's place in its line. A late one has ahead of it only those that are wanted sooner, and any
    /// other is passed by the late ones. The jobs of one line share `late_ones`.
    async fn place(
        &self,
        job: &Job,
        forecast: Option<&Forecast>,
        late_ones: &OnceCell<Vec<u64>>,
    ) -> Result<u64, Error> {
        let Place { number, is_late } = self.place_by_age(job, forecast).await?;
        match job.wanted_by().filter(|_| is_late) {
            _ if job.started_at.is_some() => Ok(number),
            Some(wanted_by) => {
                let wanted = Index::Wanted(&job.queue(), &job.submitter);
                Ok(self.records.count_until(wanted, wanted_by).await?.max(1))
            }
            None => {
                let late = late_ones
                    .get_or_try_init(|| self.late_ones(job, forecast))
                    .await?;
                Ok(number + late.iter().filter(|&&other| other > number).count() as u64)
            }
        }
    }

    /// The places by age of the late jobs in the line of `job`.
    async fn late_ones(&self, job: &Job, forecast: Option<&Forecast>) -> Result<Vec<u64>, Error> {
        let (index, soonest) = (
            Index::Wanted(&job.queue(), &job.submitter),
            Range::up_to(Range::MAX_SCORE, PASSING),
        );
        let mut wanted = self.records.timed_ids::<JobId>(index, soonest).await?;
        wanted.retain(|(wanted_by, _)| self.is_late(forecast, u64::MAX, *wanted_by));
        let keys = Vec::from_iter(wanted.iter().map(|(_, id)| Job::key(id)));
        let jobs: Vec<Job> = self.records.get_all(&keys).await?;
        let places = try_join_all(jobs.iter().map(|job| self.place_by_age(job, forecast))).await?;
        Ok(places
            .iter()
            .filter(|it| it.is_late)
            .map(|it| it.number)
            .collect())
    }
}

fn line_of(job: &Job) -> (QueueId, &Account) {
    (job.queue(), &job.submitter)
}
