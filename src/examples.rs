//! The examples that end each command's `--help`. A test parses every one.

macro_rules! examples {
    ($($name:ident: $($line:literal),+;)*) => {
        $(pub const $name: &str = concat!("Examples:", $("\n  ", $line),+);)*
    };
}

examples! {
    TENFOLD:
        "tenfold demo",
        "tenfold serve --data-dir ./data",
        "tenfold submit c1.json -o proof.bin";
    DEMO:
        "tenfold demo",
        "tenfold demo --kind winning-post",
        "tenfold demo --cpu -o proof.bin";
    SERVE:
        "tenfold serve --data-dir ./data",
        "tenfold serve --kind porep,snap,window-post,winning-post --sector-size 32GiB",
        "tenfold serve --no-prover --tokens tokens.txt",
        "tenfold serve --listen 0.0.0.0:7710 --tokens tokens.txt --tls-cert cert.pem --tls-key key.pem";
    COORDINATOR:
        "tenfold coordinator --amqp-url amqp://rabbit --redis-url redis://redis --store-url s3://proofs";
    WORKER:
        "tenfold worker --coordinator https://prover.example --token-file token",
        "tenfold worker --kind window-post,winning-post --token-file token --amqp-url amqps://rabbit";
    BRIDGE_CURIO:
        "tenfold bridge curio --all-kinds --coordinator https://prover.example --token-file token",
        "tenfold bridge curio --all-kinds --fallback 127.0.0.1:9820",
        "tenfold bridge curio --porep-only --coordinator https://prover.example --token-file token",
        "tenfold bridge curio --listen unix:///run/tenfold/curio.sock --forward 127.0.0.1:9820";
    BRIDGE_LOTUS_WORKER:
        "tenfold bridge lotus-worker --miner-repo ~/.lotusminer --data-dir ~/.tenfold-bridge --coordinator https://prover.example --token-file token",
        "tenfold bridge lotus-worker --data-dir /var/lib/tenfold --listen 0.0.0.0:7713 --advertise 10.0.0.7:7713",
        "tenfold bridge lotus-worker --data-dir /var/lib/tenfold --window-post --winning-post";
    BRIDGE_LOTUS:
        "tenfold bridge lotus --coordinator https://prover.example --token-file token";
    BRIDGE_DAMOCLES:
        "tenfold bridge damocles --coordinator https://prover.example --token-file token",
        "tenfold bridge damocles --stage snap_prove",
        "tenfold bridge damocles --stage window_post --parallel-reads 64 --read-timeout 1m";
    SUBMIT:
        "tenfold submit c1.json -o proof.bin",
        "tenfold submit sectors/*.json.zst -o proofs/ --priority high --label batch-7",
        "tenfold submit commit-phase1-output --proof-type 8 --miner f01000 --sector 7 --wait --json";
    STATUS:
        "tenfold status",
        "tenfold status --miner f01001 --sector 12",
        "tenfold status 5f0c1d9e3b7a42c8a1e6d074-1 -o proof.bin";
    CANCEL:
        "tenfold cancel 5f0c1d9e3b7a42c8a1e6d074-1";
    PROVE:
        "tenfold prove c1.json -o proof.bin",
        "tenfold prove commit-phase1-output --proof-type StackedDrg32GiBV1_1 -o proof.bin";
    VERIFY:
        "tenfold verify c1.json proof.bin",
        "tenfold verify c1.json proof.bin --stock --miner f01000 --sector 7";
    SAMPLE:
        "tenfold sample --sector-size 32GiB --seed 7 -o c1.json",
        "tenfold sample --kind window-post --sector-size 32GiB --post-sectors 10 -o post.json";
    KEYS:
        "tenfold keys fetch --sector-size 32GiB",
        "tenfold keys fetch --sector-size 32GiB --key-source s3://bucket/keys --only proving",
        "tenfold keys fetch --sector-size 32GiB --kind window-post,winning-post",
        "tenfold keys derive --sector-size 32GiB",
        "tenfold keys check",
        "tenfold keys generate-test --sector-size 2KiB --keys ./test-keys";
    PREPARE:
        "tenfold prepare kernels --arch 86,89",
        "tenfold prepare circuit --sector-size 32GiB --cache-dir /var/cache/tenfold";
    DOCTOR_LOTUS:
        "tenfold doctor lotus --miner-repo ~/.lotusminer",
        "tenfold doctor lotus --post --config config.toml";
    DOCTOR_CURIO:
        "tenfold doctor curio base.toml tenfold.toml";
    DOCTOR_DAMOCLES:
        "tenfold doctor damocles damocles-worker.toml",
        "tenfold doctor damocles ext-prover.cfg --json";
    DOCTOR:
        "tenfold doctor --sector-size 32GiB --offline",
        "tenfold doctor --coordinator https://prover.example --token-file token --amqp-url amqps://rabbit";
    BENCH:
        "tenfold bench intake --sector-size 32GiB",
        "tenfold bench witness --sector-size 32GiB --json",
        "tenfold bench latency --kind winning-post --under porep --sector-size 32GiB --runs 20";
    WORKERS:
        "tenfold workers",
        "tenfold workers drain 3b7a42c8a1e6d074",
        "tenfold workers drain rented-7 --exit";
    AUTOSCALE:
        "tenfold autoscale --max 10 --up ./rent.sh --down ./give-back.sh --token-file admin-token";
    FEATURES:
        "tenfold features",
        "tenfold features enable accounts";
    USAGE:
        "tenfold usage --from 2027-01-01 --to 2027-02-01",
        "tenfold usage --by worker --csv > workers.csv";
    TOKENS:
        "tenfold tokens create me --role admin --tokens tokens.txt",
        "tenfold tokens create acme --role submitter --weight 2 --max-priority normal --miners f01000,f01001",
        "tenfold tokens set acme --max-open-jobs 50 --clear miners",
        "tenfold tokens rotate acme",
        "tenfold tokens rotate acme --finish";
    COMPLETIONS:
        "tenfold completions bash > ~/.local/share/bash-completion/completions/tenfold",
        "tenfold completions zsh > ~/.zfunc/_tenfold",
        "tenfold completions fish > ~/.config/fish/completions/tenfold.fish";
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory};

    use crate::Cli;

    fn examples_under(command: &Command) -> Vec<String> {
        let help = command.get_after_help().map(ToString::to_string);
        let own = help.iter().flat_map(|help| help.lines());
        (own.filter(|line| line.starts_with("  tenfold ")))
            .map(str::to_owned)
            .chain(command.get_subcommands().flat_map(examples_under))
            .collect()
    }

    #[test]
    fn every_example_parses() {
        let examples = examples_under(&Cli::command());
        assert!(examples.len() > 20);
        for example in examples {
            let words = example.split_whitespace().take_while(|word| *word != ">");
            if let Err(error) = Cli::command().try_get_matches_from(words) {
                panic!("{example}\n{error}");
            }
        }
    }
}
