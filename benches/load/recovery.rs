//! With the default settings, how soon a lost worker is replaced, and how soon a stopped one is gone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tenfold_common::api::JobView;
use tenfold_testkit::services::Rabbit;
use tenfold_testkit::{Replay, until};

use crate::{report, start};

/// No proof ends during this, so there is no usual time, and nothing is hedged as a straggler.
const ENDLESS: Duration = Duration::from_secs(35);

pub async fn run(rabbit: &Rabbit) {
    let replay = Arc::new(Replay::new(ENDLESS));
    let cluster = start(rabbit, &replay).await;
    let (client, input) = (&cluster.admin, Replay::c1().to_json().into());
    let job = client
        .submit(&input, &Default::default())
        .await
        .unwrap()
        .job;
    let first_has = async |attempts: usize| {
        let job: JobView = client.job(&job.id, Duration::ZERO).await.unwrap();
        job.partitions[0].attempts.len() == attempts
    };

    // It vanishes just after its claim, when its lease is longest.
    let victim = cluster.local_worker("victim", replay.clone());
    until("it holds a partition", async || first_has(1).await).await;
    drop(victim);
    let lost = Instant::now();
    let worker = |n| cluster.local_worker(&format!("heir-{n}"), replay.clone());
    let heirs: Vec<_> = (0..10).map(worker).collect();
    until("another has it", async || first_has(2).await).await;
    println!("Recovery");
    report(
        "  from a worker's loss to its partition's next claim",
        format_args!("{:.1?}", lost.elapsed()),
    );

    let told = Instant::now();
    join_all(heirs.into_iter().map(|heir| heir.stop())).await;
    report(
        "  from a stop in the middle of a proof to the end",
        format_args!("{:.1?}", told.elapsed()),
    );
}
