//! The commands with which an operator runs a cluster for others, and a customer uses it.

use std::fs;

use serde_json::Value;
use tenfold_circuit::{Form, Kind};

use super::rig::Rig;
use crate::support::{SIZE, fails, sample_of, succeeds};

#[tokio::test(flavor = "multi_thread")]
async fn a_customer_is_taken_on_limited_found_and_billed() {
    let rig = Rig::start(SIZE, &["--hide-cluster", "--log-format=json"]).await;
    let with = |token: &str, line: &str| {
        let mut command = rig.command(line.split(' '));
        command.env("TENFOLD_TOKEN", token.trim());
        command
    };
    let admin = |line: &str| succeeds(&mut with(rig.admin_token.expose(), line));
    let acme =
        &admin("tokens create acme --role submitter --miners f01001 --weight 2 --expires 30d");
    // The sample's file names its miner, which is f01000, and its sector.
    let input = sample_of(Kind::PoRep, 12).to_form(Form::Lotus, 12).unwrap();
    fs::write(rig.folder.path().join("c1.json"), input).unwrap();
    let submit = "submit c1.json --wait --label==1+1 --wanted-by 1h";
    assert!(fails(&mut with(acme, submit), 1).contains("miners are f01001"));
    admin("tokens set acme --miners 1000,f01001 --clear expires");
    let unclear = "tokens set acme --weight 3 --clear weight";
    assert!(fails(&mut with(rig.admin_token.expose(), unclear), 1).contains("also being set"));
    assert!(admin("tokens list").contains("state    --weight 2 --miners f01000,f01001\n"));
    let id = succeeds(&mut with(acme, submit));

    let found = admin("status --miner f01000 --sector 12 --from 1h --csv");
    assert!(
        found.contains(",acme,porep,f01000,12,'=1+1,done,1,"),
        "{found}"
    );
    assert!(!admin("status --miner f01000 --sector 13").contains(id.trim()));
    let short = &id[..10];
    let shown = succeeds(&mut with(acme, &format!("status {short} -o proof.bin")));
    assert!(
        shown.contains("miner     f01000\nsector    12\n") && !shown.contains("simulator"),
        "{shown}"
    );
    assert!(fails(&mut with(acme, &format!("cancel {short}")), 1).contains("it is done"));

    assert!(succeeds(&mut with(acme, "usage --csv")).contains(",acme,porep,1,1,"));
    let usage: Value = admin("usage --by worker --json").parse().unwrap();
    assert_eq!(usage["rows"][0]["worker"], "simulator");
    admin("tokens revoke acme");
    assert!(fails(&mut with(acme, "usage --retry-for 1ms"), 1).contains("revoked"));

    let log = rig.front.log();
    let lines: Vec<Value> = log.lines().filter_map(|line| line.parse().ok()).collect();
    let line = |message| lines.iter().find(|it| it["message"] == message).unwrap();
    assert!(line("token revoked")["admin"] == "admin" && !log.contains(acme.trim()));
    assert!(
        lines
            .iter()
            .any(|it| it["status"] == 403 && it["submitter"] == "acme")
    );
    let accepted = line("job accepted");
    assert!(
        accepted["miner"] == "f01000" && accepted["sector"] == 12 && accepted["label"] == "=1+1"
    );
}
