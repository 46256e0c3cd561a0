//! The route that accepts a job.

use std::time::Instant;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use tenfold_common::api::{JobDetails, SubmitOptions, SubmitQuery};
use tenfold_common::ids::{Label, Lane};
use tenfold_common::time::Moment;

use super::access::Caller;
use super::extract::Query;
use super::jobs::Binary;
use super::{Api, ApiError, Shared};
use crate::intake::{Checked, Fate, IntakeError, Sender, Upload};
use crate::job::JobRequest;
use crate::tokens::Role;
use crate::{Error, Origin, accounts};

/// Submit a job
///
/// The kind of proof is recognised from the content. The same content from the same token is the same job, whatever its form.
#[utoipa::path(
    post, path = "/v1/jobs", tag = "jobs", operation_id = "submit_job",
    params(
        SubmitOptions,
        ("label" = Option<Label>, Query, description = "Text to store with the job. It needs the feature `labels`"),
        ("wanted_by" = Option<Moment>, Query, description = "When the proof is wanted. It orders the submitter's own work, and needs the feature `accounts`"),
    ),
    request_body(
        content = inline(Binary), content_type = "application/octet-stream",
        description = "A C1, or the input of another kind, in any form, plain or in gzip or zstd. Its Content-Type is ignored",
    ),
    responses(
        (status = 202, description = "A new job", body = JobDetails,
            headers(("Location" = String, description = "The job's path"))),
        (status = 200, description = "The job that exists", body = JobDetails,
            headers(("Location" = String, description = "The job's path"))),
        (status = 400, description = "The input or the query is wrong"),
        (status = 403, description = "The token's role or one of its limits does not allow it"),
        (status = 408, description = "The body arrived too slowly"),
        (status = 409, description = "An option needs a feature that is off"),
        (status = 413, description = "The body is too large, as sent or decompressed"),
        (status = 422, description = "The coordinator lacks a key that this input needs"),
        (status = 429, description = "The token has too many unfinished jobs or uploads. See `Retry-After`"),
    ),
)]
pub(super) async fn submit(
    State(api): Shared,
    caller: Result<Caller, ApiError>,
    query: Result<Query<SubmitQuery>, ApiError>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    // This comes before any refusal. Dropping it drains the body, so that the refusal reaches a client
    // that is still sending.
    let upload = Upload::new(&headers, body);
    let caller = caller?;
    caller.require(&[Role::Submitter])?;
    let Query(query) = query?;
    let accepted = accept(&api, &caller, upload, query).await;
    let (job, is_new) = accepted.inspect_err(|refusal| refusal.log_for(&caller.account))?;
    let status = if is_new {
        StatusCode::ACCEPTED
    } else {
        StatusCode::OK
    };
    let location = [(header::LOCATION, format!("/v1/jobs/{}", job.job.id))];
    Ok((status, location, Json(caller.may_see(job))))
}

/// Returns the input's job, and whether it is new.
async fn accept(
    api: &Api,
    caller: &Caller,
    upload: Upload,
    query: SubmitQuery,
) -> Result<(JobDetails, bool), ApiError> {
    api.coordinator.require(&query.features()).await?;
    let checked = receive(api, caller, upload, &query.options).await?;

    let (circuit, asked) = (
        &checked.submission.circuit,
        query.options.priority.unwrap_or_default(),
    );
    accounts::admit_origin(&caller.limits, checked.origin, circuit.kind())?;
    let request = JobRequest {
        submitter: caller.account.clone(),
        priority: accounts::priority(&caller.limits, asked, circuit.lane())?,
        label: query.label,
        intake: checked.took,
        origin: checked.origin,
        wanted_by: query.wanted_by,
        limits: caller.limits.clone(),
    };
    let storing = Instant::now();
    let submitted = api.coordinator.submit(&request, &checked.submission).await;
    let record = |fate| (api.intake.repeats).record(&caller.account, checked.fingerprint, fate);
    match submitted {
        Ok((_, true)) => record(Fate::NewJob),
        Ok((_, false)) => record(Fate::Repeat),
        Err(Error::Quota { .. }) => record(Fate::OverQuota),
        Err(_) => {}
    }
    let (job, is_new) = submitted?;
    let (upload, check, store) = (checked.received_in, checked.took, storing.elapsed());
    tracing::debug!(job = %job.job.id, ?upload, ?check, ?store, "submission answered");
    Ok((job, is_new))
}

/// Receives and checks the body, unless the token's limits refuse it before that.
async fn receive(
    api: &Api,
    caller: &Caller,
    upload: Upload,
    options: &SubmitOptions,
) -> Result<Checked, ApiError> {
    let (account, limits) = (&caller.account, &caller.limits);
    if let Some(miner) = Origin::given_in(options).miner {
        accounts::admit_miner(limits, miner)?;
    }
    let sender = Sender {
        account,
        user: &caller.user(),
        full_quota: match api.intake.repeats.is_paused(account) {
            true => api.coordinator.full_quota((account, limits)).await?,
            false => None,
        },
        no_sealing: accounts::priority(limits, options.priority.unwrap_or_default(), Lane::Sealing)
            .err(),
    };
    let size = upload.declared.unwrap_or(0);
    let checked = api.intake.check(upload, sender, options.clone()).await;
    if let Err(IntakeError::Disk(_)) = checked {
        api.coordinator.health.disk.refused(size);
    }
    Ok(checked?)
}
