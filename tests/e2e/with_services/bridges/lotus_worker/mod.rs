//! The lotus-worker bridge, between a stand-in for the miner and real coordinators.

mod post;
mod sealing;

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tenfold_circuit::{AnyInput, Kind};
use tenfold_testkit::lotus::Miner;
use tenfold_testkit::{Process, eventually, free_port, until};

use crate::support::SIZE;
use crate::with_services::rig::Coordinators;

const COMMIT2: &str = "seal/v0/commit/2";
const UPDATE2: &str = "seal/v0/provereplicaupdate/2";

/// A miner, and the bridge that joins it.
struct Lotus {
    actor: u64,
    miner: Miner,
    bridge: Process,
}

/// A sealing call that the bridge has acknowledged.
struct Call {
    method: &'static str,
    id: Value,
}

fn cid(prefix: &str, commitment: [u8; 32]) -> Value {
    let bytes = [hex::decode(prefix).unwrap(), commitment.into()].concat();
    let digits = data_encoding::BASE32_NOPAD.encode(&bytes);
    json!({"/": format!("b{}", digits.to_lowercase())})
}

fn replica_cid(comm_r: [u8; 32]) -> Value {
    cid("0182e20381e80220", comm_r)
}

impl Lotus {
    fn start(cluster: &Coordinators, actor: u64, data_dir: &Path, flags: &[&str]) -> Self {
        let miner = Miner::start(actor, SIZE.bytes());
        let mut command = cluster.command(["bridge", "lotus-worker"].iter().chain(flags));
        command.env("MINER_API_INFO", miner.api_info());
        command.arg(format!("--listen=127.0.0.1:{}", free_port()));
        command.arg("--data-dir").arg(data_dir);
        let bridge = Process::start("bridge", command);
        Self {
            actor,
            miner,
            bridge,
        }
    }

    /// The task, the method and the parameters of the call for a sector's PoRep or SnapDeals.
    fn request(&self, number: u64, input: &AnyInput) -> (&'static str, &'static str, Value) {
        let sector = json!({"ID": {"Miner": self.actor, "Number": number}, "ProofType": 5});
        if input.statement().circuit().kind() == Kind::PoRep {
            let params = json!([sector, STANDARD.encode(input.to_json())]);
            return (COMMIT2, "SealCommit2", params);
        }
        let update = input.to_request().unwrap();
        let [old, new] = [update.comm_r_old, update.comm_r_new].map(|it| replica_cid(it.unwrap()));
        let data = cid("0181e203922020", update.comm_d_new.unwrap());
        let proofs = update.vanilla_proofs.iter().map(|it| STANDARD.encode(it));
        let params = json!([sector, old, new, data, proofs.collect::<Vec<_>>()]);
        (UPDATE2, "ProveReplicaUpdate2", params)
    }

    /// Hands a sector to the bridge, once that offers its task.
    async fn call(&self, number: u64, input: &AnyInput) -> Call {
        let (task, method, params) = self.request(number, input);
        let worker = self.miner.worker_for(task).await;
        let id = worker.call(method, params).await.unwrap();
        assert_eq!(id["Sector"], json!({"Miner": self.actor, "Number": number}));
        Call { method, id }
    }

    async fn result(&self, call: &Call) -> Result<Vec<u8>, String> {
        let returned = async || self.miner.result(call.method, &call.id);
        let result = eventually("the call is returned", returned).await;
        result.map(|proof| STANDARD.decode(proof).unwrap())
    }

    async fn logs(&self, text: &str) {
        until(text, async || self.bridge.log().contains(text)).await;
    }
}
