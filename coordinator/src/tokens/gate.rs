//! Authenticating requests, against the tokens file and the tokens in the state.

use std::collections::HashSet;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use subtle::ConstantTimeEq;
use tenfold_common::api::{Role, TokenList, TokenSource};
use tenfold_common::ids::Account;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::{Edit, Holder, TokenError, TokenFile, hash, views};
use crate::schedule::Weights;
use crate::{Coordinator, Error};

/// How often the tokens are read, and so about how long a revoked one may still work.
const REREAD_AFTER: Duration = Duration::from_millis(500);

/// The same for a token that is not known.
const REREAD_FOR_UNKNOWN: Duration = Duration::from_millis(20);

type Holders = Arc<[Holder]>;

/// What one read of the tokens file gave.
#[derive(Clone)]
struct Listing {
    holders: Holders,
    warnings: Arc<[String]>,
}

impl Listing {
    fn read(file: &TokenFile) -> Result<Self, TokenError> {
        let (holders, warnings) = file.list_with_warnings()?;
        Ok(Self {
            holders: holders.into(),
            warnings: warnings.into(),
        })
    }
}

pub(crate) struct Gate {
    file: TokenFile,
    /// When the file was read, and what it held if it could be read.
    in_file: Mutex<(Instant, Option<Listing>)>,
    coordinator: Arc<Coordinator>,
    /// The state's tokens as they were last read. They go on working while it is down, since none can
    /// be revoked then.
    in_state: std::sync::Mutex<Holders>,
    /// When the state was last asked, and why it did not answer, if it did not.
    state_read: Mutex<Option<(Instant, Result<(), String>)>>,
}

impl Gate {
    pub fn open(file: TokenFile, coordinator: Arc<Coordinator>) -> Result<Self, TokenError> {
        Ok(Self {
            in_file: Mutex::new((Instant::now(), Some(Listing::read(&file)?))),
            file,
            coordinator,
            in_state: Default::default(),
            state_read: Default::default(),
        })
    }

    /// The file's entries. If it has become unreadable every token is refused, since any may have been
    /// revoked.
    pub async fn in_file(&self) -> Result<Holders, Error> {
        self.in_file_within(REREAD_AFTER).await
    }

    async fn in_file_within(&self, age: Duration) -> Result<Holders, Error> {
        Ok(self.listing_within(age).await?.holders)
    }

    async fn listing_within(&self, age: Duration) -> Result<Listing, Error> {
        let unreadable = || Error::Unable("the token file cannot be read".to_owned());
        let mut cache = self.in_file.lock().await;
        if cache.0.elapsed() >= age {
            let file = self.file.clone();
            let listing = tokio::task::spawn_blocking(move || Listing::read(&file)).await;
            let listing = listing.map_err(|_| unreadable())?;
            if let (Err(error), Some(_)) = (&listing, &cache.1) {
                tracing::error!("refusing every token: {error}");
            }
            if listing.is_ok() && cache.1.is_none() {
                tracing::info!("the token file can be read again");
            }
            *cache = (Instant::now(), listing.ok());
        }
        cache.1.clone().ok_or_else(unreadable)
    }

    fn in_state(&self) -> MutexGuard<'_, Holders> {
        self.in_state.lock().expect("no holder panics")
    }

    /// Reads the state's tokens, unless that was begun after `since`. So many callers share one read.
    async fn read_state(&self, since: Instant) -> Result<Holders, Error> {
        let mut last = self.state_read.lock().await;
        let outcome = match &*last {
            Some((at, outcome)) if *at >= since => outcome.clone(),
            _ => {
                let (began, known) = (Instant::now(), self.in_state().clone());
                let read = self.coordinator.stored_tokens(&known).await;
                let outcome = read
                    .map(|it| *self.in_state() = it)
                    .map_err(|it| it.to_string());
                // Those that waited through a failure need not each wait for their own.
                let at = if outcome.is_ok() {
                    began
                } else {
                    Instant::now()
                };
                last.insert((at, outcome)).1.clone()
            }
        };
        outcome
            .map(|()| self.in_state().clone())
            .map_err(Error::Unable)
    }

    /// Follows the state's tokens and everybody's weights, until the future is dropped.
    pub async fn watch(&self) {
        let mut warned = Vec::new();
        loop {
            // Requests and the reconciler report a file or a state that cannot be read.
            let _ = self.read_state(Instant::now()).await;
            self.publish_weights().await;
            let mistakes = self.likely_mistakes().await;
            for mistake in mistakes.iter().filter(|it| !warned.contains(*it)) {
                tracing::warn!("{mistake}");
            }
            warned = mistakes;
            sleep(REREAD_AFTER).await;
        }
    }

    /// What an admin can hardly have meant, although every token still works.
    async fn likely_mistakes(&self) -> Vec<String> {
        let Ok(listing) = self.listing_within(REREAD_AFTER).await else {
            return Vec::new();
        };
        let mut mistakes = listing.warnings.to_vec();
        let in_file: HashSet<_> = listing.holders.iter().map(|it| &it.account).collect();
        let in_state = self.in_state().clone();
        let in_both = in_state.iter().filter(|it| in_file.contains(&it.account));
        mistakes.extend(in_both.map(|Holder { account, .. }| {
            format!(
                "the token {account} is both in the tokens file and in the state, each with its own \
                 secret and limits: revoke one"
            )
        }));
        mistakes
    }

    async fn publish_weights(&self) {
        if let Ok(in_file) = self.in_file().await {
            let in_state = self.in_state().clone();
            let holders = in_state.iter().chain(&*in_file);
            let submitters =
                holders.filter(|it| it.role == Role::Submitter || it.limits.weight.is_some());
            let weights = submitters.map(|it| (it.account.clone(), it.limits.weight.unwrap_or(1)));
            self.coordinator.set_weights(Weights(weights.collect()));
        }
    }

    /// The holder of `token`. Every entry is compared, each in constant time.
    pub async fn holder(&self, token: &str) -> Result<Option<Holder>, Error> {
        let (hash, asked_at) = (hash(token), Instant::now());
        let find = |holders: Holders| {
            let matching = holders.iter().filter(|h| bool::from(h.hash.ct_eq(&hash)));
            matching.fold(None, |_, holder| Some(holder.clone()))
        };
        let in_file = self
            .in_file()
            .await
            .inspect_err(|_| self.coordinator.note_closed())?;
        if let Some(holder) = find(in_file).or_else(|| find(self.in_state().clone())) {
            return Ok(Some(holder));
        }
        // It may have been created a moment ago. Waiting first bounds how often the tokens are read.
        sleep(REREAD_FOR_UNKNOWN).await;
        match find(self.in_file_within(REREAD_FOR_UNKNOWN).await?) {
            None => Ok(find(self.read_state(asked_at).await?)),
            found => Ok(found),
        }
    }

    pub async fn list(&self) -> Result<TokenList, Error> {
        let mut list = TokenList::default();
        list.tokens = views(&self.in_file().await?, TokenSource::File);
        let mut in_state = views(&self.read_state(Instant::now()).await?, TokenSource::State);
        in_state.sort_by(|a, b| a.name.cmp(&b.name));
        list.tokens.append(&mut in_state);
        Ok(list)
    }

    /// Changes a token in the state. This coordinator knows at once.
    pub async fn edit(&self, name: &Account, edit: &Edit) -> Result<(), Error> {
        let has_name = |holders: Holders| holders.iter().any(|it| it.account == *name);
        let is_in_state = has_name(self.read_state(Instant::now()).await?);
        let is_in_file = has_name(self.in_file_within(Duration::ZERO).await?);
        if is_in_file && !(is_in_state && matches!(edit, Edit::Revoke)) {
            return Err(Error::Conflict(format!(
                "the token {name} is in the tokens file, so change it there, with --tokens FILE"
            )));
        }
        self.coordinator.edit_token(name, edit).await?;
        // The change is stored, and the next read will find it if this one fails.
        let _ = self.read_state(Instant::now()).await;
        self.publish_weights().await;
        match is_in_file {
            true => Err(Error::Conflict(format!(
                "the state's token {name} is revoked, but the tokens file has one of that name too, \
                 which still works: revoke it there, with --tokens FILE"
            ))),
            false => Ok(()),
        }
    }
}
