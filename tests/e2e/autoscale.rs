//! `tenfold autoscale` with local processes for machines. Each is a real worker on the toy circuit.
//!
//! The provider is the folder `machines`: a machine is billed, and its worker runs, while its file exists.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_common::api::{JobState, SubmitOptions, WorkerStatus, WorkerView};
use tenfold_common::ids::{CircuitId, JobId};
use tenfold_common::objects::Bucket;
use tenfold_common::queue::MemoryQueue;
use tenfold_coordinator::state::FileState;
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_coordinator::{Coordinator, Parts, Policy, Server, ServerOptions};
use tenfold_testkit::toy::{self, ToyCircuits, ToyEngine};
use tenfold_testkit::{Process, TIMEOUT, eventually, free_port, until};
use tenfold_worker::{Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{fails, tenfold};

/// It waits while the file `slow` exists. Its last line, the machine's id, would run if it were pasted
/// into a command.
const UP: &str = r#"
    test -z "$TENFOLD_TOKEN$TENFOLD_TOKEN_FILE" || exit
    touch "machines/$TENFOLD_NAME"
    ls machines | wc -l >> counts
    while test -e slow; do sleep 0.1; done
    "$TESTS" --exact "$TEST" >&2 &
    echo "$TENFOLD_NAME; touch injected"
"#;

/// It notes how the coordinator saw the fleet at that moment.
const DOWN: &str = r#"
    test "$TENFOLD_MACHINE_ID" = "$TENFOLD_NAME; touch injected" &&
    "$BINARY" workers --json --token-file admin > "stopped/$TENFOLD_NAME" &&
    rm -f "machines/$TENFOLD_NAME"
"#;

fn circuit() -> CircuitId {
    "toy".parse().unwrap()
}

struct Site {
    folder: TempDir,
    url: String,
    admin: Client,
    _server: AbortOnDropHandle<()>,
}

impl Site {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name: &str| folder.path().join(name);
        let tokens = TokenFile::new(path("tokens"));
        for role in [Role::Admin, Role::Worker, Role::Viewer] {
            let token = tokens.create(role.to_string().parse().unwrap(), role);
            fs::write(path(&role.to_string()), token.unwrap().expose()).unwrap();
        }
        for name in ["machines", "stopped"] {
            fs::create_dir(path(name)).unwrap();
        }
        let parts = Parts {
            state: Arc::new(FileState::open(&path("state")).unwrap()),
            queue: Arc::new(MemoryQueue::default()),
            objects: Arc::new(Bucket::folder(&path("objects")).unwrap()),
            circuits: Arc::new(ToyCircuits::new(vec![circuit()])),
        };
        let mut policy = Policy::default();
        (policy.lease, policy.history_step) = (Duration::from_secs(3), Duration::from_millis(200));
        // Once a proof has been timed, a worker is wanted for each partition.
        policy.clear_within = Duration::from_millis(1);
        let mut options = ServerOptions::new(([127, 0, 0, 1], free_port()).into());
        options.tokens = Some(tokens);
        let coordinator = Arc::new(Coordinator::new(parts, policy).unwrap());
        let server = Server::bind(coordinator, options).await.unwrap();
        let url = server.url();
        let admin = Client::new(&url, None).unwrap();
        Self {
            admin: admin.with_token_file(&path("admin")).unwrap(),
            _server: AbortOnDropHandle::new(tokio::spawn(server.run(CancellationToken::new()))),
            url,
            folder,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn autoscale(&self, flags: &str, up: &str, down: &str) -> Command {
        let mut command = tenfold();
        command
            .current_dir(&self.folder)
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("BINARY", tenfold().get_program())
            .env("TESTS", std::env::current_exe().unwrap())
            .env("TEST", std::thread::current().name().unwrap())
            .env("TENFOLD_COORDINATOR", &self.url)
            .env("TENFOLD_TOKEN_FILE", "admin")
            .args(["autoscale", "--interval=100ms", "--up", up, "--down", down])
            .args(flags.split(' '));
        command
    }

    fn machines(&self) -> usize {
        fs::read_dir(self.path("machines")).unwrap().count()
    }

    fn lines(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.path(file)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    async fn submit(&self, root: u32) -> JobId {
        let (input, options) = (toy::input(root), SubmitOptions::default());
        self.admin.submit(&input, &options).await.unwrap().job.id
    }

    async fn until_done(&self, job: &JobId) {
        let job = self.admin.job(job, TIMEOUT).await.unwrap();
        assert_eq!(job.state, JobState::Done);
    }
}

/// What the test's own program does when `--up` starts it.
async fn be_a_machine(name: &str) {
    let client = Client::new(&std::env::var("TENFOLD_COORDINATOR").unwrap(), None).unwrap();
    let client = Arc::new(client.with_token_file(Path::new("worker")).unwrap());
    let mut options = WorkerOptions::new(name.parse().unwrap());
    // In case the test is killed.
    options.exit.when_idle = Some(TIMEOUT);
    let (engine, queue) = (ToyEngine::new(&circuit()), MemoryQueue::default());
    let worker = Worker::new(Arc::new(engine), client, Arc::new(queue), options);
    let file = Path::new("machines").join(name);
    let given_back = async {
        while file.exists() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        _ = worker.run(CancellationToken::new()) => {}
        () = given_back => {}
    }
}

async fn logs(process: &Process, text: &str, times: usize) {
    until(text, async || process.log().matches(text).count() >= times).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn machines_follow_the_backlog_and_stay_within_the_maximum_across_a_kill() {
    if let Ok(name) = std::env::var("TENFOLD_NAME") {
        return be_a_machine(&name).await;
    }
    let site = Site::start().await;
    let mut autoscaler =
        Process::start("autoscaler", site.autoscale("--max=2 --hold=1s", UP, DOWN));
    logs(&autoscaler, "machines wanted: 0", 1).await;
    let error = fails(&mut site.autoscale("--max=2", UP, DOWN), 1);
    assert!(error.contains("another autoscaler is using"), "{error}");
    site.until_done(&site.submit(2).await).await;
    let first = site.lines("counts").len();
    logs(&autoscaler, "given back", first).await;
    assert_eq!(site.machines(), 0);

    // Ten workers are wanted now. The autoscaler dies while it is renting the two that it may.
    fs::write(site.path("slow"), "").unwrap();
    let job = site.submit(3).await;
    until("both are being rented", async || site.machines() == 2).await;
    let full = "workers wanted: 10; machines wanted: 2, rented: 2";
    autoscaler.kill();
    let before = autoscaler.log().matches(full).count();
    autoscaler.restart();
    logs(&autoscaler, full, before + 1).await;
    fs::remove_file(site.path("slow")).unwrap();
    site.until_done(&job).await;
    logs(&autoscaler, "given back", first + 2).await;

    let counts = site.lines("counts");
    assert_eq!((counts.len(), site.machines()), (first + 2, 0));
    assert!(counts.iter().all(|it| it == "1" || it == "2"), "{counts:?}");
    assert!(!site.path("injected").exists());
    for stopped in fs::read_dir(site.path("stopped")).unwrap().flatten() {
        let fleet: Vec<WorkerView> =
            serde_json::from_slice(&fs::read(stopped.path()).unwrap()).unwrap();
        let worker = fleet
            .iter()
            .find(|it| stopped.file_name() == it.name.as_str())
            .unwrap();
        assert!(
            worker.standing != WorkerStatus::Active && worker.running == 0,
            "{worker:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_machine_that_never_appears_is_replaced_only_once_it_has_been_given_back() {
    let site = Site::start().await;
    let up = r#"echo "up $TENFOLD_NAME" >> calls"#;
    let down = r#"echo "down $TENFOLD_NAME" >> calls; test "$(wc -l < calls)" -gt 2"#;
    let times = "--start-timeout=3s --lost-after=1s";
    let command = site.autoscale(&format!("--min=1 --max=1 {times}"), up, down);
    let mut autoscaler = Process::start("autoscaler", command);
    until("it is replaced", async || site.lines("calls").len() >= 4).await;
    autoscaler.kill();
    let calls = site.lines("calls");
    let given_back = calls[0].replace("up", "down");
    assert_eq!(calls[1..3], [given_back.clone(), given_back]);
    assert!(calls[3].starts_with("up auto-") && calls[3] != calls[0]);
    assert!(
        autoscaler
            .log()
            .contains("--down failed, and will be repeated: exit status: 1")
    );

    let mut last = Process::start(
        "last",
        site.autoscale(&format!("--max=0 {times}"), up, down),
    );
    assert!(
        eventually("it exits", async || last.exit_status())
            .await
            .success()
    );
    assert_eq!(
        fs::read_dir(site.path("tenfold-autoscale"))
            .unwrap()
            .count(),
        1
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn wrong_limits_and_a_token_that_cannot_drain_rent_nothing() {
    let site = Site::start().await;
    let autoscale = |flags| site.autoscale(flags, "touch machines/one", "true");
    assert!(fails(&mut autoscale("--min=3 --max=2"), 2).contains("--min must not"));
    let error = fails(&mut autoscale("--min=1 --max=1 --token-file=viewer"), 1);
    assert!(error.contains("this needs the role admin"), "{error}");
    assert_eq!(site.machines(), 0);
}
