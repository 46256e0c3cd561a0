//! Sending requests to whichever coordinator answers.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use tenfold_common::download::{DownloadError, Source};
use tenfold_common::net::{http_client, is_this_machine};
use tenfold_common::secret::Secret;
use url::Url;

use crate::liveness::{LastSeen, Liveness};
use crate::patience::{Patience, Size};
use crate::response::{Reply, Unusable, unreachable};
use crate::token::Token;
use crate::work::HeartbeatInterval;
use crate::{ClientError, Input, RequestError};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

/// A client of one cluster. Its clones share their connections and their token.
#[derive(Clone)]
pub struct Client {
    pub(crate) http: reqwest::Client,
    coordinators: Arc<[Coordinator]>,
    /// The index of the coordinator that the next request tries first.
    current: Arc<AtomicUsize>,
    token: Option<Arc<Token>>,
    patience: Option<Arc<Patience>>,
    pub(crate) heartbeat_interval: HeartbeatInterval,
}

struct Coordinator {
    /// Its URL, without a final slash.
    url: String,
    liveness: Liveness,
}

/// A request, which can be sent any number of times.
pub(crate) struct Request<'a> {
    method: Method,
    path: &'a str,
    build: &'a (dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    input: Option<&'a Input>,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, path: &'a str) -> Self {
        Self {
            method,
            path,
            build: &std::convert::identity,
            input: None,
        }
    }

    /// Lets `build` add a query, a small body or a timeout.
    pub fn with(self, build: &'a (dyn Fn(RequestBuilder) -> RequestBuilder + Sync)) -> Self {
        Self { build, ..self }
    }

    pub fn upload(self, input: &'a Input) -> Self {
        let input = Some(input);
        Self { input, ..self }
    }
}

impl Client {
    /// A client for the coordinator at `urls`, or for several with commas between them.
    ///
    /// Every request is safe to repeat, so one that fails on a coordinator is tried on the next. So is
    /// one whose coordinator has answered nothing for ten seconds.
    pub fn new(urls: &str, token: Option<Secret>) -> Result<Self, ClientError> {
        let check = |text: &str| {
            let url = Url::parse(text.trim()).ok();
            let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or(ClientError::Address("must be http[s]://HOST[:PORT]"))?;
            if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
                return Err(ClientError::Address(
                    "takes no credentials or query: use a token",
                ));
            }
            Ok(Coordinator {
                url: url.as_str().trim_end_matches('/').to_owned(),
                liveness: Liveness::new(),
            })
        };
        let token = token.as_ref().map(Token::fixed).transpose()?;
        Ok(Self {
            http: http_client(TIMEOUT),
            coordinators: urls.split(',').map(check).collect::<Result<_, _>>()?,
            current: Arc::default(),
            token: token.flatten().map(Arc::new),
            patience: None,
            heartbeat_interval: HeartbeatInterval::unknown(),
        })
    }

    /// Takes the token from a file, now and again whenever it is refused.
    pub fn with_token_file(self, path: &Path) -> Result<Self, ClientError> {
        let token = Some(Arc::new(Token::in_file(path)?));
        Ok(Self { token, ..self })
    }

    /// Makes the client repeat its requests through an outage of up to `limit`.
    ///
    /// Without one, the limit is five minutes. It is 20 seconds until a request has succeeded, and for
    /// a quota that stays full.
    pub fn patient(self, limit: Option<Duration>) -> Self {
        let patience = Some(Arc::new(Patience::new(limit)));
        Self { patience, ..self }
    }

    /// A patient client for waiting on a job, whose id shows that the cluster exists.
    pub(crate) fn for_waiting(&self) -> Self {
        let patience = self.patience.clone();
        let patience = patience.unwrap_or_else(|| Arc::new(Patience::new(None)));
        patience.assume_cluster_exists();
        let patience = Some(patience);
        Self {
            patience,
            ..self.clone()
        }
    }

    /// Whether the token would go to another machine without TLS.
    pub fn exposes_token(&self) -> bool {
        let mut urls = self.coordinators.iter().flat_map(|it| Url::parse(&it.url));
        self.token.is_some() && urls.any(|url| url.scheme() != "https" && !is_this_machine(&url))
    }

    /// Each coordinator as a source of keys, with the token as it is now.
    #[doc(hidden)]
    pub fn key_sources(&self) -> Result<Vec<Source>, DownloadError> {
        let token = self.token.as_ref().map(|token| token.secret());
        let source = |it: &Coordinator| Source::coordinator(&it.url, token.clone());
        self.coordinators.iter().map(source).collect()
    }

    /// Sends a request, and returns what `read` takes from its successful response.
    pub(crate) async fn call<T>(
        &self,
        request: Request<'_>,
        read: fn(&Reply) -> Result<T, Unusable>,
    ) -> Result<T, RequestError> {
        let attempt = || self.with_fresh_token(&request, read);
        match (&self.patience, request.input) {
            (None, _) => attempt().await,
            (Some(patience), None) => patience.repeat(Size::Small, attempt).await,
            (Some(patience), Some(_)) => patience.repeat(Size::Upload, attempt).await,
        }
    }

    /// Sends a request, and sends it again if its token is refused and the file holds a new one.
    async fn with_fresh_token<T>(
        &self,
        request: &Request<'_>,
        read: fn(&Reply) -> Result<T, Unusable>,
    ) -> Result<T, RequestError> {
        let Some(token) = &self.token else {
            return self.fail_over(request, None, read).await;
        };
        loop {
            let secret = token.secret();
            let mut failed = match self.fail_over(request, Some(&secret), read).await {
                // A proxy may check the token too, so its refusal also counts here.
                Err(failed) if matches!(failed.error.status(), Some(401 | 403)) => failed,
                outcome => return outcome.inspect(|_| token.note_accepted()),
            };
            match (token.replace(&secret), &mut failed.error) {
                (Ok(true), _) => continue,
                (Err(unread), ClientError::Answer { detail, .. }) => {
                    *detail = format!("{detail}, and {unread}");
                }
                _ => {}
            }
            if failed.error.status() == Some(401) && token.may_be_rotating() {
                failed.retry_after = Some(Duration::ZERO);
            }
            return Err(failed);
        }
    }

    /// Tries each coordinator once, until one gives an answer that is not a transient error.
    async fn fail_over<T>(
        &self,
        request: &Request<'_>,
        token: Option<&Secret>,
        read: fn(&Reply) -> Result<T, Unusable>,
    ) -> Result<T, RequestError> {
        let (first, count) = (self.current.load(Relaxed), self.coordinators.len());
        let mut failures = Vec::new();
        for index in (first..first + count).map(|index| index % count) {
            let coordinator = &self.coordinators[index];
            let reply = self.send(coordinator, request, token).await;
            match reply.and_then(|reply| reply.outcome(&coordinator.url, read)) {
                Err(failed) if failed.error.is_transient() => failures.push(failed),
                outcome => return outcome,
            }
            // Another request may have moved on already, and must not be sent back.
            let next = (index + 1) % count;
            let _ = self.current.compare_exchange(index, next, Relaxed, Relaxed);
        }
        // One coordinator that may recover is reason to retry, and its own answer says the most.
        let rank = |failed: &RequestError| {
            let is_answer = matches!(failed.error, ClientError::Answer { .. });
            (failed.retry_after.is_some(), is_answer)
        };
        Err((failures.into_iter().max_by_key(rank)).expect("there is a coordinator"))
    }

    /// Sends a request to one coordinator, and gives it up if that coordinator freezes.
    async fn send(
        &self,
        Coordinator { url, liveness }: &Coordinator,
        request: &Request<'_>,
        token: Option<&Secret>,
    ) -> Result<Reply, RequestError> {
        let (method, progress) = (request.method.clone(), LastSeen::now());
        let builder = self.http.request(method, format!("{url}{}", request.path));
        let mut builder = (request.build)(builder);
        if let Some(token) = token {
            builder = builder.bearer_auth(token.expose());
        }
        if let Some(input) = request.input {
            builder = input.attach(builder, progress.clone())?;
        }
        let probe = || async { self.http.get(format!("{url}/healthz")).send().await.is_ok() };
        tokio::select! {
            biased;
            reply = Reply::to(builder, url) => reply,
            reason = liveness.until_lost(&progress, probe) => Err(unreachable(url, reason)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_exposed_only_in_the_clear_beyond_loopback() {
        let exposes = |urls| {
            let client = Client::new(urls, Some("token".to_owned().into()));
            client.unwrap().exposes_token()
        };
        assert!(!exposes(
            "http://127.0.0.1:1,http://[::1],http://localhost,https://prover.example"
        ));
        assert!(exposes("https://prover.example,http://prover.example"));
    }
}
