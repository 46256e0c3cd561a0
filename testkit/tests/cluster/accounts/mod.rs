//! Many submitters on one cluster.

mod limits;
mod privacy;
mod search;
mod shares;
mod usage;

use tenfold_client::Client;
use tenfold_common::api::{JobDetails, NewToken, Role, SubmitQuery};
use tenfold_common::secret::Secret;
use tenfold_testkit::toy;

use crate::embedded::Embedded;

impl Embedded {
    /// A submitter's token in the state, with these limits in JSON.
    async fn customers_secret(&self, name: &str, limits: serde_json::Value) -> Secret {
        let mut token = NewToken::new(name.parse().unwrap(), Role::Submitter);
        token.limits = serde_json::from_value(limits).unwrap();
        self.client.create_token(&token).await.unwrap()
    }

    async fn customer(&self, name: &str, limits: serde_json::Value) -> Client {
        Client::new(&self.url, Some(self.customers_secret(name, limits).await)).unwrap()
    }
}

/// Reads a query as it is written in a URL.
fn query<T: serde::de::DeserializeOwned>(text: &str) -> T {
    let uri = format!("/?{text}").parse().unwrap();
    axum::extract::Query::try_from_uri(&uri).unwrap().0
}

async fn submit_with(client: &Client, root: u32, options: &str) -> JobDetails {
    let options: SubmitQuery = query(options);
    client
        .submit_query(&toy::input(root), options)
        .await
        .unwrap()
        .details
}
