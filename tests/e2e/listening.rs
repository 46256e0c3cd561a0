//! The commands that take input, as processes: their addresses, their open files, and what a body can
//! make them hold. None of that needs a coordinator's services, so they are absent.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use tenfold_common::net::http_client;
use tenfold_testkit::{Process, TIMEOUT, free_port};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::simulator::Simulator;
use crate::support::{SIZE, fails, succeeds, tenfold};

/// Gives `command` the arguments of a coordinator on `port`, with its files in the key folder.
pub fn coordinator(mut command: Command, simulator: &Simulator, port: u16) -> Command {
    let absent = free_port();
    command
        .current_dir(simulator.keys.path())
        .args([
            "coordinator",
            "--test-keys",
            "--keys=.",
            "--store-url=objects",
        ])
        .arg(format!("--listen=localhost:{port}"))
        .arg(format!("--redis-url=redis://127.0.0.1:{absent}"))
        .arg(format!("--amqp-url=amqp://127.0.0.1:{absent}"));
    command
}

/// The binary, started by a shell that first runs `ulimits`.
fn limited(ulimits: &str) -> Command {
    let (mut shell, script) = (
        Command::new("sh"),
        format!(r#"{ulimits} && exec "$0" "$@""#),
    );
    shell
        .env_clear()
        .args(["-c", &script, env!("CARGO_BIN_EXE_tenfold")]);
    shell
}

/// The number after `name` in one of a process's files under `/proc`.
fn figure(process: u32, file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    let rest = text.split_once(name).unwrap().1;
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn more_idle_connections_than_open_files_lock_no_token_out() {
    let (simulator, port) = (Simulator::new(SIZE), free_port());
    let create = ["tokens", "create", "me", "--role=admin", "--tokens=tokens"];
    let token = succeeds(tenfold().current_dir(simulator.keys.path()).args(create));
    let mut shell = limited("ulimit -Sn 128 && ulimit -Hn 256");
    shell.env("TENFOLD_TOKENS", "tokens");
    let mut server = Process::start("coordinator", coordinator(shell, &simulator, port));
    server.wait_for_port(port);
    assert_eq!(figure(server.id(), "limits", "Max open files"), 256);

    let mut idle = Vec::new();
    for start in ["", "GET /v1/ca"].repeat(200) {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        idle.push(socket);
    }
    let request = http_client(TIMEOUT).get(format!("http://127.0.0.1:{port}/v1/caller"));
    let answer = request.bearer_auth(token.trim()).send().await.unwrap();
    assert_eq!(answer.status(), 200);
    let log = server.log();
    assert_eq!(log.matches("128 connections are open").count(), 1, "{log}");
    assert!(!log.contains("Too many open files"), "{log}");
}

#[tokio::test]
async fn a_small_body_of_one_long_string_takes_little_disk_and_no_more_memory_than_its_budget() {
    const SIZE_KIB: u64 = 32 << 10;
    let (simulator, port) = (Simulator::new(SIZE), free_port());
    // Writing a file of more than 1 MiB would end the process.
    let shell = limited("ulimit -f 2048");
    let mut server = Process::start("coordinator", coordinator(shell, &simulator, port));
    server.wait_for_port(port);
    let before = figure(server.id(), "status", "VmHWM:");

    let content = [
        br#"{"PoRep":{"seed":""#,
        &[0x7f].repeat(SIZE_KIB as usize * 1024)[..],
        b"\"}}",
    ];
    let body = zstd::encode_all(&content.concat()[..], 1).unwrap();
    let request = http_client(TIMEOUT).post(format!("http://127.0.0.1:{port}/v1/jobs"));
    let answer = request.body(body).send().await.unwrap();
    assert_eq!(answer.status(), 400);
    assert!(answer.text().await.unwrap().contains("PoRep.seed"));
    let grown = figure(server.id(), "status", "VmHWM:") - before;
    assert!(grown < 4 * SIZE_KIB, "{grown} KiB");
}

#[test]
fn a_command_refuses_a_small_file_that_decompresses_to_more_than_any_c1() {
    let folder = tempfile::tempdir().unwrap();
    let frame = zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap();
    fs::write(folder.path().join("c1"), frame.repeat(769)).unwrap();
    for arguments in [["verify", "c1", "proof"], ["bench", "intake", "c1"]] {
        let error = fails(tenfold().current_dir(&folder).args(arguments), 3);
        assert!(error.contains("more than 805306368 bytes"), "{error}");
    }
}

#[test]
fn the_damocles_bridge_keeps_no_more_of_a_line_than_max_body_and_quotes_none_of_it() {
    let mut command = tenfold();
    command.args(["bridge", "damocles", "--max-body=16MiB"]);
    command.arg(format!("--coordinator=http://127.0.0.1:{}", free_port()));
    let mut bridge = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut answers = BufReader::new(bridge.stdout.take().unwrap()).lines();
    answers.next().unwrap().unwrap();
    let before = figure(bridge.id(), "status", "VmHWM:");

    let mut input = bridge.stdin.take().unwrap();
    let mut send = |start: &str, mebibytes: usize| {
        let line = [start.as_bytes(), &vec![0x7f; mebibytes << 20], b"\"}\n"];
        line.iter().for_each(|part| input.write_all(part).unwrap());
    };
    send(r#"{"id":""#, 15);
    for (id, mebibytes, expected) in [
        (1, 96, "larger than --max-body"),
        (2, 15, "task: the value is not base64"),
    ] {
        send(&format!(r#"{{"id":{id},"task":""#), mebibytes);
        let answer = answers.next().unwrap().unwrap();
        assert!(
            answer.contains(expected) && answer.contains(&format!(r#""id":{id}"#)),
            "{answer}"
        );
    }
    let grown = figure(bridge.id(), "status", "VmHWM:") - before;
    assert!(grown < 4 * (16 << 10), "{grown} KiB");
    drop(input);
    assert!(bridge.wait().unwrap().success());
}

#[test]
fn an_address_without_a_port_is_a_wrong_flag() {
    for flag in ["--listen=localhost", "--metrics-listen=7710"] {
        assert!(fails(tenfold().args(["serve", flag]), 2).contains("HOST:PORT"));
    }
    // The name is accepted, so the error is about something else.
    let named = [
        "--listen=localhost:0",
        "--metrics-listen=localhost:0",
        "--lease=1ms",
    ];
    assert!(fails(tenfold().arg("serve").args(named), 1).contains("--lease must"));
}
