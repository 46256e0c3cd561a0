//! The API's description. Routes and types describe themselves, and this adds what they share.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use tenfold_common::api::{Problem, ProofFormat, SecretAge, UsageFormat};
use tenfold_common::ids::{ProofKind, ShortJobId};
use tenfold_common::time::Moment;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, Response};
use utoipa::{OpenApi, ToSchema};

use super::Shared;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "tenfold",
        description = "Send the vanilla proofs of a Filecoin seal, SnapDeals update or PoSt, and get \
            its proof. Every request about a job is safe to repeat. A coordinator that runs without tokens \
            asks for none.",
    ),
    components(schemas(Problem, ProofFormat, ProofKind, Moment, ShortJobId, SecretAge, UsageFormat)),
    security(("token" = [])),
)]
pub(super) struct Outline;

/// This document
#[utoipa::path(
    get, path = "/openapi.json", tag = "service", operation_id = "describe_api", security(()),
    responses((status = 200, description = "OpenAPI 3.1", body = Object)),
)]
pub(super) async fn document(State(api): Shared) -> impl IntoResponse {
    let kind = [(header::CONTENT_TYPE, "application/json")];
    (kind, api.description.clone())
}

/// Finishes the document that the routes have filled in.
pub(super) fn complete(mut document: openapi::OpenApi) -> String {
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build();
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(bearer));
    for item in document.paths.paths.values_mut() {
        let operations = [
            &mut item.get,
            &mut item.post,
            &mut item.put,
            &mut item.delete,
        ];
        operations.into_iter().flatten().for_each(add_errors);
    }
    document.to_pretty_json().expect("it is plain data")
}

/// Adds the errors that come from reading a request, and gives every error its body.
fn add_errors(operation: &mut Operation) {
    let needs_token = operation.security.is_none();
    let has = |place: ParameterIn| {
        let mut parameters = operation.parameters.iter().flatten();
        parameters.any(|parameter| matches!(parameter, RefOr::T(p) if p.parameter_in == place))
    };
    let shared = [
        (has(ParameterIn::Query), "400", "The query is wrong"),
        (needs_token, "401", "The token is missing or unknown"),
        (needs_token, "403", "The token has the wrong role"),
        (has(ParameterIn::Path), "404", "There is no such thing"),
        (needs_token, "503", "A service is away. See `Retry-After`"),
    ];
    let responses = &mut operation.responses.responses;
    for (_, status, description) in shared.into_iter().filter(|(applies, ..)| *applies) {
        let response = Response::new(description).into();
        responses.entry(status.to_owned()).or_insert(response);
    }
    for (_, response) in responses.range_mut("400".to_owned()..) {
        if let RefOr::T(response) = response {
            let problem = Content::new(Some(Ref::from_schema_name(Problem::name())));
            let kind = "application/problem+json".to_owned();
            response.content.insert(kind, problem.into());
        }
    }
}
