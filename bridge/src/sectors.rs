//! A PoSt whose vanilla proofs the bridge must get itself, and the sectors that turn out to be faulty.
//!
//! Lotus and Damocles both want the numbers of all faulty sectors in place of a proof, and then ask
//! again without them.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use rayon::prelude::*;
use tenfold_circuit::{AnyInput, Claims, Kind, Request};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::task::Task;
use crate::{Bridge, Failure};

/// The ids of the retired WindowPoSt `V1`, in which a sector's challenges depend on its neighbours.
const RETIRED_TYPES: std::ops::Range<u64> = 5..10;

/// How a bridge reads the sectors of a PoSt.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReadOptions {
    /// How many sectors are read at once for WindowPoSt, over all calls. A WinningPoSt never waits.
    pub parallel: NonZeroUsize,
    /// How long one sector may take, before it counts as faulty.
    pub timeout: Duration,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            parallel: NonZeroUsize::new(32).expect("it is not zero"),
            timeout: Duration::from_secs(120),
        }
    }
}

/// A sector as the chain knows it.
#[derive(Clone, Copy)]
pub(crate) struct Sector {
    pub number: u64,
    pub comm_r: [u8; 32],
}

/// Why there is no vanilla proof of a sector.
pub(crate) enum Unread {
    /// The sector is missing or damaged.
    Fault(String),
    /// The sector may be fine, but the bridge cannot get at it.
    NoAccess(String),
}

/// Why there is no PoSt.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PostError {
    #[error("these sectors are faulty: {0:?}")]
    Faults(Vec<u64>),
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl From<PostError> for Failure {
    fn from(error: PostError) -> Self {
        match error {
            PostError::Failed(failure) => failure,
            faults => Failure::Refused(faults.to_string()),
        }
    }
}

/// A vanilla proof that names the sector that was asked for. The rest of it is unchecked.
pub(crate) struct VanillaProof {
    sector: u64,
    bytes: Vec<u8>,
}

pub(crate) struct SectorReader {
    turns: Semaphore,
    pub timeout: Duration,
}

impl SectorReader {
    pub fn new(options: ReadOptions) -> Self {
        Self {
            turns: Semaphore::new(options.parallel.get().min(Semaphore::MAX_PERMITS)),
            timeout: options.timeout,
        }
    }

    /// Runs each sector's read, and returns the vanilla proofs in the same order.
    pub async fn read_all(
        &self,
        kind: Kind,
        reads: Vec<(Sector, impl Future<Output = Result<Vec<u8>, Unread>>)>,
    ) -> Result<Vec<VanillaProof>, PostError> {
        if reads.is_empty() {
            return Err(Failure::Refused("the call names no sector".to_owned()).into());
        }
        let reading = reads.into_iter().map(|(sector, read)| async move {
            match self.read(kind, sector, read).await {
                Ok(proof) => Ok(Ok(proof)),
                Err(Unread::Fault(why)) => Ok(Err(fault(sector.number, why))),
                Err(Unread::NoAccess(why)) => Err(Failure::Unavailable(why)),
            }
        });
        let outcomes = try_join_all(reading).await?;
        let faults = outcomes.iter().filter_map(|it| it.as_ref().err().copied());
        match faults.collect::<Vec<_>>() {
            faults if faults.is_empty() => Ok(outcomes.into_iter().flatten().collect()),
            faults => Err(PostError::Faults(faults)),
        }
    }

    async fn read(
        &self,
        kind: Kind,
        sector: Sector,
        read: impl Future<Output = Result<Vec<u8>, Unread>>,
    ) -> Result<VanillaProof, Unread> {
        let _turn = match kind {
            Kind::WinningPost => None,
            _ => self.turns.acquire().await.ok(),
        };
        let late = |_| Unread::Fault(format!("reading it took over {:?}", self.timeout));
        let bytes = timeout(self.timeout, read).await.map_err(late)??;
        // The cluster proves whichever sector the bincode starts with, so check that it is this one.
        if !bytes.starts_with(&[&sector.number.to_le_bytes()[..], &sector.comm_r].concat()) {
            return Err(Unread::Fault("its vanilla proof is another's".to_owned()));
        }
        let sector = sector.number;
        Ok(VanillaProof { sector, bytes })
    }
}

fn fault(sector: u64, why: impl std::fmt::Display) -> u64 {
    tracing::error!(sector, "the sector is faulty: {why}");
    sector
}

impl Bridge {
    /// Has the cluster prove `post`, which lacks only its vanilla proofs.
    pub(crate) async fn prove_sectors(
        &self,
        post: &Request,
        proofs: Vec<VanillaProof>,
    ) -> Result<Vec<u8>, PostError> {
        let (sectors, vanilla_proofs) = proofs.into_iter().map(|it| (it.sector, it.bytes)).unzip();
        let request = Arc::new(Request {
            vanilla_proofs,
            ..post.clone()
        });
        let whole = request.clone();
        let convert = move || Ok(Task::of_json(whole.circuit()?, whole.to_json()));
        match self.prove_task(post.kind, None, convert).await {
            Ok(proved) => Ok(proved.proof),
            Err(refusal @ Failure::Refused(_)) => {
                let post = post.clone();
                let finding = spawn_blocking(move || damaged(&post, sectors, &request));
                let faults = finding.await.ok().flatten();
                Err(faults.map_or(refusal.into(), PostError::Faults))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

/// The sectors to blame for a refusal, since the coordinator names only the first. Returns `None` if
/// the check passes for all, or for none of several, which puts the blame on the request.
fn damaged(post: &Request, sectors: Vec<u64>, refused: &Request) -> Option<Vec<u64>> {
    if RETIRED_TYPES.contains(&post.registered_proof) {
        return None;
    }
    let check = |(&sector, proof): (&u64, &Vec<u8>)| {
        let alone = Request {
            vanilla_proofs: vec![proof.clone()],
            ..post.clone()
        };
        let error = AnyInput::read(&alone.to_json(), &Claims::default()).err()?;
        Some((sector, error))
    };
    let pairs = sectors.par_iter().zip(&refused.vanilla_proofs);
    let faults: Vec<_> = pairs.filter_map(check).collect();
    let are_some = (1..sectors.len().max(2)).contains(&faults.len());
    are_some.then(|| faults.into_iter().map(|(it, why)| fault(it, why)).collect())
}

#[cfg(test)]
mod tests {
    use tenfold_circuit::{CircuitSpec, SampleData, SectorSize};
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Reads sectors 0, 1 and so on, two at once. Each takes its seconds, and gives the proof of the
    /// sector that is listed. Returns the faults, and the seconds taken.
    async fn faults(kind: Kind, reads: &[(u64, u64)]) -> (Vec<u64>, u64) {
        let (parallel, timeout) = (2.try_into().unwrap(), Duration::from_secs(10));
        let read = |(number, &(seconds, given)): (u64, &(u64, u64))| {
            let comm_r = [7; 32];
            (Sector { number, comm_r }, async move {
                sleep(Duration::from_secs(seconds)).await;
                Ok([&given.to_le_bytes()[..], &comm_r].concat())
            })
        };
        let (reader, started) = (
            SectorReader::new(ReadOptions { parallel, timeout }),
            Instant::now(),
        );
        let outcome = reader.read_all(kind, (0..).zip(reads).map(read).collect());
        let faults = match outcome.await {
            Err(PostError::Faults(faults)) => faults,
            outcome => outcome.map(|_| Vec::new()).unwrap(),
        };
        (faults, started.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn the_time_limit_is_for_each_sector_and_leaves_out_its_wait_for_a_turn() {
        let slow = [(9, 0), (9, 1), (9, 2), (9, 3)];
        assert_eq!(faults(Kind::WindowPost, &slow).await, (vec![], 18));
        assert_eq!(faults(Kind::WinningPost, &slow).await, (vec![], 9));
        let bad = [(999, 0), (1, 1), (1, 7), (1, 3)];
        assert_eq!(faults(Kind::WindowPost, &bad).await, (vec![0, 2], 10));
    }

    #[test]
    fn only_some_sectors_can_be_to_blame_for_a_refusal() {
        let circuit = CircuitSpec::new(Kind::WindowPost, SectorSize::KiB2);
        let input = AnyInput::sample_with(circuit, 1, SampleData::Repeating, Some(3));
        let mut request = input.to_request().unwrap();
        let post = Request {
            vanilla_proofs: Vec::new(),
            ..request.clone()
        };
        assert_eq!(damaged(&post, vec![1, 2, 3], &request), None);
        for (index, expected) in [(2, Some(vec![3])), (0, Some(vec![1, 3])), (1, None)] {
            request.vanilla_proofs[index][200] ^= 1;
            assert_eq!(damaged(&post, vec![1, 2, 3], &request), expected);
        }
    }
}
