//! Who is calling, and what they may do.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use tenfold_common::api::CallerView;
use tenfold_common::ids::{Account, WorkerId, WorkerName};

use super::{Api, ApiError};
use crate::fleet::Identity;
use crate::service::Scope;
use crate::tokens::Role;

pub(super) struct Caller {
    pub account: Account,
    role: Role,
    has_token: bool,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, ApiError> {
        let Some(gate) = &api.gate else {
            // Any web page can make a browser send a request to an open port on loopback.
            let site = parts.headers.get("sec-fetch-site");
            if site.is_some_and(|site| site != "same-origin" && site != "none") {
                let detail = "a request from another web site needs a token";
                return Err(ApiError::new(StatusCode::FORBIDDEN, detail));
            }
            return Ok(Self {
                account: "anonymous".parse().expect("a valid name"),
                role: Role::Admin,
                has_token: false,
            });
        };
        let refuse = |detail| ApiError::new(StatusCode::UNAUTHORIZED, detail);
        let token =
            bearer(parts).ok_or_else(|| refuse("send a token: Authorization: Bearer TOKEN"))?;
        let holder = gate.holder(token).await?;
        let holder = holder.ok_or_else(|| refuse("the token is unknown, or has been revoked"))?;
        Ok(Self {
            account: holder.account,
            role: holder.role,
            has_token: true,
        })
    }
}

/// Read the name and role of the caller's token
#[utoipa::path(
    get, path = "/v1/caller", tag = "service", operation_id = "read_caller",
    responses((status = 200, description = "The caller", body = CallerView)),
)]
pub(super) async fn describe(caller: Caller) -> Json<CallerView> {
    Json(CallerView {
        account: caller.has_token.then_some(caller.account),
        role: caller.role.to_string(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
    })
}

fn bearer(parts: &Parts) -> Option<&str> {
    let value = parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Caller {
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
