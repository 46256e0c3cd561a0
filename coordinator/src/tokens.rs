//! Bearer tokens. A file holds one line for each, `NAME ROLE HASH`, and never the token itself.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::Rng;
use rand::rngs::OsRng;
use subtle::ConstantTimeEq;
use tenfold_common::ids::Account;
use tenfold_common::secret::Secret;
use tokio::sync::Mutex;

const HEADER: &str = "# tenfold tokens v1";

/// How long a revoked token may still work.
const REREAD_AFTER: Duration = Duration::from_secs(1);

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Submit jobs, and read and cancel its own.
    Submitter,
    /// Claim and prove partitions.
    Worker,
    /// Read every job, the queue and the fleet.
    Viewer,
    /// Everything.
    Admin,
}

impl Role {
    const ALL: [Self; 4] = [Self::Submitter, Self::Worker, Self::Viewer, Self::Admin];

    fn name(self) -> &'static str {
        match self {
            Self::Submitter => "submitter",
            Self::Worker => "worker",
            Self::Viewer => "viewer",
            Self::Admin => "admin",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let role = Self::ALL.into_iter().find(|role| role.name() == text);
        role.ok_or("expected submitter, worker, viewer or admin")
    }
}

/// The token file could not be read or changed.
#[derive(Debug, thiserror::Error)]
#[error("token file {}: {detail}", path.display())]
pub struct TokenError {
    path: PathBuf,
    detail: String,
}

/// One token's holder.
#[derive(Clone, Debug)]
pub struct Holder {
    /// The token's name. Jobs and quarantines belong to the name, and outlive a change of token.
    pub account: Account,
    /// What it may do.
    pub role: Role,
    hash: [u8; 32],
}

/// Tokens are 256 random bits, so a fast hash is enough.
fn hash(token: &str) -> [u8; 32] {
    *blake3::hash(token.as_bytes()).as_bytes()
}

fn parse_line(line: &str) -> Option<Holder> {
    let [account, role, hash] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Holder {
        account: account.parse().ok()?,
        role: role.parse().ok()?,
        hash: hex::decode(hash).ok()?.try_into().ok()?,
    })
}

/// A file of tokens.
#[derive(Clone, Debug)]
pub struct TokenFile {
    path: PathBuf,
}

impl TokenFile {
    /// The file at `path`, which need not exist yet.
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    fn error(&self, detail: impl ToString) -> TokenError {
        TokenError {
            path: self.path.clone(),
            detail: detail.to_string(),
        }
    }

    /// Every token's holder.
    pub fn list(&self) -> Result<Vec<Holder>, TokenError> {
        let text = fs::read_to_string(&self.path).map_err(|error| self.error(error))?;
        let mut lines = text.lines().map(str::trim).zip(1..);
        if lines.next().is_none_or(|(line, _)| line != HEADER) {
            return Err(self.error(format!("the first line is not \"{HEADER}\"")));
        }
        // The line is not quoted: someone may have pasted a token into it.
        let malformed = |number: usize| self.error(format!("line {number} is not NAME ROLE HASH"));
        lines
            .filter(|(line, _)| !line.is_empty())
            .map(|(line, number)| parse_line(line).ok_or_else(|| malformed(number)))
            .collect()
    }

    /// Makes a token, and the file if there is none. This is the only time that the token is seen.
    pub fn create(&self, account: Account, role: Role) -> Result<Secret, TokenError> {
        let token = format!("tenfold_{}", hex::encode(OsRng.r#gen::<[u8; 32]>()));
        let hash = hash(&token);
        self.edit(|holders| {
            if holders.iter().any(|holder| holder.account == account) {
                return Err(format!("there is already a token called {account}"));
            }
            holders.push(Holder {
                account,
                role,
                hash,
            });
            Ok(())
        })?;
        Ok(token.into())
    }

    /// Removes a token.
    pub fn revoke(&self, account: &Account) -> Result<(), TokenError> {
        self.edit(|holders| {
            let removed = holders.extract_if(.., |holder| holder.account == *account);
            match removed.count() {
                0 => Err(format!("there is no token called {account}")),
                _ => Ok(()),
            }
        })
    }

    /// Replaces the file whole, under a lock on its folder, so that no edit undoes another.
    fn edit(
        &self,
        change: impl FnOnce(&mut Vec<Holder>) -> Result<(), String>,
    ) -> Result<(), TokenError> {
        let failed = |error: io::Error| self.error(error);
        let parent = self.path.parent().filter(|p| !p.as_os_str().is_empty());
        let parent = parent.unwrap_or(Path::new("."));
        let folder = File::open(parent).map_err(failed)?;
        folder.lock().map_err(failed)?;

        let mut file = tempfile::NamedTempFile::new_in(parent).map_err(failed)?;
        let mut holders = Vec::new();
        if self.path.try_exists().map_err(failed)? {
            holders = self.list()?;
            let permissions = fs::metadata(&self.path).map_err(failed)?.permissions();
            file.as_file()
                .set_permissions(permissions)
                .map_err(failed)?;
        }
        change(&mut holders).map_err(|detail| self.error(detail))?;

        writeln!(file, "{HEADER}").map_err(failed)?;
        for holder in holders {
            let hash = hex::encode(holder.hash);
            writeln!(file, "{} {} {hash}", holder.account, holder.role).map_err(failed)?;
        }
        file.as_file().sync_all().map_err(failed)?;
        file.persist(&self.path).map_err(|e| failed(e.error))?;
        folder.sync_all().map_err(failed)
    }
}

/// Checks tokens against a file that may change.
pub(crate) struct Gate {
    file: TokenFile,
    /// When the file was read, and what it held if it could be read.
    cache: Mutex<(Instant, Option<Arc<[Holder]>>)>,
}

/// The file has become unreadable, so no token can be told from a revoked one.
pub(crate) struct Unreadable;

impl Gate {
    pub fn open(file: TokenFile) -> Result<Self, TokenError> {
        let cache = Mutex::new((Instant::now(), Some(file.list()?.into())));
        Ok(Self { file, cache })
    }

    pub async fn holders(&self) -> Result<Arc<[Holder]>, Unreadable> {
        let mut cache = self.cache.lock().await;
        if cache.0.elapsed() >= REREAD_AFTER {
            let file = self.file.clone();
            let holders = tokio::task::spawn_blocking(move || file.list()).await;
            let holders = holders.map_err(|_| Unreadable)?;
            if let (Err(error), Some(_)) = (&holders, &cache.1) {
                tracing::error!("refusing every token: {error}");
            }
            *cache = (Instant::now(), holders.ok().map(Arc::from));
        }
        cache.1.clone().ok_or(Unreadable)
    }

    /// The holder of `token`. Every entry is compared, each in constant time.
    pub async fn holder(&self, token: &str) -> Result<Option<Holder>, Unreadable> {
        let (holders, hash) = (self.holders().await?, hash(token));
        let matching = holders.iter().filter(|h| bool::from(h.hash.ct_eq(&hash)));
        Ok(matching.fold(None, |_, holder| Some(holder.clone())))
    }
}
