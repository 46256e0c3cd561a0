//! Variables that are empty, wrong or at odds with a flag.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use tempfile::tempdir;
use tenfold_testkit::free_port;

use super::refused;
use crate::support::{fails, succeeds, tenfold};

const PROTECTIONS: [&str; 3] = ["TENFOLD_TOKENS", "TENFOLD_TLS_CERT", "TENFOLD_TLS_KEY"];

/// The binary with these words. Most tests name `/absent` in them, so that it stops after its settings.
fn command_line(words: &str) -> Command {
    let mut command = tenfold();
    command.args(words.split(' '));
    command
}

const SERVE: &str = "serve --keys=/absent";
const NO_KEYS: &str = "the key folder /absent does not exist";

/// The variables that a command's help lists.
fn variables_of(words: &str) -> BTreeSet<String> {
    let help = succeeds(command_line(words).arg("--help"));
    let mentions = help.split("[env: ").skip(1);
    let names = mentions.map(|rest| rest.split(['=', ']']).next().unwrap().to_owned());
    names.collect()
}

#[test]
fn empty_variables_change_nothing() {
    let (store, nobody) = (tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    let (broker, client) = (
        format!("--amqp-url=amqp://{nobody}"),
        format!("--coordinator=http://{nobody}"),
    );
    let state = format!(
        "--redis-url=redis://{nobody} --store-url={}",
        store.path().display()
    );
    for words in [
        SERVE,
        &format!("coordinator --keys=/absent {broker} {state}"),
        &format!("worker --keys=/absent --cpu {broker} {client}"),
        &format!("bridge curio {client}"),
        &format!("submit /absent {client}"),
        "prove /absent -o -",
        "verify /absent /absent",
        "keys check --keys=/absent",
        "keys fetch --sector-size=2KiB --key-source=/absent",
    ] {
        let outcome = |value: Option<&str>| {
            let mut command = command_line(words);
            for variable in variables_of(words) {
                match value.filter(|_| !PROTECTIONS.contains(&&*variable)) {
                    Some(value) => command.env(variable, value),
                    None => command.env_remove(variable),
                };
            }
            let output = command.output().unwrap();
            let log = String::from_utf8(output.stderr).unwrap();
            // A task in the background may still log after the error.
            let error = log.lines().find(|line| line.starts_with("error: "));
            (output.status.code(), error.expect(&log).to_owned())
        };
        let unset = outcome(None);
        assert_eq!(outcome(Some("")), unset, "{words}");
        assert_eq!(outcome(Some(" \r")), unset, "{words}");
    }
}

#[test]
fn an_empty_variable_never_turns_off_tokens_or_tls() {
    for variable in PROTECTIONS {
        let cause = format!("{variable} is empty, which would turn off");
        for words in [SERVE, "serve --allow-anonymous", "coordinator"] {
            refused(command_line(words).env(variable, ""), 2, &cause);
        }
        // It means nothing to a command that does not serve, or that is given the flag.
        succeeds(command_line("completions bash").env(variable, ""));
        let flags = format!("{SERVE} --tokens=a --tls-cert=b --tls-key=c");
        refused(command_line(&flags).env(variable, ""), 1, NO_KEYS);
    }
}

#[test]
fn an_empty_access_key_is_no_access_key() {
    let mut fetch = command_line("keys fetch --sector-size=2KiB --key-source=s3://keys");
    fetch.env("AWS_ENDPOINT", format!("http://127.0.0.1:{}", free_port()));
    fetch.envs([("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")]);
    let error = refused(
        fetch.env("TENFOLD_KEYS", "/dev/null/keys"),
        1,
        "no credentials",
    );

    // Every command that can print this advice has the flag.
    let flag = error.split_whitespace().last().unwrap();
    assert_eq!(flag, "--store-ambient-credentials");
    for words in ["keys fetch", "worker", "coordinator"] {
        assert!(succeeds(command_line(words).arg("--help")).contains(flag));
    }
}

#[test]
fn a_flag_beats_its_own_variable_and_that_of_its_alternative() {
    let client = format!("--coordinator=http://127.0.0.1:{}", free_port());
    let submit = format!("submit /absent {client} --token=a");
    let curio = format!("bridge curio {client} --listen=unix:///absent/socket");
    for (words, variable, value, next_fault) in [
        (
            "--log=off serve --keys=/absent",
            "TENFOLD_LOG",
            "loud",
            NO_KEYS,
        ),
        ("serve --keys=/absent --cpu", "TENFOLD_GPUS", "0", NO_KEYS),
        (
            "serve --keys=/absent --gpus=99",
            "TENFOLD_CPU",
            "true",
            "no GPU 99",
        ),
        (&submit, "TENFOLD_TOKEN_FILE", "/no-token", "/absent"),
        (
            &format!("{curio} --porep-only"),
            "TENFOLD_FORWARD",
            "unix:///a",
            "cannot listen",
        ),
        (
            &format!("{curio} --forward=unix:///a"),
            "TENFOLD_POREP_ONLY",
            "true",
            "cannot listen",
        ),
    ] {
        refused(command_line(words).env(variable, value), 1, next_fault);
    }
    // Two variables, or two flags, still exclude each other.
    let both = "--cpu and --gpus exclude each other";
    refused(command_line(SERVE).env("TENFOLD_GPUS", "0"), 1, both);
    refused(command_line(SERVE).args(["--cpu", "--gpus=0"]), 1, both);
}

#[test]
fn a_value_keeps_its_meaning_with_the_line_ending_of_its_file() {
    let mut serve = command_line("serve");
    serve.env("TENFOLD_KEYS", "\u{feff}/absent\r\n");
    serve.envs([("TENFOLD_CPU", "true\r"), ("TENFOLD_MAX_BODY", "1GiB\n")]);
    refused(&mut serve, 1, NO_KEYS);
}

#[test]
fn lists_are_read_as_people_type_them() {
    refused(
        command_line(SERVE).arg("--cpu").arg("--gpus=0, 1"),
        1,
        "exclude each other",
    );
    let kernels = |list: &str| {
        let mut command = command_line("prepare kernels --arch");
        command.arg(list).env("TENFOLD_NVRTC", "/absent");
        command
    };
    refused(&mut kernels("8.9, sm_90,120"), 1, "cannot load NVRTC");
    refused(&mut kernels("12"), 2, "expected an architecture");
}

#[test]
fn a_bad_value_is_refused_and_its_variable_is_named() {
    for (variable, value, expected) in [
        (
            "TENFOLD_LEASE",
            "18446744073709551615s1000ms",
            "from 1ms to 3650d",
        ),
        ("TENFOLD_MAX_BODY", "18446744073709551615", "up to 1PiB"),
        ("TENFOLD_INTAKE_THREADS", "50000", "not in 1..=4096"),
        (
            "TENFOLD_GPUS",
            "0, all",
            "' all' for '--gpus <LIST>': expected a GPU's number",
        ),
        ("TENFOLD_TEST_KEYS", "maybe", "'maybe'"),
        ("TENFOLD_LOG_FORMAT", "xml", "'xml'"),
    ] {
        let error = refused(command_line(SERVE).env(variable, value), 2, expected);
        assert!(error.contains(&format!("comes from {variable}")), "{error}");
    }
    let mut typed = command_line("serve --lease=soon");
    assert!(!fails(typed.env("TENFOLD_LEASE", "5s"), 2).contains("TENFOLD_LEASE"));
}

#[test]
fn a_file_of_authorities_that_tls_would_skip_gets_a_warning() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("authorities.pem");
    let log = || fails(command_line(SERVE).env("SSL_CERT_FILE", &path), 1);
    assert!(log().contains("cannot be read: No such file"));

    let pem = "-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----";
    let marked = format!("\u{feff}{pem}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (saved, warning) in [
        (vec![0x30, 0x82, 1, 2], "no PEM certificate"),
        (marked.into(), "will be ignored"),
        (utf16, "will be ignored"),
        (pem.repeat(2).into(), "will be ignored"),
    ] {
        fs::write(&path, saved).unwrap();
        assert!(log().contains(warning), "{}", log());
    }
    fs::write(&path, format!("# Ours\r\n{pem}\n\n{pem}")).unwrap();
    assert!(!log().contains("SSL_CERT_FILE"));
}
