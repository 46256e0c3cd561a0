//! Tokens that an admin keeps in the cluster's state.

use tenfold_client::Client;
use tenfold_common::api::{NewToken, Role, SecretAge, TokenSource};
use tenfold_common::secret::Secret;
use tenfold_coordinator::state::Write;
use tenfold_testkit::until;

use crate::rig::{Node, Rig};

async fn status(node: &Node, secret: &Secret) -> u16 {
    node.get("/v1/caller", Some(secret)).await.status().as_u16()
}

fn acme() -> NewToken {
    NewToken::new("acme".parse().unwrap(), Role::Submitter)
}

#[tokio::test]
async fn every_coordinator_follows_a_tokens_creation_rotation_and_end() {
    let rig = Rig::new();
    let (one, other) = (rig.coordinator().await, rig.coordinator().await);
    let (admin, name) = (&one.client, &acme().name);
    let is_refused = async |secret| {
        until("it is refused", async || {
            status(&other, secret).await == 401
        })
        .await
    };
    let first = admin.create_token(&acme()).await.unwrap();
    assert_eq!(status(&other, &first).await, 200);

    let unused = admin.rotate_token(name).await.unwrap();
    assert_eq!(
        admin.rotate_token(name).await.unwrap_err().status(),
        Some(409)
    );
    admin.drop_secret(name, SecretAge::New).await.unwrap();
    let second = admin.rotate_token(name).await.unwrap();
    for (secret, expected) in [(&second, 200), (&first, 200), (&unused, 401)] {
        assert_eq!(status(&other, secret).await, expected);
    }
    let listed = other.client.tokens().await.unwrap().pop().unwrap();
    assert_eq!(
        (&listed.name, listed.source, listed.rotating),
        (name, TokenSource::State, true)
    );

    admin.drop_secret(name, SecretAge::Old).await.unwrap();
    is_refused(&first).await;
    assert_eq!(
        admin
            .drop_secret(name, SecretAge::Old)
            .await
            .unwrap_err()
            .status(),
        Some(409)
    );
    assert_eq!(status(&other, &second).await, 200);
    admin.revoke_token(name).await.unwrap();
    is_refused(&second).await;
}

#[tokio::test]
async fn only_an_admin_changes_tokens_and_none_of_the_files() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    for secret in [&rig.viewer, &rig.submitter, &rig.workers[0]] {
        let client = Client::new(&node.url, Some(secret.clone())).unwrap();
        assert_eq!(client.tokens().await.unwrap_err().status(), Some(403));
        assert_eq!(
            client.create_token(&acme()).await.unwrap_err().status(),
            Some(403)
        );
    }
    let mut clash = acme();
    clash.name = "viewer".parse().unwrap();
    for refused in [
        node.client.create_token(&clash).await.map(drop),
        node.client.revoke_token(&clash.name).await,
    ] {
        assert!(
            refused
                .unwrap_err()
                .to_string()
                .contains("is in the tokens file")
        );
    }
    let mut weighty = NewToken::new("rig".parse().unwrap(), Role::Worker);
    weighty.limits.weight = Some(2);
    assert_eq!(
        node.client
            .create_token(&weighty)
            .await
            .unwrap_err()
            .status(),
        Some(400)
    );
}

#[tokio::test]
async fn revoking_a_name_that_is_in_the_file_too_says_that_it_still_works() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    let in_state = node.client.create_token(&acme()).await.unwrap();
    let in_file = rig.tokens.as_ref().unwrap().create_token(&acme()).unwrap();
    let error = node.client.revoke_token(&acme().name).await.unwrap_err();
    assert!(error.to_string().contains("which still works"), "{error}");
    assert_eq!(status(&node, &in_state).await, 401);
    assert_eq!(status(&node, &in_file).await, 200);
}

#[tokio::test]
async fn tokens_that_the_state_has_lost_are_put_back() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    let secret = node.client.create_token(&acme()).await.unwrap();
    let key = ["tokens/all".to_owned()];
    let stored = async || rig.state.get(&key).await.unwrap().remove(0);
    let lost = stored().await.unwrap();
    assert!(!String::from_utf8_lossy(&lost.bytes).contains(secret.expose()));
    let delete = Write {
        key: key[0].clone(),
        expect: Some(lost.revision),
        ..Write::default()
    };
    rig.state.swap(delete).await.unwrap();
    until("they are back", async || stored().await.is_some()).await;
    assert_eq!(status(&rig.coordinator().await, &secret).await, 200);
}
