//! The changes that an admin makes to a token, wherever it is kept. All of it is pure.

use tenfold_common::api::{Role, SecretAge, TokenLimits};
use tenfold_common::ids::Account;
use tenfold_common::secret::Secret;
use tenfold_common::time::{Moment, Timestamp};

use super::{Holder, hash};
use crate::Error;

pub(crate) enum Edit {
    Create(Role, TokenLimits, Secret),
    SetLimits(TokenLimits),
    /// Begins a rotation.
    AddSecret(Secret),
    /// Ends one.
    DropSecret(SecretAge),
    Revoke,
}

impl Edit {
    /// The holders of `name` after this change, given its `own` before. The oldest comes first.
    pub fn apply(
        &self,
        name: &Account,
        mut own: Vec<Holder>,
        now: Timestamp,
    ) -> Result<Vec<Holder>, Error> {
        let conflict = |text: &str| Err(Error::Conflict(text.replace("NAME", name.as_str())));
        match (self, &own[..]) {
            (Self::Create(role, limits, secret), []) => {
                if limits.has_expired(now) {
                    return Err(Error::Invalid("expires is in the past".into()));
                }
                own.push(Holder {
                    account: name.clone(),
                    role: *role,
                    limits: settled(limits, *role, now)?,
                    hash: hash(secret.expose()),
                });
            }
            (Self::Create(..), _) => return conflict("there is already a token called NAME"),
            (_, []) => return Err(Error::Missing(format!("token called {name}"))),
            (Self::SetLimits(limits), _) => {
                for holder in &mut own {
                    holder.limits = settled(limits, holder.role, now)?;
                }
            }
            (Self::AddSecret(secret), [only]) => own.push(Holder {
                hash: hash(secret.expose()),
                ..only.clone()
            }),
            (Self::AddSecret(_), _) => {
                return conflict(
                    "NAME has two secrets already: finish or undo that rotation first",
                );
            }
            (Self::DropSecret(_), [_]) => {
                return conflict("NAME has only one secret, so it is not being rotated");
            }
            (Self::DropSecret(SecretAge::Old), _) => drop(own.remove(0)),
            (Self::DropSecret(SecretAge::New), _) => drop(own.pop()),
            (Self::Revoke, _) => own.clear(),
        }
        Ok(own)
    }
}

/// The limits as they are kept, with a fixed time of expiry.
fn settled(limits: &TokenLimits, role: Role, now: Timestamp) -> Result<TokenLimits, Error> {
    limits.check(role).map_err(Error::Invalid)?;
    let mut limits = limits.clone();
    limits.expires = limits.expires.map(|it| Moment::At(it.after(now)));
    Ok(limits)
}
