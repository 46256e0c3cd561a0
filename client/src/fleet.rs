//! The routes by which an operator or an autoscaler watches the backlog and directs the workers.

use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tenfold_common::api::{QueueQuery, QueueView, WorkerDetails, WorkerDetailsList, WorkerView};
use tenfold_common::ids::{ProofKind, WorkerId};

use crate::response::Reply;
use crate::transport::Request;
use crate::{Client, ClientError};

impl Client {
    /// The queued and running partitions of each circuit.
    pub async fn queue(&self) -> Result<QueueView, ClientError> {
        self.queue_of(&[]).await
    }

    /// Like [`queue`](Self::queue), for the circuits of `kinds`. No kinds means all.
    pub async fn queue_of(&self, kinds: &[ProofKind]) -> Result<QueueView, ClientError> {
        let mut query = QueueQuery::default();
        query.proof_kind = kinds.to_vec();
        let build = |request: RequestBuilder| request.query(&query);
        let request = Request::new(Method::GET, "/v1/queue").with(&build);
        Ok(self.call(request, Reply::json).await?)
    }

    /// All workers that were seen lately.
    pub async fn workers(&self) -> Result<Vec<WorkerView>, ClientError> {
        let workers = self.worker_details().await?.into_iter();
        Ok(workers.map(|details| details.worker).collect())
    }

    /// Like [`workers`](Self::workers), with the newer fields too.
    pub async fn worker_details(&self) -> Result<Vec<WorkerDetails>, ClientError> {
        let list: WorkerDetailsList = self.fetch(Method::GET, "/v1/workers").await?;
        Ok(list.workers)
    }

    /// Lets a worker finish the partitions that it holds, and gives it no more.
    pub async fn drain(&self, id: &WorkerId) -> Result<WorkerView, ClientError> {
        self.direct(id, "drain").await
    }

    /// Like [`drain`](Self::drain), and asks the worker to exit then. A coordinator of release 0.1.0
    /// only drains it, and [`WorkerDetails::exiting`] is then false.
    pub async fn drain_and_exit(&self, id: &WorkerId) -> Result<WorkerDetails, ClientError> {
        self.direct(id, "drain?exit=true").await
    }

    /// Lifts a worker's drain or probation.
    pub async fn release(&self, id: &WorkerId) -> Result<WorkerView, ClientError> {
        self.direct(id, "release").await
    }

    async fn direct<T: DeserializeOwned>(
        &self,
        id: &WorkerId,
        action: &str,
    ) -> Result<T, ClientError> {
        let path = format!("/v1/workers/{id}/{action}");
        self.fetch(Method::POST, &path).await
    }
}
