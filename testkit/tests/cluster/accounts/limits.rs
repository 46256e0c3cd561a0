//! What a token's limits refuse, and how early.

use std::num::NonZeroU64;

use serde_json::json;
use tenfold_client::Client;
use tenfold_common::api::TokenLimits;
use tenfold_common::ids::{Priority, ProofKind};
use tenfold_common::time::{Moment, Timestamp};
use tenfold_testkit::toy;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{query, submit_with};
use crate::checks::refusal;
use crate::embedded::Embedded;

async fn submit(
    client: &Client,
    kind: ProofKind,
    root: u32,
    options: &str,
) -> Result<Priority, (u16, String)> {
    match client
        .submit(&toy::input_of(kind, root), &query(options))
        .await
    {
        Ok(submitted) => Ok(submitted.job.priority),
        refused => Err(refusal(refused)),
    }
}

#[tokio::test]
async fn each_refusal_names_its_limit_and_a_post_keeps_its_urgency() {
    use ProofKind::{PoRep, WindowPost, WinningPost};
    let server = Embedded::start_for_every_kind(|_, _| {}).await;
    let limits = json!({"max_priority": "low", "max_open_jobs": 1, "miners": ["f07"]});
    let acme = &server.customer("acme", limits).await;
    assert_eq!(
        submit(acme, PoRep, 1, "miner=7&sector=1").await,
        Ok(Priority::Low)
    );
    for (kind, options, status, limit) in [
        (
            PoRep,
            "miner=7&sector=2&priority=high",
            403,
            "max-priority is low",
        ),
        (PoRep, "miner=8&sector=2", 403, "miners are f07"),
        (PoRep, "miner=7", 403, "both miner and sector"),
        (WindowPost, "", 403, "limited to some miners"),
        (
            PoRep,
            "miner=7&sector=2",
            429,
            "1 unfinished jobs (max-open-jobs)",
        ),
    ] {
        let refused = submit(acme, kind, 2, options).await.unwrap_err();
        assert!(
            refused.0 == status && refused.1.contains(limit),
            "{refused:?}"
        );
    }
    // Nor can a repeat raise the priority.
    assert!(
        submit(acme, PoRep, 1, "miner=7&sector=1&priority=critical")
            .await
            .is_err()
    );

    let critical = "miner=7&priority=critical";
    assert_eq!(
        submit(acme, WindowPost, 0, critical).await,
        Ok(Priority::High)
    );
    for root in 0..16 {
        assert_eq!(
            submit(acme, WinningPost, root, critical).await,
            Ok(Priority::Critical)
        );
    }
    let (status, detail) = submit(acme, WinningPost, 16, critical).await.unwrap_err();
    assert!(
        status == 429 && detail.contains("16 unfinished WinningPoSts"),
        "{detail}"
    );
}

#[tokio::test]
async fn a_refusal_comes_before_the_body_is_sent() {
    let server = Embedded::start().await;
    let limits = json!({"max_priority": "normal", "miners": ["f07"]});
    let secret = server.customers_secret("acme", limits).await;
    for options in ["priority=critical", "miner=f08"] {
        let mut socket = TcpStream::connect(&server.url["http://".len()..])
            .await
            .unwrap();
        let head = format!(
            "POST /v1/jobs?{options} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
             Content-Length: 50000000\r\n\r\n",
            secret.expose()
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        let status = BufReader::new(socket).lines().next_line().await.unwrap();
        assert_eq!(
            status.as_deref(),
            Some("HTTP/1.1 403 Forbidden"),
            "{options}"
        );
    }
}

#[tokio::test]
async fn a_change_of_limits_holds_from_the_next_request() {
    let server = Embedded::start_with(|policy, _| policy.max_open_jobs = 1).await;
    let (acme, name) = (
        &server.customer("acme", json!({})).await,
        &"acme".parse().unwrap(),
    );
    submit_with(acme, 1, "priority=critical").await;
    assert_eq!(
        refusal(acme.submit(&toy::input(2), &Default::default()).await).0,
        429
    );

    let mut limits = TokenLimits::default();
    limits.max_open_jobs = NonZeroU64::new(2);
    server.client.set_limits(name, &limits).await.unwrap();
    submit_with(acme, 2, "").await;

    limits.expires = Some(Moment::At(Timestamp(1_700_000_000_000)));
    server.client.set_limits(name, &limits).await.unwrap();
    let (status, detail) = refusal(acme.queue().await);
    assert!(
        status == 401 && detail.contains("expired at 2023-11-14"),
        "{detail}"
    );
}
