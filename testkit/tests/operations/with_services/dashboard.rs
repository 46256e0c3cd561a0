//! The dashboard, as an operator uses it.

use tempfile::TempDir;
use tenfold_common::api::{JobState, WorkerStatus};
use tenfold_common::ids::{Priority, ProofKind};
use tenfold_testkit::toy::{self, Conduct, PARTITIONS, ToyEngine, unique_circuit_of};
use tenfold_testkit::{TIMEOUT, until};
use tenfold_worker::WorkerOptions;

use super::browser::Browser;
use crate::rig::{Rig, Running};

const HOSTILE_NAME: &str = "<script>document.title='owned'</script>";
const HOSTILE_ERROR: &str = "<img src=x onerror=\"document.title='owned'\">";

pub fn row(id: &impl std::fmt::Display) -> String {
    format!("tr[data-key='{id}']")
}

pub async fn sign_in(browser: &Browser, token: &str) {
    browser.type_into("#token", token).await;
    browser.click("#sign-in button").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_admin_watches_a_job_cancels_one_and_directs_a_hostile_worker() {
    let mut rig = Rig::new();
    (rig.policy.quarantine_after, rig.policy.accounts_to_fail) = (1, 100);
    let (node, browser) = (rig.coordinator().await, Browser::start().await);
    browser.open(&node.url).await;
    sign_in(&browser, "wrong").await;
    browser.sees("#refusal", "The token is unknown").await;
    sign_in(&browser, rig.admin.expose()).await;
    browser.sees("#jobs", "No jobs yet").await;
    browser.sees("#fleet", "No workers").await;
    browser.sees("#banners", "Test keys are in use").await;

    let job = node.submit(2, Priority::High).await;
    let unwanted = node.submit(3, Priority::Low).await;
    browser.sees("#queued strong", "20").await;
    browser.sees("#clear", "no worker for toy").await;
    browser.click(&format!("{} button", row(&unwanted))).await;
    browser.click("#yes").await;
    browser.sees(&row(&unwanted), "cancelled").await;
    let cancelled = node.client.job(&unwanted, TIMEOUT).await.unwrap();
    assert_eq!(cancelled.state, JobState::Cancelled);

    let failing = ToyEngine {
        conduct: Conduct::NoWitness(HOSTILE_ERROR.to_owned()),
        ..rig.engine()
    };
    let _hostile = rig.worker(&node, 1, HOSTILE_NAME, failing);
    browser.sees("#fleet .name", HOSTILE_NAME).await;
    browser.sees(".strip .retried", "").await;

    let brake = TempDir::new().unwrap();
    let braked = ToyEngine {
        brake: Some(brake.path().to_owned()),
        ..rig.engine()
    };
    let mut options = WorkerOptions::new("honest".parse().unwrap());
    options.price_per_hour = "0.35".parse().ok();
    let honest = rig.unstarted_worker(&node, 0, options, braked);
    let _honest = Running::start(|stop| async { honest.run(stop).await.unwrap() });
    browser.sees("#fleet td.number", "0.35").await;
    browser.sees("#fleet", "costing 0.35 an hour").await;
    browser.sees("#fleet tr.active", "honestproving").await;
    browser
        .sees(&format!("{} .strip .proving", row(&job)), "")
        .await;
    drop(brake);
    browser.sees(&row(&job), "done").await;
    let proved = format!("{} .strip .done", row(&job));
    browser.counts(&proved, PARTITIONS).await;

    browser.counts("#jobs tbody tr", 2).await;
    browser.click("[data-action=filter][data-value=done]").await;
    browser.counts("#jobs tbody tr", 1).await;
    browser.click(&format!("{} a", row(&job))).await;
    browser.counts("#job .bar.proved", PARTITIONS).await;
    browser.sees("#job .who", HOSTILE_NAME).await;
    browser.sees("#job .failed-attempts", HOSTILE_ERROR).await;
    browser.click("#job [data-action=close]").await;

    let statuses = async || {
        let workers = node.client.workers().await.unwrap();
        workers.iter().map(|w| w.standing).collect::<Vec<_>>()
    };
    browser.click("tr.quarantined button").await;
    browser.sees("#question", HOSTILE_NAME).await;
    browser.click("#yes").await;
    browser.counts("tr.active", 2).await;
    assert_eq!(statuses().await, [WorkerStatus::Active; 2]);
    browser.click("tr.active button").await;
    browser.click("#yes").await;
    browser.sees("tr.drained", "honest").await;
    assert_eq!(
        statuses().await,
        [WorkerStatus::Drained, WorkerStatus::Active]
    );

    let injected = "document.querySelectorAll('body script, body img[src=x]').length";
    assert_eq!(browser.evaluate(injected).await, 0);
    assert_eq!(browser.evaluate("document.title").await, "tenfold");

    let background = "getComputedStyle(document.body).backgroundColor";
    let by_day = browser.evaluate(background).await;
    browser.emulate_phone_in_dark_mode().await;
    assert_ne!(browser.evaluate(background).await, by_day);
    browser.assert_fits_a_phone_and_has_no_error().await;

    // Trusted Types stop even our own scripts from turning text into markup. The refusal also shows
    // that `errors` does notice a violation.
    let mistake =
        "(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } })()";
    assert_eq!(browser.evaluate(mistake).await, "TypeError");
    until("it is reported", async || browser.errors().await.len() == 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_role_sees_its_share_and_an_outage_is_shown() {
    let mut rig = Rig::new();
    let (node, browser) = (rig.coordinator().await, Browser::start().await);
    for root in 0..12 {
        node.submit(root, Priority::Normal).await;
    }
    browser.open(&node.url).await;
    sign_in(&browser, rig.workers[0].expose()).await;
    browser.sees("#refusal", "role worker may not").await;

    sign_in(&browser, rig.submitter.expose()).await;
    browser.sees("#fleet", "needs a viewer's").await;
    browser.sees("#jobs", "No jobs yet").await;
    browser.click("[data-action=signOut]").await;

    sign_in(&browser, rig.viewer.expose()).await;
    browser.counts("#jobs tbody tr", 10).await;
    browser.counts("[data-action=cancel]", 0).await;
    browser.click("[data-action=older]").await;
    browser.counts("#jobs tbody tr", 2).await;
    browser
        .open(&format!("{}/#job/{:024}-1", node.url, 0))
        .await;
    browser.sees("#job", "There is no job").await;
    browser.click("#job [data-action=close]").await;

    node.running.stop().await;
    browser.sees("#banners", "does not answer").await;
    browser.sees(".stale #queued strong", "120").await;
    rig.tokens = None;
    let _node = rig.coordinator_on(node.port).await;
    browser.sees("#session", "open to all").await;
    browser.counts(".banner.error", 0).await;
    browser.counts("[data-action=cancel]", 2).await;
    let errors = browser.errors().await;
    assert!(errors.is_empty(), "{errors:#?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn jobs_and_workers_show_their_kinds_and_a_post_without_a_worker_is_an_alarm() {
    let mut rig = Rig::new();
    rig.tokens = None;
    rig.other_circuits = ProofKind::ALL[1..]
        .iter()
        .copied()
        .map(unique_circuit_of)
        .collect();
    let (node, browser) = (rig.coordinator().await, Browser::start().await);
    browser.open(&node.url).await;
    let unused = "3 circuits of SnapDeals, WindowPoSt, WinningPoSt";
    browser.sees("#circuits .unused", unused).await;
    browser.counts(".banner.error, [data-action=kind]", 0).await;

    node.submit(2, Priority::Normal).await;
    let input = toy::input_of(ProofKind::WindowPost, 2);
    let post = node.client.submit(&input, &Default::default()).await;
    let post = post.unwrap().job.id;
    let alarm = "No active worker holds the key of window-post-toy.";
    browser.sees(".banner.error", alarm).await;
    let worker = rig.worker(&node, 0, "post", ToyEngine::new(&rig.other_circuits[1]));
    browser.sees(&row(&post), "done").await;
    browser.sees("#fleet .kind", "WindowPoSt").await;
    browser.counts(".banner.error", 0).await;
    assert_eq!(browser.texts("#rate strong").await, ["0"]);

    browser.counts("#jobs tbody tr", 2).await;
    browser
        .click("[data-action=kind][data-value=window-post]")
        .await;
    browser.counts("#jobs tbody tr", 1).await;
    browser.sees("#jobs .kind", "WindowPoSt").await;
    worker.stop().await;
    browser.sees(".banner.error", alarm).await;
    let errors = browser.errors().await;
    assert!(errors.is_empty(), "{errors:#?}");
}
