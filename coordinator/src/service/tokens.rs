//! The tokens that are kept in the state. They are all in one record, which each coordinator rereads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenfold_common::api::Feature;
use tenfold_common::ids::Account;

use super::Coordinator;
use crate::Error;
use crate::records::{Entries, Record};
use crate::tokens::{Edit, Holder, StoredHolder};

/// The id of the one [`Tokens`] record.
const ID: &str = "all";

/// The most secrets that the record holds.
const MAX_SECRETS: usize = 4096;

/// Its fields' names are a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Tokens {
    /// One entry for each secret, the oldest first.
    holders: Vec<StoredHolder>,
}

impl Tokens {
    fn of(holders: impl IntoIterator<Item = Holder>) -> Self {
        let holders = holders.into_iter().map(Into::into).collect();
        Self { holders }
    }

    fn into_holders(self) -> impl Iterator<Item = Holder> {
        self.holders.into_iter().map(Into::into)
    }
}

impl Record for Tokens {
    const KIND: &'static str = "tokens";

    fn entries(&self) -> Entries {
        Entries::default()
    }
}

impl Coordinator {
    /// The tokens in the state. If it has lost their record, those that were `known` are put back.
    pub(crate) async fn stored_tokens(&self, known: &[Holder]) -> Result<Arc<[Holder]>, Error> {
        let mut tokens = self.records.get::<Tokens>(&ID).await?;
        if tokens.is_none() && !known.is_empty() {
            tracing::warn!(
                "the state store has lost the tokens, so they are put back as they were last read"
            );
            let restore = |slot: &mut Option<Tokens>| {
                slot.get_or_insert_with(|| Tokens::of(known.to_vec()));
            };
            tokens = self.update(&ID, None, restore).await?.after;
        }
        Ok(tokens.unwrap_or_default().into_holders().collect())
    }

    pub(crate) async fn edit_token(&self, name: &Account, edit: &Edit) -> Result<(), Error> {
        self.require(&[Feature::Accounts]).await?;
        let change = |slot: &mut Option<Tokens>| {
            let before = slot.clone().unwrap_or_default().into_holders();
            let (own, mut all): (Vec<_>, Vec<_>) = before.partition(|it| it.account == *name);
            all.extend(edit.apply(name, own, self.now())?);
            if all.len() > MAX_SECRETS {
                return Err(Error::Conflict(format!(
                    "the state holds {MAX_SECRETS} secrets, which is the limit: revoke some"
                )));
            }
            *slot = Some(Tokens::of(all));
            Ok(())
        };
        self.update(&ID, None, change).await?.value
    }
}
