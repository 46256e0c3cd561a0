//! A test cluster as a storage provider sees it, behind TLS and a token. It has two coordinators.

use std::ffi::OsStr;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use tenfold_circuit::{SectorSize, Statement};
use tenfold_client::Client;
use tenfold_common::api::{JobState, JobView};
use tenfold_common::queue::AmqpQueue;
use tenfold_common::secret::Secret;
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_testkit::services::{Certificates, Rabbit, RabbitVersion, Redis};
use tenfold_testkit::{Process, eventually, free_port, until};
use tenfold_worker::{Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::simulator::{ReleaseOnDrop, Simulator};
use crate::support::tenfold;

/// The coordinators and one worker, whose PoRep proofs are simulated.
pub struct Rig {
    pub prover: Arc<Simulator>,
    _release: ReleaseOnDrop,
    _worker: AbortOnDropHandle<()>,
    coordinators: Coordinators,
}

/// A cluster without its workers.
pub struct Coordinators {
    /// The coordinator that the storage provider connects to. Tests may kill it.
    pub front: Process,
    pub front_port: u16,
    /// An admin's client of the second coordinator, which stays up. Workers use that one too.
    pub admin: Client,
    pub admin_url: String,
    pub admin_token: Secret,
    /// The storage provider's token.
    pub token: Secret,
    pub redis: Redis,
    pub folder: TempDir,
    certificates: Certificates,
    keys: PathBuf,
    _back: Process,
}

impl Coordinators {
    /// `flags` are for both coordinators, and `front_flags` for the front one alone.
    pub async fn start(keys: &Path, flags: &[&str], front_flags: &[&str]) -> Self {
        let (rabbit, redis) = (Rabbit::shared(RabbitVersion::Current), Redis::start());
        let (folder, certificates) = (TempDir::new().unwrap(), Certificates::generate());
        let tokens = TokenFile::new(folder.path().join("tokens"));
        let [admin_token, token] = [("admin", Role::Admin), ("provider", Role::Submitter)]
            .map(|(name, role)| tokens.create(name.parse().unwrap(), role).unwrap());

        let coordinator = |port: u16| {
            let mut command = tenfold();
            command
                .current_dir(&folder)
                .env("TENFOLD_AMQP_URL", rabbit.coordinator_url())
                .env("TENFOLD_REDIS_URL", &redis.url)
                .env("TENFOLD_KEYS", keys)
                .args(["coordinator", "--test-keys", "--tokens=tokens"])
                .args(flags)
                .args(["--store-url=objects", &format!("--listen=127.0.0.1:{port}")]);
            command
        };
        let (front_port, back_port) = (free_port(), free_port());
        let mut front = coordinator(front_port);
        front.env("TENFOLD_TLS_CERT", certificates.certificate());
        front
            .env("TENFOLD_TLS_KEY", certificates.key())
            .args(front_flags);
        let mut front = Process::start("front coordinator", front);
        let back = Process::start("back coordinator", coordinator(back_port));
        front.wait_for_port(front_port);
        let admin_url = format!("http://127.0.0.1:{back_port}");
        let admin = Client::new(&admin_url, Some(admin_token.clone())).unwrap();
        until("it is ready", async || admin.ready().await.is_ok()).await;
        Self {
            front,
            front_port,
            admin,
            admin_url,
            admin_token,
            token,
            redis,
            folder,
            certificates,
            keys: keys.to_owned(),
            _back: back,
        }
    }

    /// Starts a worker in this process. Dropping it ends it without a word to the coordinator.
    pub fn simulated_worker(&self, name: &str, prover: Arc<Simulator>) -> AbortOnDropHandle<()> {
        let rabbit = Rabbit::shared(RabbitVersion::Current);
        let queue = Arc::new(AmqpQueue::new(&rabbit.worker_url().into()).unwrap());
        let options = WorkerOptions::new(name.parse().unwrap());
        let worker = Worker::new(prover, Arc::new(self.admin.clone()), queue, options);
        let working = async { worker.run(CancellationToken::new()).await.unwrap() };
        AbortOnDropHandle::new(tokio::spawn(working))
    }

    /// Starts a `tenfold worker` process that makes real proofs on the CPU.
    pub fn real_worker(&self, name: &str, flags: &[&str]) -> Process {
        let mut command = tenfold();
        command
            .env(
                "TENFOLD_AMQP_URL",
                Rabbit::shared(RabbitVersion::Current).worker_url(),
            )
            .env("TENFOLD_COORDINATOR", &self.admin_url)
            .env("TENFOLD_TOKEN", self.admin_token.expose())
            .env("TENFOLD_KEYS", &self.keys)
            .args(["worker", "--test-keys", "--name", name])
            .args(flags);
        Process::start(name, command)
    }

    /// The binary as the provider runs it, in the rig's folder.
    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let (mut command, port) = (tenfold(), self.front_port);
        command
            .current_dir(&self.folder)
            .env("TENFOLD_COORDINATOR", format!("https://127.0.0.1:{port}"))
            .env("TENFOLD_TOKEN", self.token.expose())
            .env("SSL_CERT_FILE", self.certificates.authority())
            .args(arguments);
        command
    }

    /// All jobs, newest first.
    pub async fn jobs(&self) -> Vec<JobView> {
        self.admin.jobs(100, None).await.unwrap().jobs
    }
}

impl Rig {
    /// `flags` are for the front coordinator.
    pub async fn start(size: SectorSize, flags: &[&str]) -> Self {
        let prover = Arc::new(Simulator::new(size));
        let coordinators = Coordinators::start(prover.keys.path(), &[], flags).await;
        Self {
            _release: prover.release_on_drop(),
            _worker: coordinators.simulated_worker("simulator", prover.clone()),
            prover,
            coordinators,
        }
    }

    /// Runs `submit`, and waits until its new job is being proved. The proof of `sector` does not
    /// finish until [`Simulator::release`].
    pub async fn submit_and_hold<T>(
        &self,
        sector: &Statement,
        submit: impl FnOnce() -> T,
    ) -> (T, JobView) {
        let known: Vec<_> = self.jobs().await.into_iter().map(|job| job.id).collect();
        self.prover.hold(sector);
        let submitted = submit();
        let is_it = |job: &JobView| job.state == JobState::Proving && !known.contains(&job.id);
        let find = async || self.jobs().await.into_iter().find(is_it);
        (submitted, eventually("it is being proved", find).await)
    }
}

impl Deref for Rig {
    type Target = Coordinators;

    fn deref(&self) -> &Coordinators {
        &self.coordinators
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Coordinators {
        &mut self.coordinators
    }
}
