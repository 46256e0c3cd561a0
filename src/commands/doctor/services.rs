//! The checks of the coordinator, the token and the broker. None of them registers a worker.

use tenfold_client::{Client, ClientError};
use tenfold_common::queue::AmqpQueue;
use tenfold_common::secret::Secret;
use tenfold_coordinator::tokens::Role;

use super::Findings;
use crate::flags::ConnectionFlags;
use crate::token_check::{self, Fault};

pub(super) async fn check(
    findings: &mut Findings,
    client: &ConnectionFlags,
    amqp_url: Option<&Secret>,
) {
    let remedy = "correct --coordinator or --token-file";
    if let Some(client) = findings.require("coordinator", client.client(), remedy) {
        coordinator(findings, &client).await;
    }
    let Some(url) = amqp_url else {
        return findings.pass("broker", "none is given, so work comes by long poll");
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
        Err(error @ ClientError::Answer { .. }) => {
            findings.fail("coordinator", error, "fix the service that it names");
        }
        Err(error) => {
            let remedy = "check --coordinator, the firewall, and any proxy on the way";
            return findings.fail("coordinator", error, remedy);
        }
    }
    match token_check::check(client, Role::Worker).await {
        Ok(caller) => findings.pass("token", token_check::describe(&caller)),
        Err(fault @ Fault::Unchecked(_)) => {
            findings.fail("token", fault, "check again once the coordinator is ready");
        }
        Err(fault) => {
            let remedy = "set TENFOLD_TOKEN to one from `tenfold tokens create NAME --role worker`";
            findings.fail("token", fault, remedy);
        }
    }
}
