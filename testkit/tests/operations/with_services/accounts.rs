//! The dashboard of a shared cluster, as its admin and one customer use it.

use tenfold_client::Client;
use tenfold_common::api::SubmitQuery;
use tenfold_common::ids::Priority;
use tenfold_testkit::{eventually, toy};
use tenfold_worker::WorkerOptions;

use super::browser::Browser;
use super::dashboard::{row, sign_in};
use crate::rig::{Rig, Running};

/// WebDriver's code for that key.
const ENTER: char = '\u{e007}';
const HOSTILE_LABEL: &str = "<img src=x onerror=\"document.title='owned'\">";

/// Copies the secret that the page shows.
async fn secret(browser: &Browser) -> String {
    let secret = eventually("it is shown", async || browser.texts("#secret").await.pop()).await;
    browser.click("#copied").await;
    secret
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_admin_takes_on_a_customer_who_then_sees_only_its_own_business() {
    let mut rig = Rig::new();
    rig.hide_cluster = true;
    let (node, browser) = (rig.coordinator().await, Browser::start().await);
    browser.open(&format!("{}/#/tokens", node.url)).await;
    sign_in(&browser, rig.admin.expose()).await;
    browser
        .sees(&row(&"file/admin"), "in the tokens file")
        .await;
    browser.click("#tokens header button").await;
    browser.type_into("[name=name]", "acme").await;
    browser.type_into("[name=miners]", "f01001, nobody").await;
    browser.click("#token-form .primary").await;
    browser
        .sees("#token-error", "a miner, such as f01000")
        .await;
    browser.type_into("[name=miners]", "f01001, 1002").await;
    browser.screenshot("new-token").await;
    browser.click("#token-form .primary").await;
    let old = secret(&browser).await;

    let acme = row(&"state/acme");
    browser
        .click(&format!("{acme} [data-action=editToken]"))
        .await;
    browser.type_into("[name=weight]", "4").await;
    browser.click("#token-form .primary").await;
    browser.sees(&acme, "weight 4; only f01001, f01002").await;
    browser.click("[data-action=rotate]").await;
    browser.click("#yes").await;
    let new = secret(&browser).await;
    browser.sees(&acme, "rotating").await;
    browser.screenshot("tokens").await;
    browser.click("[data-action=finishRotation]").await;
    browser.click("#yes").await;
    browser.counts(".rotating", 0).await;
    assert_eq!(
        node.get("/v1/caller", Some(&old.into())).await.status(),
        401
    );

    let client = Client::new(&node.url, Some(new.clone().into())).unwrap();
    let submit = async |sector: u32| {
        let mut query = SubmitQuery::default();
        (query.options.miner, query.options.sector) =
            (Some("f01001".to_owned()), Some(sector.into()));
        query.label = HOSTILE_LABEL.parse().ok().filter(|_| sector == 12);
        client
            .submit_query(&toy::input(sector), query)
            .await
            .unwrap()
            .job
            .id
    };
    let (wanted, others) = (submit(12).await, node.submit(1, Priority::Normal).await);
    let mut options = WorkerOptions::new("rented-7".parse().unwrap());
    options.price_per_hour = "360".parse().ok();
    let worker = rig.unstarted_worker(&node, 0, options, rig.engine());
    let worker = Running::start(|stop| async { worker.run(stop).await.unwrap() });
    for job in [&wanted, &others] {
        node.wait_until_done(job).await;
    }
    worker.stop().await;
    let waiting = [submit(13).await, submit(14).await];

    browser.click("#pages [href='#/board']").await;
    browser.sees(&row(&waiting[1]), "number 2 in line").await;
    browser.screenshot("overview").await;
    for text in [
        "f01001 12",
        "s-t01001-12",
        "12",
        &wanted.as_str()[..10],
        HOSTILE_LABEL,
    ] {
        browser
            .type_into("#wanted", &format!("nothing{ENTER}"))
            .await;
        browser.sees("#jobs", "No job matches").await;
        browser
            .type_into("#wanted", &format!("{text}{ENTER}"))
            .await;
        browser.sees(&row(&wanted), HOSTILE_LABEL).await;
        browser.counts("#jobs tbody tr", 1).await;
    }
    browser.click("#pages [href='#/submitters']").await;
    browser
        .sees(
            &format!("{} [data-label='share now']", row(&"acme")),
            "100%",
        )
        .await;
    browser
        .sees(&format!("{} [data-label='jobs done']", row(&"admin")), "1")
        .await;
    browser.sees("#submitters .legend", "acme").await;
    browser.sees("#submitters .day i", "").await;
    browser.screenshot("submitters").await;

    browser.click("[data-action=signOut]").await;
    sign_in(&browser, &new).await;
    browser.sees("#submitters .list h2", "Your usage").await;
    browser.counts("#submitters tbody tr", 1).await;
    browser
        .counts("#submitters [data-label=cost], #pages [href='#/tokens']", 0)
        .await;
    browser.click("#pages [href='#/board']").await;
    browser.sees("#own-open strong", "2").await;
    browser.sees("#own-today strong", "1").await;
    browser.sees("#own-limits", "only f01001, f01002").await;
    browser.counts("#jobs tbody tr", 3).await;
    browser.counts("#figures, #chart, #fleet", 0).await;
    browser.screenshot("customer").await;
    browser.click(&format!("{} a", row(&wanted))).await;
    browser.sees("#job .who", "a worker").await;
    browser.click("#job [data-action=close]").await;

    assert_eq!(browser.evaluate("document.title").await, "tenfold");
    browser.emulate_phone_in_dark_mode().await;
    browser.assert_fits_a_phone_and_has_no_error().await;
    browser.click("#pages [href='#/submitters']").await;
    browser.sees("#submitters .legend", "PoRep").await;
    browser.screenshot("phone").await;
    browser.assert_fits_a_phone_and_has_no_error().await;
}
