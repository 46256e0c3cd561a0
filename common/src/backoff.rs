//! Trying again: growing pauses, and a connection that mends itself.

use std::future::Future;
use std::time::Duration;

use rand::Rng;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// Pauses that double up to a limit, with jitter so that a fleet does not return in step.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            next: Duration::from_millis(50),
            limit: Duration::from_secs(3),
        }
    }
}

impl Backoff {
    /// The next pause.
    pub fn step(&mut self) -> Duration {
        let pause = self.next.mul_f64(rand::thread_rng().gen_range(0.5..=1.0));
        self.next = self.limit.min(self.next * 2);
        pause
    }

    /// Sleeps for the next pause.
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.step()).await;
    }
}

/// A shared connection that is opened on first use, and again after it breaks.
///
/// While the service is down, callers get the last error at once, so requests do not pile up
/// behind one connection attempt after another.
pub struct Reconnecting<C> {
    service: &'static str,
    state: Mutex<Connection<C>>,
}

enum Connection<C> {
    Untried,
    Open(C),
    Failed {
        error: String,
        retry_at: Instant,
        backoff: Backoff,
    },
}

impl<C: Clone> Reconnecting<C> {
    const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

    /// A connection to `service`, which is its name in the log.
    pub fn new(service: &'static str) -> Self {
        Self {
            service,
            state: Mutex::new(Connection::Untried),
        }
    }

    /// The open connection if `is_alive`, or else the outcome of `connect`.
    pub async fn get(
        &self,
        is_alive: impl FnOnce(&C) -> bool,
        connect: impl Future<Output = Result<C, String>>,
    ) -> Result<C, String> {
        let mut state = self.state.lock().await;
        let (mut backoff, is_news) = match &*state {
            Connection::Open(open) if is_alive(open) => return Ok(open.clone()),
            Connection::Failed {
                error, retry_at, ..
            } if Instant::now() < *retry_at => return Err(error.clone()),
            Connection::Failed { backoff, .. } => (backoff.clone(), false),
            _ => (Backoff::default(), true),
        };
        let outcome = tokio::time::timeout(Self::CONNECT_TIMEOUT, connect).await;
        let outcome = outcome.unwrap_or_else(|_| Err("connecting timed out".to_owned()));
        *state = match &outcome {
            Ok(open) => {
                tracing::info!("connected to {}", self.service);
                Connection::Open(open.clone())
            }
            Err(error) => {
                if is_news {
                    tracing::warn!(
                        "cannot reach {}, and will keep trying: {error}",
                        self.service
                    );
                }
                Connection::Failed {
                    error: error.clone(),
                    retry_at: Instant::now() + backoff.step(),
                    backoff,
                }
            }
        };
        outcome
    }
}
