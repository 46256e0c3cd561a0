//! What a miner tells of its workers and its storage, for checking how it is set up.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tenfold_circuit::Kind;
use tenfold_common::net::describe_request_error;
use tenfold_common::text::plain;

use super::membership::task_type;
use super::{MinerApi, MinerError, NAME};

/// One of a miner's workers, which may be the miner itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct MinersWorker {
    info: Info,
    tasks: Option<Vec<String>>,
    enabled: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Info {
    hostname: String,
}

impl MinersWorker {
    /// Its name, as one printable line.
    pub fn name(&self) -> String {
        plain(&self.info.hostname, 80)
    }

    /// Whether it is a tenfold bridge.
    pub fn is_bridge(&self) -> bool {
        self.info.hostname.starts_with(NAME)
    }

    /// Whether the miner would give it this kind of proof now.
    pub fn takes(&self, kind: Kind) -> bool {
        self.enabled && self.tasks.iter().flatten().any(|it| it == task_type(kind))
    }
}

#[derive(Deserialize)]
struct StorageInfo {
    #[serde(rename = "URLs")]
    servers: Option<Vec<String>>,
}

impl MinerApi {
    /// The workers that have joined.
    pub async fn workers(&self) -> Result<Vec<MinersWorker>, MinerError> {
        let workers: BTreeMap<String, _> = self.call("WorkerStats", json!([])).await?;
        Ok(workers.into_values().collect())
    }

    /// Tries each server of the miner's storage from this machine. Returns their URLs, each with the
    /// reason if it cannot be used.
    pub async fn try_storage(&self) -> Result<Vec<(String, Result<(), String>)>, MinerError> {
        let paths: BTreeMap<String, IgnoredAny> = self.call("StorageList", json!([])).await?;
        let mut servers = BTreeMap::new();
        for id in paths.keys() {
            let info: StorageInfo = self.call("StorageInfo", json!([id])).await?;
            servers.extend(info.servers.into_iter().flatten().map(|url| (url, id)));
        }
        let tries = servers.iter().map(|(server, id)| async move {
            let answer = self.get(&format!("{server}/stat/{id}")).send().await;
            let answer = answer.and_then(|it| it.error_for_status());
            (
                plain(server, 200),
                answer.map(drop).map_err(describe_request_error),
            )
        });
        Ok(join_all(tries).await)
    }
}
