//! What a customer can learn of the cluster, with and without `--hide-cluster`.

use serde_json::{Value, json};
use tenfold_client::Client;
use tenfold_common::api::Outcome;
use tenfold_common::net::http_client;
use tenfold_testkit::TIMEOUT;
use tenfold_testkit::toy::{self, Conduct, ToyEngine};

use crate::checks::{attempts, submit};
use crate::embedded::Embedded;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hidden_cluster_shows_no_worker_no_error_and_no_other_business() {
    for is_hidden in [false, true] {
        let server = Embedded::start_with(|policy, options| {
            options.hide_cluster = is_hidden;
            (policy.quarantine_after, policy.accounts_to_fail) = (100, 100);
        });
        let server = server.await;
        let secret = server.customers_secret("acme", json!({})).await;
        let acme = Client::new(&server.url, Some(secret.clone())).unwrap();
        let job = submit(&acme, 1).await;
        for root in 0..3 {
            submit(&server.client, root).await;
        }
        let failing = ToyEngine {
            conduct: Conduct::NoWitness("secret error".to_owned()),
            ..server.engine()
        };
        let _workers = ["secret-1", "secret-2"].map(|name| server.worker(name, failing.clone()));
        job.when(&server.client, "an attempt has failed", |it| {
            attempts(it).any(|it| it.outcome == Some(Outcome::Failed))
        })
        .await;

        let get = async |path: &str| -> Value {
            let request = http_client(TIMEOUT).get(format!("{}{path}", server.url));
            request
                .bearer_auth(secret.expose())
                .send()
                .await
                .unwrap()
                .json()
                .await
                .unwrap()
        };
        let (listed, read) = (
            get("/v1/jobs").await,
            get(&format!("/v1/jobs/{}", job.id)).await,
        );
        let again = acme.submit(&toy::input(1), &Default::default()).await;
        let (again, cancelled) = (
            json!(again.unwrap().details),
            json!(acme.cancel(&job.id).await.unwrap()),
        );
        for answer in [listed, read, again, cancelled] {
            assert_eq!(
                answer.to_string().contains("secret"),
                !is_hidden,
                "{answer}"
            );
        }
        let queue = acme.queue().await.unwrap();
        let backlog: u64 = queue.circuits.iter().map(|it| it.queued + it.running).sum();
        assert_eq!(
            (backlog == 0, queue.wanted_workers == 0),
            (is_hidden, is_hidden)
        );
        // A bridge must still see that some worker has the key.
        let workers = queue.circuits.iter().map(|it| it.workers).max();
        assert!(workers == Some(1) || !is_hidden);
        let history = get("/v1/history").await;
        assert_eq!(history["samples"] == json!([]), is_hidden);
        assert_eq!(get("/v1/caller").await["cluster_hidden"], is_hidden);
        assert_eq!(acme.submitters().await.unwrap().len(), 1);
    }
}
