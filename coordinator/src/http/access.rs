//! Who is calling, and what they may do.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use tenfold_common::api::{CallerDetails, CallerView, TokenLimits};
use tenfold_common::ids::{Account, WorkerId, WorkerName};

use super::connections::{Connection, Serving};
use super::{Api, ApiError};
use crate::fleet::Identity;
use crate::service::Scope;
use crate::sharing::User;
use crate::tokens::Role;

pub(super) struct Caller {
    pub account: Account,
    pub limits: TokenLimits,
    /// Whether it sees only its own business.
    pub is_kept_apart: bool,
    role: Role,
    has_token: bool,
    _connection: Option<Serving>,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, ApiError> {
        let (account, role, limits) = match &api.gate {
            None => {
                let refuse = |foreign| ApiError::new(StatusCode::FORBIDDEN, foreign);
                api.origins.check(&parts.headers).map_err(refuse)?;
                (
                    "anonymous".parse().expect("a valid name"),
                    Role::Admin,
                    TokenLimits::default(),
                )
            }
            Some(gate) => {
                let refuse = |detail: &str| ApiError::new(StatusCode::UNAUTHORIZED, detail);
                let token = bearer(parts);
                let token =
                    token.ok_or_else(|| refuse("send a token: Authorization: Bearer TOKEN"))?;
                let holder = gate.holder(token).await?;
                let holder =
                    holder.ok_or_else(|| refuse("the token is unknown, or has been revoked"))?;
                let limits = holder.limits;
                if let Some(at) = limits
                    .expires
                    .filter(|_| limits.has_expired(api.coordinator.now()))
                {
                    return Err(refuse(&format!("the token expired at {at}")));
                }
                (holder.account, holder.role, limits)
            }
        };
        let connection = parts.extensions.remove::<Arc<Connection>>();
        Ok(Self {
            _connection: connection.map(|connection| connection.serve(&account)),
            account,
            limits,
            is_kept_apart: api.hides_cluster && role == Role::Submitter,
            role,
            has_token: api.gate.is_some(),
        })
    }
}

/// Read the name, role and limits of the caller's token
#[utoipa::path(
    get, path = "/v1/caller", tag = "service", operation_id = "read_caller",
    responses((status = 200, description = "The caller", body = CallerDetails)),
)]
pub(super) async fn describe(caller: Caller) -> Json<CallerDetails> {
    let mut details = CallerDetails::from(CallerView {
        account: caller.has_token.then_some(caller.account),
        role: caller.role.to_string(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
    });
    (details.limits, details.cluster_hidden) = (caller.limits, caller.is_kept_apart);
    Json(details)
}

fn bearer(parts: &Parts) -> Option<&str> {
    let value = parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Caller {
    /// Whose share its requests use.
    pub fn user(&self) -> User {
        self.has_token.then(|| self.account.clone())
    }

    /// Admits an admin, and any of `roles`.
    pub fn require(&self, roles: &[Role]) -> Result<(), ApiError> {
        if self.role == Role::Admin || roles.contains(&self.role) {
            return Ok(());
        }
        let detail = format!("a token with the role {} may not do this", self.role);
        Err(ApiError::new(StatusCode::FORBIDDEN, detail))
    }

    /// The jobs that it may touch, if it is an admin or has one of `roles`.
    pub fn scope(&self, roles: &[Role]) -> Result<Scope<'_>, ApiError> {
        self.require(roles)?;
        Ok(match self.role {
            Role::Submitter => Scope::Own(&self.account),
            _ => Scope::All,
        })
    }

    /// Its identity as the worker called `name`.
    pub fn worker(&self, name: &WorkerName) -> Result<Identity, ApiError> {
        self.require(&[Role::Worker])?;
        let mut account = self.account.clone();
        if !self.has_token {
            // Without tokens, names are all there is to tell workers apart.
            let own = format!("{account}-{}", WorkerId::derive(&account, name));
            account = own.parse().expect("a valid name");
        }
        Ok(Identity::new(account, name.clone()))
    }
}
