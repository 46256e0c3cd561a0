//! A WindowPoSt or WinningPoSt call: fetching the vanilla proofs from the miner's storage, and answering.
//!
//! A sector is reported as skipped only if its storage could not read it, since Lotus then declares it
//! faulty. If the bridge cannot reach the storage, the call fails, and Lotus proves the next one itself.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tenfold_circuit::Kind;
use tenfold_common::net::describe_request_error;
use tenfold_common::text::plain;
use tokio::time::timeout;

use super::Worker;
use super::post_call::{Call, Challenge};
use super::wire::{Base64, SectorId};
use crate::Failure;
use crate::sectors::{PostError, Sector, Unread};

/// Lotus's bits for a sector's replica and its trees, as sealed and as updated.
const SEALED_FILES: u8 = 2 | 4;
const UPDATED_FILES: u8 = 8 | 16;

/// How long the cluster may take. After that a block is lost, or Lotus needs the rest of the deadline.
fn time_limit(kind: Kind) -> Duration {
    match kind {
        Kind::WinningPost => Duration::from_secs(20),
        _ => Duration::from_secs(300),
    }
}

/// A storage path that has a sector.
#[derive(Deserialize)]
struct Storage {
    #[serde(rename = "BaseURLs")]
    servers: Option<Vec<String>>,
}

impl Worker {
    pub(super) async fn prove_post(&self, call: &Call) -> Result<Value, Failure> {
        let (kind, proof_type) = (call.request.kind, call.request.registered_proof);
        let proof = |bytes| json!({"PoStProof": proof_type, "ProofBytes": Base64(bytes)});
        Ok(match (self.post_of(call).await, kind) {
            (Ok(bytes), Kind::WinningPost) => json!([proof(bytes)]),
            (Ok(bytes), _) => json!({"PoStProofs": proof(bytes), "Skipped": null}),
            (Err(PostError::Faults(numbers)), Kind::WindowPost) => {
                let miner = call.miner;
                let sector = |number| SectorId { miner, number };
                let skipped: Vec<_> = numbers.into_iter().map(sector).collect();
                json!({"PoStProofs": {"PoStProof": 0, "ProofBytes": null}, "Skipped": skipped})
            }
            (Err(error), _) => {
                tracing::error!("a {} has failed: {error}", kind.title());
                return Err(error.into());
            }
        })
    }

    async fn post_of(&self, call: &Call) -> Result<Vec<u8>, PostError> {
        let mut reads = Vec::new();
        for challenge in &call.challenges {
            let sector = Sector {
                number: challenge.sector_number,
                comm_r: challenge.sealed_cid.comm_r()?,
            };
            reads.push((sector, self.vanilla_proof(call, challenge)));
        }
        let kind = call.request.kind;
        let proofs = self.bridge.reader.read_all(kind, reads).await?;
        let proving = self.bridge.prove_sectors(&call.request, proofs);
        let limit = time_limit(kind);
        let late = |_| Failure::Unavailable(format!("the cluster has not proved it in {limit:?}"));
        timeout(limit, proving).await.map_err(late)?
    }

    /// Asks each server that has the sector, until one returns its vanilla proof.
    async fn vanilla_proof(&self, call: &Call, challenge: &Challenge) -> Result<Vec<u8>, Unread> {
        let (miner, number) = (call.miner, challenge.sector_number);
        let files = match challenge.update {
            true => UPDATED_FILES,
            false => SEALED_FILES,
        };
        let query = json!([SectorId { miner, number }, files, 0, false]);
        let found = self.miner.call("StorageFindSector", query).await;
        let found: Option<Vec<Storage>> = found.map_err(|it| Unread::NoAccess(it.to_string()))?;
        let servers = (found.into_iter().flatten()).flat_map(|it| it.servers.unwrap_or_default());

        let proof_type = call.request.registered_proof;
        let body = json!({"Miner": miner, "Sector": challenge, "ProofType": proof_type});
        let mut unread = Unread::Fault("the miner knows no storage that has it".to_owned());
        for server in servers {
            match self.ask_storage(&server, &body).await {
                Ok(proof) => return Ok(proof),
                // The server that was out of reach may have a good copy.
                Err(_) if matches!(unread, Unread::NoAccess(_)) => {}
                Err(why) => unread = why,
            }
        }
        Err(unread)
    }

    async fn ask_storage(&self, server: &str, body: &Value) -> Result<Vec<u8>, Unread> {
        let name = plain(server, 200);
        let no_access = |why| Unread::NoAccess(format!("cannot use the storage at {name}: {why}"));
        let broken = |error| no_access(describe_request_error(error));
        let request = self.miner.post(&format!("{server}/vanilla/single"));
        // The reader's own limit, which makes the sector a fault, must be the first to pass.
        let request = request.timeout(self.bridge.reader.timeout * 2).json(body);
        let response = request.send().await.map_err(broken)?;
        let status = response.status();
        let bytes = response.bytes().await.map_err(broken)?;
        match status {
            StatusCode::OK => Ok(bytes.into()),
            StatusCode::INTERNAL_SERVER_ERROR => {
                let reason = plain(String::from_utf8_lossy(&bytes).trim(), 300);
                Err(Unread::Fault(format!("{name} says: {reason}")))
            }
            _ => Err(no_access(format!("it answered {status}"))),
        }
    }
}
