//! One token cannot take the connections, upload places or disk that all share.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tenfold_client::Client;
use tenfold_common::ids::ProofKind;
use tenfold_common::net::http_client;
use tenfold_common::secret::Secret;
use tenfold_coordinator::tokens::Role;
use tenfold_coordinator::{Policy, ServerOptions};
use tenfold_testkit::{TIMEOUT, until};
use tenfold_worker::WorkerOptions;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::checks::submit;
use crate::embedded::Embedded;

const MIB: usize = 1 << 20;

/// A server on which no timeout frees anything, and a greedy submitter's token.
async fn start(adjust: impl FnOnce(&mut Policy, &mut ServerOptions)) -> (Embedded, Secret) {
    let server = Embedded::start_with(|policy, options| {
        options.limits.client_timeout = TIMEOUT * 4;
        adjust(policy, options);
    })
    .await;
    let [greedy] = server.secrets([("greedy", Role::Submitter)]).await;
    (server, greedy)
}

async fn connect(server: &Embedded) -> TcpStream {
    let address = server.url.strip_prefix("http://").unwrap();
    TcpStream::connect(address).await.unwrap()
}

/// Sends the head of a request, and no body. Each of `headers` ends in a line break.
async fn send_head(server: &Embedded, token: &Secret, route: &str, headers: &str) -> TcpStream {
    let (mut socket, token) = (connect(server).await, token.expose());
    let head = format!(
        "{route} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{headers}\r\n"
    );
    socket.write_all(head.as_bytes()).await.unwrap();
    socket
}

/// The status of the next answer, or `None` if the server hangs up.
async fn status(socket: &mut TcpStream) -> Option<u16> {
    let mut start = [0; 12];
    let read = timeout(TIMEOUT, socket.read_exact(&mut start)).await;
    read.expect("the server should answer or hang up").ok()?;
    Some(str::from_utf8(&start[9..]).unwrap().parse().unwrap())
}

/// Asks whether an upload of `size` bytes may begin. The answer is 100 if it has its place and disk.
async fn offer(server: &Embedded, token: &Secret, size: usize) -> (u16, TcpStream) {
    let headers = format!("Content-Length: {size}\r\nExpect: 100-continue\r\n");
    let mut socket = send_head(server, token, "POST /v1/jobs", &headers).await;
    (status(&mut socket).await.unwrap(), socket)
}

/// Begins uploads until one is refused. Returns that status, and the others.
async fn hold_uploads(server: &Embedded, token: &Secret, size: usize) -> (u16, Vec<TcpStream>) {
    let mut held = Vec::new();
    loop {
        match offer(server, token, size).await {
            (100, socket) => held.push(socket),
            (status, _) => return (status, held),
        }
    }
}

fn padded(root: u32, size: usize) -> Vec<u8> {
    let mut body = format!(r#"{{"root":{root}}}"#).into_bytes();
    body.resize(size, b' ');
    body
}

async fn post(server: &Embedded, token: &Secret, body: Vec<u8>) -> u16 {
    let request = http_client(TIMEOUT).post(format!("{}/v1/jobs", server.url));
    let answer = request.bearer_auth(token.expose()).body(body).send().await;
    answer.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_token_gets_half_of_the_upload_places_and_of_the_disk() {
    for (size, share) in [(2 * MIB, 5), (100, 64)] {
        let (server, greedy) = start(|_, options| {
            (options.limits.max_body, options.limits.max_spool) = (4 * MIB as u64, 20 * MIB as u64);
        })
        .await;
        let (status, held) = hold_uploads(&server, &greedy, size).await;
        assert_eq!((status, held.len()), (429, share));
        submit(&server.client, 1).await;
        drop(held);
        let is_freed = async || hold_uploads(&server, &greedy, size).await.1.len() == share;
        until("the token has its share again", is_freed).await;
    }
}

#[tokio::test]
async fn a_token_that_holds_nothing_gets_503_only_when_others_hold_everything() {
    let (server, first) = start(|_, options| options.limits.max_uploads = 2).await;
    let others = [("second", Role::Submitter), ("third", Role::Submitter)];
    let [second, third] = server.secrets(others).await;
    let held = [
        offer(&server, &first, 20).await,
        offer(&server, &second, 20).await,
    ];
    assert_eq!(held.each_ref().map(|(status, _)| *status), [100, 100]);
    assert_eq!(offer(&server, &third, 20).await.0, 503);
}

#[tokio::test]
async fn a_body_of_unknown_length_is_refused_when_it_outgrows_the_share() {
    let (server, greedy) = start(|_, options| {
        (options.limits.max_body, options.limits.max_spool) = (8 * MIB as u64, 8 * MIB as u64);
    })
    .await;
    let _held = offer(&server, &greedy, 3 * MIB).await;
    let chunked = "Transfer-Encoding: chunked\r\n";
    let mut socket = send_head(&server, &greedy, "POST /v1/jobs", chunked).await;
    let chunk = [
        format!("{:x}\r\n", 2 * MIB).into_bytes(),
        padded(1, 2 * MIB),
    ]
    .concat();
    socket.write_all(&chunk).await.unwrap();
    assert_eq!(status(&mut socket).await, Some(429));
}

#[tokio::test]
async fn a_full_quota_is_told_before_the_upload_and_a_repeat_still_finds_its_job() {
    let (server, token) = start(|policy, _| policy.max_open_jobs = 1).await;
    assert_eq!(post(&server, &token, padded(1, MIB)).await, 202);
    // Each small new input is checked, and so starts the pause again, however slow this machine is.
    let refuse_small = async || assert_eq!(post(&server, &token, padded(2, 20)).await, 429);

    refuse_small().await;
    assert_eq!(offer(&server, &token, MIB + 1).await.0, 429);
    // The bridges' bodies all have one length, so such a body is told by its start.
    for length in [
        format!("Content-Length: {MIB}\r\n"),
        "Transfer-Encoding: chunked\r\n".to_owned(),
    ] {
        refuse_small().await;
        let mut socket = send_head(&server, &token, "POST /v1/jobs", &length).await;
        let start = [format!("{MIB:x}\r\n").into_bytes(), padded(2, 64 << 10)].concat();
        socket.write_all(&start).await.unwrap();
        assert_eq!(status(&mut socket).await, Some(429));
    }
    assert_eq!(post(&server, &token, padded(1, MIB)).await, 200);
    assert_eq!(post(&server, &token, padded(1, 20)).await, 200);

    let job = &server.client.jobs(1, None).await.unwrap().jobs[0];
    server.client.cancel(&job.id).await.unwrap();
    assert_eq!(post(&server, &token, padded(2, MIB + 1)).await, 202);
}

#[tokio::test]
#[ignore = "slow: waits for the quota's Retry-After"]
async fn at_the_quota_a_large_repeat_in_another_form_works_after_retry_after() {
    let (server, token) = start(|policy, _| policy.max_open_jobs = 1).await;
    assert_eq!(post(&server, &token, padded(1, MIB)).await, 202);
    tokio::time::sleep(Duration::from_secs(10)).await;
    for size in [2 * MIB, 3 * MIB] {
        assert_eq!(post(&server, &token, padded(1, size)).await, 200);
    }
}

#[tokio::test]
async fn a_token_gets_half_of_the_waiting_places_and_can_still_do_all_else() {
    let (server, greedy) = start(|_, options| options.max_connections = Some(32)).await;
    let client = Client::new(&server.url, Some(greedy.clone())).unwrap();
    let (open, ended) = (submit(&client, 1).await, submit(&client, 2).await);
    client.cancel(&ended.id).await.unwrap();

    let route = format!("GET /v1/jobs/{}?wait=300", open.id);
    let wait = async |_| status(&mut send_head(&server, &greedy, &route, "").await).await;
    let mut waits: FuturesUnordered<_> = (0..20).map(wait).collect();
    let refused: Vec<_> = waits.by_ref().take(12).collect().await;
    assert_eq!(refused, [Some(429); 12]);

    client.job(&ended.id, TIMEOUT).await.unwrap();
    let second = Duration::from_secs(1);
    server.client.job(&open.id, second).await.unwrap();
    client.cancel(&open.id).await.unwrap();
    assert_eq!(waits.collect::<Vec<_>>().await, [Some(200); 8]);
}

#[tokio::test]
async fn idle_and_stalled_connections_make_room_and_end_no_other_tokens_request() {
    let (server, honest) = start(|_, options| options.max_connections = Some(16)).await;
    let [rented] = server.secrets([("rented", Role::Worker)]).await;
    let (_, mut upload) = offer(&server, &honest, 20).await;

    let mut flood = Vec::new();
    for _ in 0..40 {
        flood.push(connect(&server).await);
        let stalled = "Content-Length: 9\r\n";
        flood.push(send_head(&server, &rented, "POST /v1/work/claim", stalled).await);
    }
    let answers: FuturesUnordered<_> = flood.iter_mut().map(status).collect();
    let closed: Vec<_> = answers.take(80 - 15).collect().await;
    assert_eq!(closed, [None; 65]);

    submit(&server.client, 1).await;
    upload
        .read_exact(&mut [0; " Continue\r\n\r\n".len()])
        .await
        .unwrap();
    upload.write_all(&padded(1, 20)).await.unwrap();
    assert_eq!(status(&mut upload).await, Some(202));
}

#[tokio::test]
async fn a_workers_metrics_port_keeps_only_its_newest_connections() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let metrics = WorkerOptions::new("worker".parse().unwrap()).metrics;
    let _serving = AbortOnDropHandle::new(tokio::spawn(metrics.serve(listener)));
    let mut idle = Vec::new();
    for _ in 0..40 {
        idle.push(TcpStream::connect(address).await.unwrap());
    }
    for socket in &mut idle[..8] {
        assert_eq!(status(socket).await, None);
    }
    let probe = http_client(TIMEOUT).get(format!("http://{address}/healthz"));
    assert_eq!(probe.send().await.unwrap().status(), 200);
}

fn padded_post(kind: ProofKind, root: u32, size: usize) -> Vec<u8> {
    let mut body = format!(r#"{{"proof_kind":"{kind}","root":{root}}}"#).into_bytes();
    body.resize(size, b' ');
    body
}

#[tokio::test]
async fn a_post_gets_in_when_its_tokens_sealing_has_taken_the_places_the_disk_and_the_quota() {
    let server = Embedded::start_for_every_kind(|policy, options| {
        let limits = &mut options.limits;
        (limits.max_uploads, limits.client_timeout) = (1, TIMEOUT * 4);
        (limits.max_body, limits.max_spool) = (8 * MIB as u64, 8 * MIB as u64);
        policy.max_open_jobs = 1;
    })
    .await;
    let [token] = server.secrets([("curio", Role::Submitter)]).await;
    // An upload that stalls once it has its place and all the disk. It tries until it has them.
    let stall = async |start: Vec<u8>| {
        loop {
            let length = format!("Content-Length: {}\r\n", 8 * MIB);
            let mut socket = send_head(&server, &token, "POST /v1/jobs", &length).await;
            socket.write_all(&start).await.unwrap();
            let probe = async { while post(&server, &token, start.clone()).await != 429 {} };
            tokio::select! {
                () = probe => return socket,
                _ = status(&mut socket) => {}
            }
        }
    };
    // It announces its kind, but the probes that send all of it are refused, and so make no job.
    let faulty = |kind| [&padded_post(kind, 0, 8 << 10)[..], b"?"].concat();

    let sealing = stall(faulty(ProofKind::Snap)).await;
    let window = padded_post(ProofKind::WindowPost, 1, MIB);
    assert_eq!(post(&server, &token, window).await, 202);
    let _window = stall(faulty(ProofKind::WindowPost)).await;
    let winning = |root, size| padded_post(ProofKind::WinningPost, root, size);
    assert_eq!(post(&server, &token, winning(1, MIB)).await, 202);
    assert_eq!(post(&server, &token, winning(2, 4 * MIB + 1)).await, 413);

    // With a place again, sealing is still over its quota.
    drop(sealing);
    until("the place is free", async || {
        post(&server, &token, b"{".into()).await == 400
    })
    .await;
    assert_eq!(post(&server, &token, padded(1, 20)).await, 429);
}
