//! A real worker that has room for only one of its two keys at a time.

use std::sync::{Arc, Mutex};

use tenfold_client::Input;
use tenfold_common::api::JobState;
use tenfold_common::ids::CircuitId;
use tenfold_testkit::TIMEOUT;
use tenfold_testkit::toy::{Task, ToyEngine};
use tenfold_worker::{Device, Engine, EngineError, Proved};

use crate::embedded::Embedded;

struct OneKeyAtATime {
    circuits: Vec<CircuitId>,
    /// Each key that it has loaded, in order. The last is the one that it has now.
    loads: Arc<Mutex<Vec<CircuitId>>>,
    toy: ToyEngine,
}

impl Engine for OneKeyAtATime {
    type Witness = (CircuitId, Task);
    type Check = Task;

    fn circuits(&self) -> Vec<CircuitId> {
        self.circuits.clone()
    }

    fn devices(&self) -> Vec<Device> {
        self.toy.devices()
    }

    fn loaded(&self, _: usize) -> Vec<CircuitId> {
        Vec::from_iter(self.loads.lock().unwrap().last().cloned())
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(Self::Witness, Task), EngineError> {
        let (witness, check) = self.toy.prepare(circuit, input)?;
        Ok(((circuit.clone(), witness), check))
    }

    fn prove(&self, device: usize, (circuit, task): Self::Witness) -> Result<Proved, EngineError> {
        let mut loads = self.loads.lock().unwrap();
        if loads.last() != Some(&circuit) {
            loads.push(circuit);
        }
        drop(loads);
        self.toy.prove(device, task)
    }

    fn verify(&self, task: &Task, proof: &[u8]) -> Result<(), EngineError> {
        self.toy.verify(task, proof)
    }
}

#[tokio::test]
async fn under_a_backlog_of_two_circuits_a_worker_finishes_its_loaded_one_first() {
    let server = Embedded::start_untimed().await;
    let (client, circuits) = (&server.client, &server.circuits);
    let mut jobs = Vec::new();
    for root in 0..6 {
        let body = format!(r#"{{"root":{root},"circuit":{}}}"#, root % 2);
        let submitted = client
            .submit(&Input::from(body.into_bytes()), &Default::default())
            .await;
        jobs.push(submitted.unwrap().job.id);
    }

    // It starts with the key that the oldest job does not need.
    let loads = Arc::new(Mutex::new(vec![circuits[1].clone()]));
    let engine = OneKeyAtATime {
        circuits: circuits.clone(),
        loads: loads.clone(),
        toy: server.engine(),
    };
    // Without lookahead, partitions reach the device in the order of their grants.
    let _worker = server.worker_with(client, "worker", engine, |options| {
        options.lookahead = Some(0)
    });
    for id in jobs {
        assert_eq!(
            client.job(&id, TIMEOUT).await.unwrap().state,
            JobState::Done
        );
    }
    assert_eq!(
        *loads.lock().unwrap(),
        [circuits[1].clone(), circuits[0].clone()]
    );
}
