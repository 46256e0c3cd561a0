//! Where the tokens are kept.

use tenfold_client::Client;
use tenfold_common::api::{NewToken, SecretAge, TokenLimits, TokenView};
use tenfold_common::ids::Account;
use tenfold_common::secret::Secret;
use tenfold_coordinator::tokens::TokenFile;

pub enum Store {
    File(TokenFile),
    /// In the cluster's state, which this admin's client reaches.
    Cluster(Client),
}

impl Store {
    pub async fn list(&self) -> anyhow::Result<Vec<TokenView>> {
        Ok(match self {
            Self::File(file) => file.views()?,
            Self::Cluster(client) => client.tokens().await?,
        })
    }

    pub async fn create(&self, token: &NewToken) -> anyhow::Result<Secret> {
        Ok(match self {
            Self::File(file) => file.create_token(token)?,
            Self::Cluster(client) => client.create_token(token).await?,
        })
    }

    pub async fn set_limits(&self, name: &Account, limits: &TokenLimits) -> anyhow::Result<()> {
        match self {
            Self::File(file) => Ok(file.set_limits(name, limits)?),
            Self::Cluster(client) => Ok(client.set_limits(name, limits).await?),
        }
    }

    pub async fn rotate(&self, name: &Account) -> anyhow::Result<Secret> {
        Ok(match self {
            Self::File(file) => file.rotate(name)?,
            Self::Cluster(client) => client.rotate_token(name).await?,
        })
    }

    pub async fn drop_secret(&self, name: &Account, age: SecretAge) -> anyhow::Result<()> {
        match self {
            Self::File(file) => Ok(file.drop_secret(name, age)?),
            Self::Cluster(client) => Ok(client.drop_secret(name, age).await?),
        }
    }

    pub async fn revoke(&self, name: &Account) -> anyhow::Result<()> {
        match self {
            Self::File(file) => Ok(file.revoke(name)?),
            Self::Cluster(client) => Ok(client.revoke_token(name).await?),
        }
    }
}
