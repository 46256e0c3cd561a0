//! The conformance suite of the object store.

use std::time::Duration;

use tenfold_client::Client;
use tenfold_common::objects::{Access, Bucket, BucketOptions, ObjectError, ObjectKey, Objects};
use tenfold_common::protocol::{Dispatcher, ObjectLocation};
use tenfold_testkit::services::{Minio, PASSWORD};
use tenfold_testkit::until;

use crate::deployment::assert_no_secrets;
use crate::health::example;

const HOUR: Duration = Duration::from_secs(3600);

fn key(folder: &str, name: &str) -> ObjectKey {
    ObjectKey {
        folder: folder.to_owned(),
        name: name.to_owned(),
    }
}

async fn conforms(store: &dyn Objects) {
    until("the store is ready", async || store.check().await.is_ok()).await;
    store.check_writes(1000).await.unwrap();
    assert!(store.folders().await.unwrap().is_empty());
    let (full, empty, other) = (key("a", "full"), key("a", "empty"), key("ab", "other"));
    assert!(matches!(
        store.get(&full, 9).await,
        Err(ObjectError::Missing)
    ));
    for (key, bytes) in [(&full, "old"), (&full, "four"), (&empty, ""), (&other, "x")] {
        store.put(key, bytes.into()).await.unwrap();
    }
    assert_eq!(store.get(&full, 4).await.unwrap(), "four");
    store.put_unsynced(&other, "y".into()).await.unwrap();
    assert_eq!(store.get(&other, 4).await.unwrap(), "y");
    assert_eq!(store.get(&empty, 4).await.unwrap(), "");
    assert!(matches!(
        store.get(&full, 3).await,
        Err(ObjectError::TooLarge { size: 4, .. })
    ));

    for _ in 0..2 {
        store.delete_folder("a").await.unwrap();
    }
    assert!(matches!(
        store.get(&full, 9).await,
        Err(ObjectError::Missing)
    ));
    assert_eq!(store.folders().await.unwrap(), ["ab"]);
}

fn options(minio: &Minio) -> BucketOptions {
    let mut options = BucketOptions::default();
    let settings = minio.settings().into_iter();
    options.settings = settings.map(|(name, value)| (name, value.into())).collect();
    options
}

fn url(presigned: &ObjectLocation) -> &str {
    match presigned {
        ObjectLocation::Presigned { url, .. } => url.expose(),
        ObjectLocation::Coordinator(_) => panic!("S3 can sign"),
    }
}

#[tokio::test]
async fn in_a_folder() {
    let dir = tempfile::tempdir().unwrap();
    let location = format!("file://{}/new", dir.path().display());
    let store = Bucket::open(&location.into(), &BucketOptions::default()).unwrap();
    conforms(&store).await;
    // What writes that failed or were cut off leave behind.
    let objects = dir.path().join("new/v1");
    for folder in ["empty", "unfinished"] {
        std::fs::create_dir(objects.join(folder)).unwrap();
    }
    std::fs::write(objects.join("unfinished/input-0#1"), "half").unwrap();
    for folder in ["empty", "unfinished"] {
        store.delete_folder(folder).await.unwrap();
    }
    assert_eq!(store.folders().await.unwrap(), ["ab"]);

    let full = store.check_writes(u64::MAX).await.unwrap_err();
    assert!(full.to_string().contains("are free"), "{full}");
    assert!(
        store
            .presign(&key("a", "b"), Access::Read, HOUR)
            .await
            .unwrap()
            .is_none()
    );
}

#[tokio::test]
async fn in_s3_where_a_link_allows_one_thing_on_one_object() {
    let minio = Minio::start(None);
    let location = format!("{}/some/prefix", Minio::BUCKET).into();
    let store = Bucket::open(&location, &options(&minio)).unwrap();
    conforms(&store).await;

    let own = key("ab", "mine");
    let read = store
        .presign(&own, Access::Read, HOUR)
        .await
        .unwrap()
        .unwrap();
    let write = store
        .presign(&own, Access::Write, HOUR)
        .await
        .unwrap()
        .unwrap();
    // Presigned URLs go straight to the store, so this address is never called.
    let worker = Client::new("http://127.0.0.1:1", None).unwrap();
    worker.upload(&write, "proof".into()).await.unwrap();
    assert_eq!(worker.download(&read).await.unwrap(), "proof");
    assert!(worker.upload(&read, "junk".into()).await.is_err());
    assert!(worker.download(&write).await.is_err());
    let elsewhere = ObjectLocation::Presigned {
        url: url(&read).replace("mine", "other").into(),
        headers: Vec::new(),
    };
    let refused = worker.download(&elsewhere).await.unwrap_err();
    assert_no_secrets(&format!("{refused} {refused:?} {read:?}"));

    let missing = Bucket::open(&"s3://absent".parse().unwrap(), &options(&minio)).unwrap();
    assert!(missing.check().await.is_err());

    let mut public = options(&minio);
    public.public_endpoint = Some("http://localhost:9".parse().unwrap());
    let store = Bucket::open(&location, &public).unwrap();
    let presigned = store
        .presign(&own, Access::Read, HOUR)
        .await
        .unwrap()
        .unwrap();
    assert!(url(&presigned).starts_with("http://localhost:9/tenfold/some/prefix/v1/ab/mine?"));
    assert_eq!(store.get(&own, 9).await.unwrap(), "proof");
}

#[tokio::test]
#[ignore = "needs MinIO's client, which only the slow checks install"]
async fn in_s3_with_just_the_permissions_in_the_manual() {
    let minio = Minio::start(None);
    let location = format!("{}/tenfold", Minio::BUCKET).into();
    let admin = Bucket::open(&location, &options(&minio)).unwrap();
    until("the store is ready", async || admin.check().await.is_ok()).await;
    let policy = example("docs/cluster.md", "s3:ListBucket").replace("BUCKET", "tenfold");
    let as_user = |name: &str, policy: &str| {
        minio.add_user(name, policy);
        let mut options = options(&minio);
        options
            .settings
            .push(("AWS_ACCESS_KEY_ID".to_owned(), name.to_owned().into()));
        Bucket::open(&location, &options).unwrap()
    };

    let store = as_user("coordinator", &policy);
    conforms(&store).await;
    let (worker, own) = (
        Client::new("http://127.0.0.1:1", None).unwrap(),
        key("a", "b"),
    );
    let presign = async |access| store.presign(&own, access, HOUR).await.unwrap().unwrap();
    worker
        .upload(&presign(Access::Write).await, "proof".into())
        .await
        .unwrap();
    assert_eq!(
        worker.download(&presign(Access::Read).await).await.unwrap(),
        "proof"
    );

    let reader = as_user(
        "reader",
        &policy.replace("s3:PutObject", "s3:GetObjectTagging"),
    );
    reader.check().await.unwrap();
    let denied = reader.check_writes(0).await.unwrap_err();
    assert!(denied.to_string().contains("AccessDenied"), "{denied}");
}

#[test]
fn a_bad_location_is_refused_without_being_quoted() {
    for location in [
        "s3://user:{}@bucket",
        "s3://bucket?key={}",
        "ftp://{}",
        "s3://[{}",
    ] {
        let location = location.replace("{}", PASSWORD).into();
        let refused = Bucket::open(&location, &BucketOptions::default());
        assert_no_secrets(&refused.err().unwrap().to_string());
    }
}
