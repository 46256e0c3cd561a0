//! Following a primary through Redis Sentinel.
//!
//! The Sentinels are asked all the time, and not only when a connection breaks. A primary that has
//! been replaced may keep taking writes for many seconds, and all of those are lost.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{Client, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo, RedisResult};
use tenfold_common::text::describe;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::session::{Address, open};

const DEFAULT_PORT: u16 = 26379;
const ASK_EVERY: Duration = Duration::from_millis(250);

/// How long one Sentinel may take, so that a frozen one does not delay the others' news for long.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// What a `redis[s]+sentinel://` URL says.
pub(super) struct SentinelUrl {
    /// How to connect to the primary, but for its address.
    pub primary: ConnectionInfo,
    sentinels: Vec<Client>,
    name: String,
}

impl SentinelUrl {
    pub const FORM: &str = "redis[s]+sentinel://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME/DB\
                            ?sentinel_username=USER&sentinel_password=PASSWORD";

    /// Parses what follows `+sentinel://`. `scheme` is what precedes it.
    pub fn parse(scheme: &str, rest: &str) -> Option<Self> {
        // A URL has only one host, so the list is cut out, and each host is parsed by itself.
        let (authority, path) = rest.split_once('/')?;
        let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let mut url = redis::parse_redis_url(&format!("{scheme}://{credentials}primary/{path}"))?;

        let mut login = RedisConnectionInfo::default();
        for (name, value) in url.query_pairs() {
            login = match &*name {
                "sentinel_username" => login.set_username(value),
                "sentinel_password" => login.set_password(value),
                _ => return None,
            };
        }
        let sentinel = |host: &str| {
            let mut url = redis::parse_redis_url(&format!("{scheme}://{}", host.trim()))?;
            url.set_port(url.port().or(Some(DEFAULT_PORT))).ok()?;
            let info = url.into_connection_info().ok()?;
            Client::open(info.set_redis_settings(login.clone())).ok()
        };
        let sentinels = hosts.split(',').map(sentinel).collect::<Option<_>>()?;

        let path = url.path().trim_matches('/').to_owned();
        let (name, database) = path.split_once('/').unwrap_or((&path, ""));
        url.set_path(database);
        Some(Self {
            primary: url.into_connection_info().ok()?,
            sentinels,
            name: Some(name).filter(|name| !name.is_empty())?.to_owned(),
        })
    }
}

/// The Sentinels of one primary.
pub(super) struct Sentinels {
    /// `None` until they have been asked once.
    primary: watch::Receiver<Option<Result<Address, String>>>,
    _follower: AbortOnDropHandle<()>,
}

impl Sentinels {
    pub fn follow(url: SentinelUrl) -> Self {
        let (sender, primary) = watch::channel(None);
        Self {
            primary,
            _follower: AbortOnDropHandle::new(tokio::spawn(follow(url, sender))),
        }
    }

    /// The primary that they last named.
    pub async fn primary(&self) -> Result<Address, String> {
        let mut primary = self.primary.clone();
        let asked = primary.wait_for(Option::is_some).await;
        let answer = asked.ok().and_then(|answer| answer.clone());
        answer.expect("the follower runs until it is dropped")
    }

    pub fn still_name(&self, address: &Address) -> bool {
        matches!(&*self.primary.borrow(), Some(Ok(primary)) if primary == address)
    }
}

/// A primary, with the epoch of the failover that made it so.
type Named = (u64, Address);

/// The primary to use after a round of `answers`. Each failover has a higher epoch, so a Sentinel that
/// has missed one is outvoted. Only a majority can lower the epoch, as Sentinels that were set up anew do.
fn latest<'a>(known: Option<&'a Named>, answers: &'a [Result<Named, String>]) -> Option<&'a Named> {
    let is_majority = 2 * answers.iter().flatten().count() > answers.len();
    let remembered = known.filter(|_| !is_majority);
    let named = remembered.into_iter().chain(answers.iter().flatten());
    named.max_by_key(|(epoch, _)| *epoch)
}

async fn follow(url: SentinelUrl, primary: watch::Sender<Option<Result<Address, String>>>) {
    let mut connections = vec![None; url.sentinels.len()];
    let (mut known, mut was_blind) = (None::<Named>, false);
    loop {
        let questions = url.sentinels.iter().zip(&mut connections);
        let questions =
            questions.map(|(sentinel, connection)| ask(sentinel, connection, &url.name));
        let answers = join_all(questions).await;
        let errors = || {
            let errors = answers.iter().filter_map(|answer| answer.clone().err());
            let errors = errors.collect::<Vec<_>>().join("; ");
            format!("no Sentinel names the primary {:?}: {errors}", url.name)
        };
        // The last primary stays in use. Without Sentinels, nothing can replace it.
        let is_blind = answers.iter().all(Result::is_err);
        if is_blind && !was_blind && known.is_some() {
            tracing::warn!("{}", errors());
        }
        let named = latest(known.as_ref(), &answers).cloned();
        let address = named.clone().map(|(_, address)| address);
        if let Some((host, port)) = &address
            && address != known.map(|(_, address)| address)
        {
            tracing::info!("Sentinel names {host}:{port} as the primary");
        }
        (known, was_blind) = (named, is_blind);
        primary.send_replace(Some(address.ok_or_else(errors)));
        tokio::time::sleep(ASK_EVERY).await;
    }
}

/// One Sentinel's primary.
async fn ask(
    sentinel: &Client,
    kept: &mut Option<MultiplexedConnection>,
    name: &str,
) -> Result<Named, String> {
    let asking = async {
        let mut connection = match kept.take() {
            Some(connection) => connection,
            None => open(sentinel).await?,
        };
        // `SENTINEL MASTER` has an address too, but gives the new one only when the failover has ended.
        let mut questions = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME"] {
            questions.cmd("SENTINEL").arg(question).arg(name);
        }
        let (fields, address): (HashMap<String, String>, Address) =
            questions.query_async(&mut connection).await?;
        *kept = Some(connection);
        let epoch = fields.get("config-epoch").and_then(|it| it.parse().ok());
        RedisResult::Ok((epoch.unwrap_or(0), address))
    };
    let error = match tokio::time::timeout(ANSWER_WITHIN, asking).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => describe(&error),
        Err(_) => "no answer in time".to_owned(),
    };
    let address = sentinel.get_connection_info().addr();
    Err(format!("{address}: {error}"))
}

#[cfg(test)]
mod tests {
    use redis::ConnectionAddr;

    use super::*;

    #[test]
    fn a_url_names_the_sentinels_the_primary_and_two_logins() {
        let rest = "me:p%2F,@w@one,[::1]:7/main/3?sentinel_password=s%26";
        let url = SentinelUrl::parse("redis", rest).unwrap();
        let primary = url.primary.redis_settings();
        assert_eq!((&*url.name, primary.db()), ("main", 3));
        assert_eq!(primary.username(), Some("me"));
        assert_eq!(primary.password(), Some("p/,@w"));
        for (sentinel, (host, port)) in url.sentinels.iter().zip([("one", 26379), ("::1", 7)]) {
            let info = sentinel.get_connection_info();
            assert_eq!(*info.addr(), ConnectionAddr::Tcp(host.to_owned(), port));
            assert_eq!(info.redis_settings().password(), Some("s&"));
            assert_eq!(info.redis_settings().db(), 0);
        }
        assert_eq!(url.sentinels.len(), 2);
    }

    #[test]
    fn a_minority_can_bring_a_later_primary_and_never_an_earlier_one() {
        let named = |epoch: u64| (epoch, (format!("primary-{epoch}"), 6379));
        for (epochs, expected) in [
            ([None, None, None], 1),
            ([None, None, Some(0)], 1),
            ([Some(0), Some(1), None], 1),
            ([None, Some(2), None], 2),
            ([Some(0), Some(0), None], 0),
        ] {
            let answers = epochs.map(|epoch| epoch.map(named).ok_or_else(String::new));
            assert_eq!(latest(Some(&named(1)), &answers), Some(&named(expected)));
        }
    }

    #[test]
    fn a_url_that_lacks_a_part_or_has_an_unknown_one_is_refused() {
        assert!(SentinelUrl::parse("rediss", "one/main").is_some());
        for rest in [
            "one",
            "one/",
            "/main",
            "one,/main",
            "one:x/main",
            "one/main/x",
            "one/main?x=y",
        ] {
            assert!(SentinelUrl::parse("redis", rest).is_none(), "{rest}");
        }
    }
}
