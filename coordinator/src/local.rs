//! The coordinator as a worker in the same process sees it.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tenfold_common::ids::{Account, WorkerName};
use tenfold_common::protocol::{
    CallError, Claim, ClaimRequest, ClaimResponse, Dispatcher, Heartbeat, HeartbeatRequest,
    HeartbeatResponse, Lease, ObjectLocation, Receipt, Report, Verdict,
};

use crate::fleet::Identity;
use crate::{Coordinator, Error};

/// Calls a coordinator directly. Its object store must be one that cannot presign URLs, such as a folder.
pub struct LocalDispatcher {
    coordinator: Arc<Coordinator>,
    account: Account,
}

impl LocalDispatcher {
    /// A dispatcher whose workers belong to `account`.
    pub fn new(coordinator: Arc<Coordinator>, account: Account) -> Self {
        Self {
            coordinator,
            account,
        }
    }

    fn identity(&self, name: &WorkerName) -> Identity {
        Identity::new(self.account.clone(), name.clone())
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        match error.is_transient() {
            true => Self::Unavailable(error.to_string()),
            false => Self::Refused(error.to_string()),
        }
    }
}

fn lease_of(location: &ObjectLocation) -> Result<&Lease, CallError> {
    match location {
        ObjectLocation::Coordinator(lease) => Ok(lease),
        ObjectLocation::Presigned { .. } => Err(CallError::Refused(
            "a worker in the coordinator's process needs the folder store".into(),
        )),
    }
}

#[async_trait]
impl Dispatcher for LocalDispatcher {
    async fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<HeartbeatResponse, CallError> {
        self.send_heartbeat(&heartbeat.clone().into()).await
    }

    async fn send_heartbeat(
        &self,
        request: &HeartbeatRequest,
    ) -> Result<HeartbeatResponse, CallError> {
        let who = self.identity(&request.heartbeat.worker);
        Ok(self.coordinator.heartbeat(&who, request).await?)
    }

    async fn claim(&self, claim: &Claim) -> Result<Verdict, CallError> {
        Ok(self.send_claim(&claim.clone().into()).await?.verdict)
    }

    async fn send_claim(&self, request: &ClaimRequest) -> Result<ClaimResponse, CallError> {
        let who = self.identity(&request.claim.worker);
        Ok(self.coordinator.claim(&who, request).await?)
    }

    async fn download(&self, input: &ObjectLocation) -> Result<Bytes, CallError> {
        Ok(self.coordinator.read_input(lease_of(input)?).await?)
    }

    async fn upload(&self, output: &ObjectLocation, proof: Bytes) -> Result<(), CallError> {
        Ok(self
            .coordinator
            .write_output(lease_of(output)?, proof)
            .await?)
    }

    async fn report(&self, report: &Report) -> Result<Receipt, CallError> {
        Ok(self.coordinator.report(report).await?)
    }
}
