//! Calls to a miner's JSON-RPC API.

use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenfold_circuit::{Miner, SectorSize};
use tenfold_common::net::{describe_request_error, http_client};
use tenfold_common::text::plain;

use super::ApiInfo;
use super::wire::METHOD_NOT_FOUND;

/// `WorkerConnect` takes the longest, since the miner makes four calls of its own before it answers.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A client of one miner.
#[derive(Clone, Debug)]
pub struct MinerApi {
    http: reqwest::Client,
    info: ApiInfo,
}

/// Who a miner is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// Its actor.
    pub actor: Miner,
    /// The size of all its sectors.
    pub sector_size: SectorSize,
}

/// A call to the miner has failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MinerError {
    /// No answer came, or it was not JSON-RPC.
    #[error("cannot reach the miner at {0}")]
    Unreachable(String),
    /// The token is another node's, or lacks a permission.
    #[error(
        "the miner does not take this token as an admin's: set MINER_API_INFO to what \
         `lotus-miner auth api-info --perm admin` prints"
    )]
    Unauthorized,
    /// The server lacks a miner's methods.
    #[error("MINER_API_INFO names a server that is not a lotus-miner, such as the Lotus daemon")]
    NotAMiner,
    /// The miner returned an error, or a result of the wrong form.
    #[error("the miner answered {method} with: {message}")]
    Answer {
        /// The method that was called.
        method: &'static str,
        /// What the miner said.
        message: String,
    },
}

#[derive(Deserialize)]
struct Response {
    #[serde(rename = "jsonrpc")]
    _version: String,
    #[serde(default)]
    result: Value,
    error: Option<RpcError>,
}

#[derive(Deserialize)]
struct RpcError {
    code: i64,
    message: String,
}

impl MinerApi {
    /// A client of a miner that need not be reachable yet.
    pub fn new(info: ApiInfo) -> Self {
        let http = http_client(TIMEOUT);
        Self { http, info }
    }

    /// Checks that the token is an admin's, and asks who the miner is.
    pub async fn identify(&self) -> Result<Identity, MinerError> {
        let address: Miner = self.call("ActorAddress", json!([])).await?;
        if !self.is_admin(self.info.token.expose()).await? {
            return Err(MinerError::Unauthorized);
        }
        let method = "ActorSectorSize";
        let bytes: u64 = self.call(method, json!([address.to_string()])).await?;
        let size = bytes.to_string().parse::<SectorSize>();
        Ok(Identity {
            actor: address,
            sector_size: size.map_err(|error| answer(method, error))?,
        })
    }

    /// Whether the miner made `token`, and gave it an admin's permission.
    pub(super) async fn is_admin(&self, token: &str) -> Result<bool, MinerError> {
        let verified = self.call::<Option<Vec<String>>>("AuthVerify", json!([token]));
        match verified.await {
            Ok(permissions) => Ok(permissions.iter().flatten().any(|it| it == "admin")),
            Err(MinerError::Answer { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Calls `Filecoin.METHOD` with a list of parameters.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
    ) -> Result<T, MinerError> {
        let unreachable = |why| MinerError::Unreachable(format!("{}: {why}", self.info.url));
        let name = format!("Filecoin.{method}");
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": name, "params": params});
        let response = self.post(self.info.url()).json(&call).send().await;
        let response = response.map_err(|error| unreachable(describe_request_error(error)))?;
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED {
            return Err(MinerError::Unauthorized);
        }
        // Lotus sends some errors with the status 400 or 500, so only the body tells.
        let response = response.json::<Response>().await;
        let response =
            response.map_err(|_| unreachable(format!("the answer ({status}) is not JSON-RPC")))?;
        match response.error {
            Some(error) if error.code == METHOD_NOT_FOUND => Err(MinerError::NotAMiner),
            Some(error) => Err(answer(method, error.message)),
            None => T::deserialize(response.result).map_err(|error| answer(method, error)),
        }
    }

    /// A POST with the miner's token, which its storage servers take too.
    pub(super) fn post(&self, url: &str) -> RequestBuilder {
        self.http.post(url).bearer_auth(self.info.token.expose())
    }

    /// A GET with the same token.
    pub(super) fn get(&self, url: &str) -> RequestBuilder {
        self.http.get(url).bearer_auth(self.info.token.expose())
    }
}

fn answer(method: &'static str, message: impl ToString) -> MinerError {
    let message = plain(&message.to_string(), 500);
    MinerError::Answer { method, message }
}
