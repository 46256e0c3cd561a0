//! An object store that refuses some writes or some deletions, and takes the others.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_common::ids::JobId;
use tenfold_common::objects::{Access, Bucket, ObjectError, ObjectKey, Objects};
use tenfold_common::protocol::ObjectLocation;
use tenfold_common::queue::MemoryQueue;
use tenfold_coordinator::state::FileState;
use tenfold_coordinator::{Coordinator, Parts, Policy, Server, ServerOptions};
use tenfold_testkit::toy::{ToyCircuits, unique_circuit};
use tenfold_testkit::{free_port, until};
use tokio_util::task::AbortOnDropHandle;

use super::observe::{OBJECTS, Outside};
use crate::checks::submit;
use crate::deployment::url;

struct Faulty {
    inner: Bucket,
    /// The jobs whose folders cannot be deleted.
    locked: Mutex<BTreeSet<String>>,
    /// Whether it has room for a few inputs, but not for all of a job's.
    nearly_full: AtomicBool,
    /// Whether an upload will arrive just after the next deletion.
    has_late_upload: AtomicBool,
    dir: TempDir,
}

fn refuse_if(refused: bool, why: &str) -> Result<(), ObjectError> {
    match refused {
        true => Err(ObjectError::Store(why.to_owned())),
        false => Ok(()),
    }
}

#[async_trait]
impl Objects for Faulty {
    async fn put(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError> {
        self.inner.put(key, bytes).await?;
        refuse_if(
            self.nearly_full.load(Ordering::SeqCst) && key.name == "input-7",
            "no room",
        )
    }

    async fn get(&self, key: &ObjectKey, limit: usize) -> Result<Bytes, ObjectError> {
        self.inner.get(key, limit).await
    }

    async fn presign(
        &self,
        _: &ObjectKey,
        _: Access,
        _: Duration,
    ) -> Result<Option<ObjectLocation>, ObjectError> {
        Ok(None)
    }

    async fn folders(&self) -> Result<Vec<String>, ObjectError> {
        let mut folders = self.inner.folders().await?;
        folders.sort();
        Ok(folders)
    }

    async fn delete_folder(&self, folder: &str) -> Result<(), ObjectError> {
        refuse_if(
            self.locked.lock().unwrap().contains(job_of(folder)),
            "locked",
        )?;
        self.inner.delete_folder(folder).await?;
        if self.has_late_upload.swap(false, Ordering::SeqCst) {
            let (folder, name) = (folder.to_owned(), "input-0".to_owned());
            self.inner
                .put(&ObjectKey { folder, name }, "late".into())
                .await?;
        }
        Ok(())
    }

    async fn check(&self) -> Result<(), ObjectError> {
        self.inner.check().await
    }

    async fn check_writes(&self, bytes: u64) -> Result<(), ObjectError> {
        refuse_if(
            self.nearly_full.load(Ordering::SeqCst) && bytes > 100,
            "no room",
        )
    }
}

fn job_of(folder: &str) -> &str {
    folder.split('.').next().unwrap()
}

impl Faulty {
    fn new() -> Arc<Self> {
        let dir = TempDir::new().unwrap();
        Arc::new(Self {
            inner: Bucket::folder(&dir.path().join("objects")).unwrap(),
            locked: Mutex::default(),
            nearly_full: AtomicBool::new(false),
            has_late_upload: AtomicBool::new(false),
            dir,
        })
    }

    /// Starts a coordinator on this store.
    async fn serve(
        self: &Arc<Self>,
        retention: Duration,
    ) -> (Client, Outside, AbortOnDropHandle<()>) {
        let parts = Parts {
            state: Arc::new(FileState::open(&self.dir.path().join("state")).unwrap()),
            queue: Arc::new(MemoryQueue::default()),
            objects: self.clone(),
            circuits: Arc::new(ToyCircuits::new(vec![unique_circuit()])),
        };
        let (mut policy, port) = (Policy::default(), free_port());
        (policy.lease, policy.retention) = (Duration::from_millis(200), retention);
        let coordinator = Arc::new(Coordinator::new(parts, policy).unwrap());
        let options = ServerOptions::new(([127, 0, 0, 1], port).into());
        let server = Server::bind(coordinator, options).await.unwrap();
        let running = AbortOnDropHandle::new(tokio::spawn(server.run(Default::default())));
        (
            Client::new(&url(port), None).unwrap(),
            Outside::of(port),
            running,
        )
    }

    async fn holds_only(&self, jobs: &[&JobId]) {
        until("the other folders are deleted", async || {
            let folders = self.folders().await.unwrap();
            folders
                .iter()
                .map(|it| job_of(it).to_owned())
                .eq(jobs.iter().map(|it| it.to_string()))
        })
        .await;
    }
}

/// Ends two jobs, the first of which has a folder that cannot be deleted.
async fn end_two_jobs(store: &Faulty, client: &Client) -> JobId {
    let (locked, other) = (submit(client, 1).await.id, submit(client, 2).await.id);
    store.locked.lock().unwrap().insert(locked.to_string());
    for job in [&locked, &other] {
        client.cancel(job).await.unwrap();
    }
    locked
}

#[tokio::test]
async fn a_folder_that_cannot_be_deleted_holds_up_no_other_and_goes_when_it_can() {
    let store = Faulty::new();
    let (client, _, _server) = store.serve(Duration::from_secs(3600)).await;
    let locked = end_two_jobs(&store, &client).await;
    store.holds_only(&[&locked]).await;
    store.locked.lock().unwrap().clear();
    store.holds_only(&[]).await;
}

#[tokio::test]
async fn a_job_expires_on_time_although_its_folder_cannot_be_deleted() {
    let store = Faulty::new();
    let (client, outside, _server) = store.serve(Duration::from_secs(1)).await;
    let locked = end_two_jobs(&store, &client).await;
    until("the job is forgotten", async || {
        let answer = outside.get(&format!("/v1/jobs/{locked}")).await;
        answer.is_some_and(|(status, _)| status == 404)
    })
    .await;
    store.holds_only(&[&locked]).await;
}

#[tokio::test]
async fn a_stray_folder_that_cannot_be_deleted_holds_up_no_other() {
    let (store, circuit) = (Faulty::new(), unique_circuit());
    let mut jobs = [1, 2].map(|n| JobId::first(&"a".parse().unwrap(), &circuit, &[n; 32]));
    jobs.sort_by_key(JobId::to_string);
    for job in &jobs {
        let (folder, name) = (format!("{job}.1000.0"), "input-0".to_owned());
        store
            .put(&ObjectKey { folder, name }, "old".into())
            .await
            .unwrap();
    }
    store.locked.lock().unwrap().insert(jobs[0].to_string());
    let _server = store.serve(Duration::from_secs(3600)).await;
    store.holds_only(&[&jobs[0]]).await;
}

#[tokio::test]
async fn a_store_without_room_for_a_job_is_not_ready_and_keeps_no_part_of_it() {
    let store = Faulty::new();
    let (client, outside, _server) = store.serve(Duration::from_secs(3600)).await;
    store.nearly_full.store(true, Ordering::SeqCst);
    store.has_late_upload.store(true, Ordering::SeqCst);
    outside.refuses(1, "no room").await;
    outside.shows("object store: no room", OBJECTS).await;
    store.holds_only(&[]).await;

    store.nearly_full.store(false, Ordering::SeqCst);
    outside.shows_health().await;
    store.holds_only(&[&submit(&client, 1).await.id]).await;
}
