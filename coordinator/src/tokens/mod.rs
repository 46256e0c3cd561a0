//! Bearer tokens. They are kept in a file, or in the cluster's state, and only ever as hashes.

mod edit;
mod file;
mod format;
mod gate;
mod limits_file;
mod replace;

use rand::Rng;
use rand::rngs::OsRng;
use serde::{Deserialize, Serialize};
pub use tenfold_common::api::Role;
use tenfold_common::api::{TokenLimits, TokenSource, TokenView};
use tenfold_common::ids::Account;
use tenfold_common::secret::Secret;

pub(crate) use self::edit::Edit;
pub use self::file::{TokenError, TokenFile};
pub(crate) use self::gate::Gate;

/// One secret of a token: who holds it, and with what role. A token has two during a rotation.
#[derive(Clone, Debug)]
pub struct Holder {
    /// The token's name, which its jobs show as their submitter. Jobs and workers belong to the
    /// name, so they remain if the token is revoked and a new one is created under that name.
    pub account: Account,
    /// What the token may do.
    pub role: Role,
    /// What it is limited to.
    pub limits: TokenLimits,
    hash: Hash,
}

type Hash = [u8; 32];

/// A [`Holder`] in the state. Its fields' names are a stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredHolder {
    name: Account,
    role: Role,
    limits: TokenLimits,
    #[serde(with = "hex")]
    hash: Hash,
}

impl From<Holder> for StoredHolder {
    fn from(
        Holder {
            account,
            role,
            limits,
            hash,
        }: Holder,
    ) -> Self {
        Self {
            name: account,
            role,
            limits,
            hash,
        }
    }
}

impl From<StoredHolder> for Holder {
    fn from(
        StoredHolder {
            name,
            role,
            limits,
            hash,
        }: StoredHolder,
    ) -> Self {
        Self {
            account: name,
            role,
            limits,
            hash,
        }
    }
}

/// Tokens are 256 random bits, so a fast hash is enough.
fn hash(token: &str) -> Hash {
    *blake3::hash(token.as_bytes()).as_bytes()
}

pub(crate) fn new_secret() -> Secret {
    format!("tenfold_{}", hex::encode(OsRng.r#gen::<[u8; 32]>())).into()
}

/// One view for each name, in the holders' order.
fn views(holders: &[Holder], source: TokenSource) -> Vec<TokenView> {
    let mut views = Vec::<TokenView>::new();
    for holder in holders {
        let is_same =
            |view: &&mut TokenView| (&view.name, view.role) == (&holder.account, holder.role);
        match views.iter_mut().find(is_same) {
            Some(view) => view.rotating = true,
            None => views.push(TokenView::new(
                holder.account.clone(),
                holder.role,
                holder.limits.clone(),
                source,
            )),
        }
    }
    views
}
