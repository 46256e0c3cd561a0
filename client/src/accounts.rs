//! The routes for those who share a cluster: their tokens, their work and their usage.

use reqwest::{Method, RequestBuilder};
use tenfold_common::api::{
    IssuedToken, NewToken, SecretAge, SubmitterList, SubmitterView, TokenLimits, TokenList,
    TokenView, Usage, UsageQuery,
};
use tenfold_common::ids::Account;
use tenfold_common::secret::Secret;

use crate::response::Reply;
use crate::transport::Request;
use crate::{Client, ClientError};

impl Client {
    /// What was proved, by day. A submitter gets only its own.
    pub async fn usage(&self, query: &UsageQuery) -> Result<Usage, ClientError> {
        let mut query = query.clone();
        query.format = None;
        let build = |request: RequestBuilder| request.query(&query);
        let request = Request::new(Method::GET, "/v1/usage").with(&build);
        Ok(self.call(request, Reply::json).await?)
    }

    /// Each submitter's share and backlog. A submitter gets only its own.
    pub async fn submitters(&self) -> Result<Vec<SubmitterView>, ClientError> {
        let list: SubmitterList = self.fetch(Method::GET, "/v1/submitters").await?;
        Ok(list.submitters)
    }

    /// The tokens that the coordinator accepts. Only an admin may ask for these, or change them.
    pub async fn tokens(&self) -> Result<Vec<TokenView>, ClientError> {
        let list: TokenList = self.fetch(Method::GET, "/v1/tokens").await?;
        Ok(list.tokens)
    }

    /// Creates a token in the cluster's state, and returns its secret.
    pub async fn create_token(&self, token: &NewToken) -> Result<Secret, ClientError> {
        let build = |request: RequestBuilder| request.json(token);
        let request = Request::new(Method::POST, "/v1/tokens").with(&build);
        Ok(self.call(request, Reply::json::<IssuedToken>).await?.secret)
    }

    /// Replaces all of a token's limits.
    pub async fn set_limits(
        &self,
        name: &Account,
        limits: &TokenLimits,
    ) -> Result<(), ClientError> {
        let path = format!("/v1/tokens/{name}/limits");
        let build = |request: RequestBuilder| request.json(limits);
        let request = Request::new(Method::PUT, &path).with(&build);
        Ok(self
            .call(request, Reply::json::<TokenList>)
            .await
            .map(drop)?)
    }

    /// Gives a token a second secret, and returns it. Both work until one is
    /// [dropped](Self::drop_secret).
    pub async fn rotate_token(&self, name: &Account) -> Result<Secret, ClientError> {
        let path = format!("/v1/tokens/{name}/secrets");
        Ok(self.fetch::<IssuedToken>(Method::POST, &path).await?.secret)
    }

    /// Ends a rotation.
    pub async fn drop_secret(&self, name: &Account, age: SecretAge) -> Result<(), ClientError> {
        let path = format!("/v1/tokens/{name}/secrets/{age}");
        self.fetch::<TokenList>(Method::DELETE, &path)
            .await
            .map(drop)
    }

    /// Removes a token. Its jobs go on.
    pub async fn revoke_token(&self, name: &Account) -> Result<(), ClientError> {
        let path = format!("/v1/tokens/{name}");
        self.fetch::<TokenList>(Method::DELETE, &path)
            .await
            .map(drop)
    }
}
