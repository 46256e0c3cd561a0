//! The checks of the coordinator, the token and the broker. None of them registers a worker.

use tenfold_client::Client;
use tenfold_common::ids::{JobId, PartitionId};
use tenfold_common::protocol::{CallError, Dispatcher, Ending, Lease, Report};
use tenfold_common::queue::AmqpQueue;
use tenfold_common::secret::Secret;

use super::Findings;
use crate::flags::ClientFlags;

pub(super) async fn check(
    findings: &mut Findings,
    client: &ClientFlags,
    amqp_url: Option<&Secret>,
) {
    let remedy = "correct --coordinator or --token-file";
    if let Some(client) = findings.require("coordinator", client.client(), remedy) {
        coordinator(findings, &client).await;
    }
    let Some(url) = amqp_url else {
        return findings.fail("broker", "no URL is given", "set TENFOLD_AMQP_URL");
    };
    let reached = async { AmqpQueue::new(url)?.check().await }.await;
    let remedy = "check the host, port, user, password and virtual host in TENFOLD_AMQP_URL";
    if findings.require("broker", reached, remedy).is_some() {
        findings.pass("broker", "RabbitMQ accepts this user");
    }
}

async fn coordinator(findings: &mut Findings, client: &Client) {
    match client.ready().await {
        Ok(()) => findings.pass("coordinator", "it is ready"),
        Err(error) if error.status().is_some() => {
            findings.fail("coordinator", error, "fix the service that it names");
        }
        Err(error) => {
            let remedy =
                "check --coordinator and the firewall; for a private authority, set SSL_CERT_FILE";
            return findings.fail("coordinator", error, remedy);
        }
    }
    match client.report(&harmless_report()).await {
        Ok(_) => findings.pass("token", "the coordinator accepts this machine as a worker"),
        Err(error @ CallError::Unauthorized(_)) => {
            let remedy = "set TENFOLD_TOKEN to one from `tenfold tokens create NAME --role worker`";
            findings.fail("token", error, remedy);
        }
        Err(error) => findings.fail("token", error, "check again once the coordinator is ready"),
    }
}

/// A report on a job that does not exist. It changes nothing, but only a worker's token may send it.
fn harmless_report() -> Report {
    let (account, circuit) = ("doctor".parse(), "doctor".parse());
    let job = JobId::first(
        &account.expect("a word"),
        &circuit.expect("a word"),
        &[0; 32],
    );
    Report {
        lease: Lease {
            partition: PartitionId { job, index: 0 },
            token: String::new().into(),
        },
        ending: Ending::HandedBack("a check of the token".to_owned()),
    }
}
