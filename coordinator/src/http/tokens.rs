//! The routes by which an admin manages the tokens in the cluster's state.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenfold_common::api::{IssuedToken, NewToken, Role, SecretAge, TokenLimits, TokenList};
use tenfold_common::ids::Account;
use tenfold_common::time::Moment;

use super::access::Caller;
use super::extract::{JsonBody, Path};
use super::{Api, ApiError, Shared};
use crate::tokens::{Edit, Gate, new_secret};

fn gate<'a>(api: &'a Api, caller: &Caller) -> Result<&'a Gate, ApiError> {
    caller.require(&[Role::Admin])?;
    let open = "this coordinator checks no token: start it with --tokens FILE, which holds the first admin";
    (api.gate.as_ref()).ok_or_else(|| ApiError::new(StatusCode::CONFLICT, open))
}

/// Reads a body, and names the field that is wrong. serde alone would take a list for an object, and
/// so `[]` for no limits.
fn read<T: DeserializeOwned>(body: Value) -> Result<T, ApiError> {
    let refuse = |why: String| ApiError::new(StatusCode::BAD_REQUEST, why);
    if body.is_array() || body["limits"].is_array() {
        return Err(refuse("expected an object, and not a list".to_owned()));
    }
    serde_path_to_error::deserialize(body).map_err(|error| refuse(error.to_string()))
}

/// Makes the change, and logs who made it.
async fn edit<'a>(
    api: &'a Api,
    caller: &Caller,
    name: &Account,
    edit: Edit,
) -> Result<&'a Gate, ApiError> {
    let gate = gate(api, caller)?;
    gate.edit(name, &edit).await?;
    let json = |limits: &TokenLimits| {
        let mut kept = limits.clone();
        kept.expires = kept
            .expires
            .map(|it| Moment::At(it.after(api.coordinator.now())));
        serde_json::to_string(&kept).expect("limits are plain data")
    };
    let what = match &edit {
        Edit::Create(role, limits, _) => {
            format!("created as {role}, with the limits {}", json(limits))
        }
        Edit::SetLimits(limits) => format!("given the limits {}", json(limits)),
        Edit::AddSecret(_) => "given a second secret".to_owned(),
        Edit::DropSecret(age) => format!("left without its {age} secret"),
        Edit::Revoke => "revoked".to_owned(),
    };
    tracing::info!(admin = %caller.account, token = %name, "token {what}");
    Ok(gate)
}

/// List the tokens, without their secrets
#[utoipa::path(
    get, path = "/v1/tokens", tag = "tokens", operation_id = "list_tokens",
    responses(
        (status = 200, description = "The tokens", body = TokenList),
        (status = 409, description = "The coordinator checks no token"),
    ),
)]
pub(super) async fn list(State(api): Shared, caller: Caller) -> Result<Json<TokenList>, ApiError> {
    Ok(Json(gate(&api, &caller)?.list().await?))
}

/// Create a token
#[utoipa::path(
    post, path = "/v1/tokens", tag = "tokens", operation_id = "create_token", request_body = NewToken,
    responses(
        (status = 201, description = "Its secret, which is never shown again", body = IssuedToken),
        (status = 400, description = "The body is wrong"),
        (status = 409, description = "The name is taken, or the feature `accounts` is off"),
    ),
)]
pub(super) async fn create(
    State(api): Shared,
    caller: Caller,
    JsonBody(body): JsonBody<Value>,
) -> Result<(StatusCode, Json<IssuedToken>), ApiError> {
    let (token, secret) = (read::<NewToken>(body)?, new_secret());
    edit(
        &api,
        &caller,
        &token.name,
        Edit::Create(token.role, token.limits, secret.clone()),
    )
    .await?;
    Ok((StatusCode::CREATED, Json(secret.into())))
}

/// Replace all of a token's limits
#[utoipa::path(
    put, path = "/v1/tokens/{name}/limits", tag = "tokens", operation_id = "set_limits",
    params(("name" = Account, Path)), request_body = TokenLimits,
    responses(
        (status = 200, description = "The tokens", body = TokenList),
        (status = 400, description = "The body is wrong"),
        (status = 409, description = "The token is in the file"),
    ),
)]
pub(super) async fn set_limits(
    State(api): Shared,
    caller: Caller,
    Path(name): Path<Account>,
    JsonBody(body): JsonBody<Value>,
) -> Result<Json<TokenList>, ApiError> {
    let gate = edit(&api, &caller, &name, Edit::SetLimits(read(body)?)).await?;
    Ok(Json(gate.list().await?))
}

/// Begin a rotation, by giving a token a second secret
#[utoipa::path(
    post, path = "/v1/tokens/{name}/secrets", tag = "tokens", operation_id = "add_secret",
    params(("name" = Account, Path)),
    responses(
        (status = 201, description = "The secret, which is never shown again", body = IssuedToken),
        (status = 409, description = "The token has two already, or is in the file"),
    ),
)]
pub(super) async fn add_secret(
    State(api): Shared,
    caller: Caller,
    Path(name): Path<Account>,
) -> Result<(StatusCode, Json<IssuedToken>), ApiError> {
    let secret = new_secret();
    edit(&api, &caller, &name, Edit::AddSecret(secret.clone())).await?;
    Ok((StatusCode::CREATED, Json(secret.into())))
}

/// End a rotation, by dropping one of a token's two secrets
#[utoipa::path(
    delete, path = "/v1/tokens/{name}/secrets/{age}", tag = "tokens", operation_id = "drop_secret",
    params(("name" = Account, Path), ("age" = SecretAge, Path)),
    responses(
        (status = 200, description = "The tokens", body = TokenList),
        (status = 409, description = "The token has only one, or is in the file"),
    ),
)]
pub(super) async fn drop_secret(
    State(api): Shared,
    caller: Caller,
    Path((name, age)): Path<(Account, SecretAge)>,
) -> Result<Json<TokenList>, ApiError> {
    let gate = edit(&api, &caller, &name, Edit::DropSecret(age)).await?;
    Ok(Json(gate.list().await?))
}

/// Revoke a token
///
/// Its jobs go on, and its usage stays.
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", tag = "tokens", operation_id = "revoke_token",
    params(("name" = Account, Path)),
    responses(
        (status = 200, description = "The tokens that are left", body = TokenList),
        (status = 409, description = "The token is in the file"),
    ),
)]
pub(super) async fn revoke(
    State(api): Shared,
    caller: Caller,
    Path(name): Path<Account>,
) -> Result<Json<TokenList>, ApiError> {
    let gate = edit(&api, &caller, &name, Edit::Revoke).await?;
    Ok(Json(gate.list().await?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_is_not_taken_for_no_limits() {
        let token = |limits| json!({"name": "acme", "role": "submitter", "limits": limits});
        assert!(read::<NewToken>(token(json!({}))).is_ok());
        assert!(read::<NewToken>(token(json!([]))).is_err());
        assert!(read::<TokenLimits>(json!([])).is_err());
    }
}
