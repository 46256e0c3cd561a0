//! A client for the HTTP API of a tenfold coordinator.
//!
//! A submitter uses a [`Client`] to send a sector's C1 (the output of Filecoin's commit phase 1),
//! wait for the job, and fetch the proof. An operator uses it to list jobs and to drain workers, and
//! a worker to claim partitions. Given several coordinators, it fails over from one to the next.
//! A [patient](Client::patient) client also repeats its requests through an outage.
//!
//! # Example
//!
//! Submit a C1 and fetch its proof. Here `url` is that of a stand-in for `tenfold serve`, whose own
//! is `http://127.0.0.1:7710`.
//!
//! ```
//! use tenfold_client::{Client, Input, NoProof};
//! use tenfold_common::api::{JobState, SubmitOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use axum::routing::{get, post};
//! # let job = |state| axum::Json(serde_json::json!({
//! #     "id": format!("{:024}-1", 0), "state": state, "priority": "normal", "submitter": "me",
//! #     "kind": "StackedDrg2KiBV1_1", "circuit": "porep-2KiB-0a1b2c3d", "test_key": true,
//! #     "submitted_at_ms": 0, "deadline_ms": 0, "partitions": [],
//! #     "timings": {"intake_ms": 0, "queued_ms": 0, "proving_ms": 0, "total_ms": 0},
//! # }));
//! # let stand_in = axum::Router::new()
//! #     .route("/v1/jobs", post(move |_: String| async move { job("queued") }))
//! #     .route("/v1/jobs/{id}", get(move || async move { job("done") }))
//! #     .route("/v1/jobs/{id}/proof", get(|| async { vec![0_u8; 192] }));
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let url = format!("http://{}", listener.local_addr()?);
//! # tokio::spawn(axum::serve(listener, stand_in).into_future());
//! # let c1 = b"{}".to_vec();
//! let client = Client::new(&url, None)?;
//!
//! // `Input::File` streams a C1 from the disk instead.
//! let submitted = client.submit(&Input::from(c1), &SubmitOptions::default()).await?;
//! let job = client.wait(&submitted.job.id, |job| println!("{}", job.state)).await?;
//! if job.state != JobState::Done {
//!     return Err(NoProof::of(&job).into());
//! }
//! // A proof has 192 bytes for each partition, and a 2 KiB sector has one partition.
//! assert_eq!(client.proof(&job.id).await?.len(), 192);
//! # Ok(())
//! # }
//! ```

mod accounts;
mod error;
mod features;
mod fleet;
mod input;
mod jobs;
mod liveness;
mod patience;
mod response;
mod token;
mod transport;
mod work;

pub use error::{ClientError, NoProof, RequestError};
pub use input::Input;
pub use jobs::Submitted;
pub use transport::Client;
