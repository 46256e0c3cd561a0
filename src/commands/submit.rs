//! `tenfold submit`: send inputs, and perhaps wait for their proofs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, stream};
use indicatif::MultiProgress;
use serde_json::json;
use tenfold_client::{Client, ClientError, Input, NoProof};
use tenfold_common::api::{
    Feature, JobDetails, JobState, JobView, ProofFormat, SubmitOptions, SubmitQuery,
};
use tenfold_common::ids::{JobId, Label};
use tenfold_common::text::{describe, plain};
use tenfold_common::time::Moment;

use crate::exit::WrongFlags;
use crate::files::{self, Destination};
use crate::flags::{ClaimFlags, ClientFlags, FormatFlag, PriorityFlag};
use crate::output;
use crate::progress::{JobBar, JobLog};
use crate::runtime::block_on;

const PARALLEL_UPLOADS: usize = 4;

/// How many jobs are watched at once. The rest are already submitted, and mostly finish later.
const PARALLEL_WAITS: usize = 16;

/// How often a file is submitted again during the wait for its job.
const RESUBMISSIONS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The inputs, of any kind and in any form, plain or compressed with gzip or zstd; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Wait until the jobs end
    #[arg(long)]
    wait: bool,

    /// Wait, and write the proof here; - is standard output. For several files, this is a folder
    ///
    /// A proof in a folder is called FILE.proof, or JOB.proof if two files have one name.
    #[arg(short, long, value_name = "PROOF")]
    output: Option<PathBuf>,

    /// Text to store with each new job, which `status` shows
    #[arg(long, value_name = "TEXT")]
    label: Option<Label>,

    /// When the proofs are wanted, such as 30m or 2027-01-31T12:00:00Z. A job that would be late goes before your others
    #[arg(long, value_name = "TIME")]
    wanted_by: Option<Moment>,

    #[command(flatten)]
    urgency: PriorityFlag,
    #[command(flatten)]
    claims: ClaimFlags<String, String>,
    #[command(flatten)]
    wanted: FormatFlag,

    /// Print a line of JSON for each file: its job, or the error
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client: ClientFlags,
}

/// Where proofs go.
enum Target<'a> {
    Nowhere,
    File(&'a Path),
    Folder { path: &'a Path, by_job: bool },
}

impl<'a> Target<'a> {
    /// Checks that the target can be written, so that a bad path is found before anything is submitted.
    fn of(args: &'a Args) -> anyhow::Result<Self> {
        let Some(path) = args.output.as_deref() else {
            return Ok(Self::Nowhere);
        };
        let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if files::is_standard(path) {
            let is_only_output = args.files.len() == 1 && !args.json;
            ensure!(
                is_only_output,
                WrongFlags("-o - takes one file, and no --json")
            );
        }
        if args.files.len() == 1 && !is_folder {
            return Destination::new(path).map(|_| Self::File(path));
        }
        let usable = std::fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path));
        usable.with_context(|| format!("cannot write into the folder {}", path.display()))?;
        let mut names = HashSet::new();
        let is_named =
            |file: &'a PathBuf| !files::is_standard(file) && names.insert(file.file_name());
        Ok(Self::Folder {
            path,
            by_job: !args.files.iter().all(is_named),
        })
    }

    fn path(&self, file: &Path, job: &JobId) -> Option<PathBuf> {
        match *self {
            Self::Nowhere => None,
            Self::File(path) => Some(path.to_owned()),
            Self::Folder { path, by_job } => {
                let name = file.file_name().filter(|_| !by_job);
                let name = name.unwrap_or(job.as_str().as_ref());
                Some(path.join(name).with_added_extension("proof"))
            }
        }
    }
}

/// One file, its job if it has one, and its outcome so far.
struct Entry<'a> {
    file: &'a Path,
    /// What was submitted, in case it must be submitted again.
    input: Option<Input>,
    job: Option<JobDetails>,
    outcome: anyhow::Result<()>,
}

struct Batch<'a> {
    args: &'a Args,
    client: Client,
    target: Target<'a>,
    screen: MultiProgress,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let batch = Batch {
        client: args.client.client()?,
        target: Target::of(&args)?,
        screen: MultiProgress::new(),
        args: &args,
    };
    block_on(batch.run())
}

impl<'a> Batch<'a> {
    /// Submits every file, even if some fail. Returns the error of the first file that failed.
    async fn run(&self) -> anyhow::Result<()> {
        let args = self.args;
        let submissions = stream::iter(&args.files).map(|file| self.submit(file));
        let submissions = submissions.buffered(PARALLEL_UPLOADS);
        let entries: Vec<_> = (submissions.inspect(|entry| self.announce(entry)).collect()).await;

        let endings = stream::iter(entries).map(|entry| self.finish(entry));
        let (mut endings, mut errors) = (endings.buffered(PARALLEL_WAITS), Vec::new());
        while let Some(entry) = endings.next().await {
            if args.json {
                self.screen.suspend(|| output::line(entry.json()))?;
            }
            errors.extend(entry.outcome.err());
        }
        let (failed, all) = (errors.len(), args.files.len());
        match errors.into_iter().next() {
            None => Ok(()),
            Some(error) if all == 1 => Err(error),
            Some(error) => Err(error.context(format!("{failed} of {all} files failed; the first"))),
        }
    }

    async fn submit(&self, file: &'a Path) -> Entry<'a> {
        let submission = async {
            // Read a pipe into memory, since the request may have to be repeated.
            let input = match !files::is_standard(file) && file.is_file() {
                true => Input::File(file.to_owned()),
                false => files::read(file)?.into(),
            };
            Ok((self.send(&input).await?, input))
        };
        let (job, input, outcome) = match submission.await {
            Ok((job, input)) => (Some(job), self.waits().then_some(input), Ok(())),
            Err(error) => (None, None, Err(error)),
        };
        Entry {
            file,
            input,
            job,
            outcome,
        }
    }

    fn waits(&self) -> bool {
        self.args.wait || self.args.output.is_some()
    }

    async fn send(&self, input: &Input) -> Result<JobDetails, ClientError> {
        let claims = &self.args.claims;
        let mut query = SubmitQuery::from(SubmitOptions {
            priority: Some(self.args.urgency.priority),
            miner: claims.miner.clone(),
            sector: claims.sector,
            proof_type: claims.typed.proof_type.clone(),
            // Leave out the default, since an older coordinator refuses this parameter.
            format: Some(self.args.wanted.format)
                .filter(|format| *format != ProofFormat::default()),
        });
        query.label.clone_from(&self.args.label);
        query.wanted_by = self.args.wanted_by;
        let submitted = self.client.submit_query(input, query).await?;
        let job = submitted.job;
        for feature in &submitted.left_out {
            tracing::warn!(job = %job.id, "an option was left out, since the coordinator does not have the feature {feature} on: see `tenfold features`");
        }
        if !submitted.is_new {
            tracing::info!(job = %job.id, "this input was submitted before, and is {}", job.state);
        }
        if job.test_key {
            tracing::warn!(job = %job.id, "a test key is in use: the chain would reject the proof");
        }
        if self.args.label.is_some()
            && !submitted.left_out.contains(&Feature::Labels)
            && submitted.label != self.args.label
        {
            tracing::warn!(job = %job.id, "an existing job keeps its label, so this one is not stored");
        }
        Ok(submitted.details)
    }

    /// Prints a job's id as soon as there is one.
    fn announce(&self, entry: &Entry<'_>) {
        let Some(JobDetails { job, .. }) = &entry.job else {
            return self.log_error(entry);
        };
        let holds_proof = matches!(self.target, Target::File(path) if files::is_standard(path));
        if !self.args.json && !holds_proof {
            let printed = match self.args.files.len() {
                1 => output::line(&job.id),
                _ => output::line(format_args!("{}  {}", job.id, entry.name())),
            };
            if let Err(error) = printed {
                tracing::error!(job = %job.id, "cannot print the job's id: {error}");
            }
        }
    }

    /// Logs a file's error, if there are several files. With only one, `main` prints the error.
    fn log_error(&self, entry: &Entry<'_>) {
        if let Err(error) = &entry.outcome
            && self.args.files.len() > 1
        {
            let (file, error) = (entry.name(), describe(&**error));
            self.screen.suspend(|| tracing::error!("{file}: {error}"));
        }
    }

    async fn finish(&self, mut entry: Entry<'a>) -> Entry<'a> {
        let (file, name) = (entry.file, entry.name());
        let (Some(details), Some(input)) = (&mut entry.job, entry.input.take()) else {
            return entry;
        };
        let ending = async {
            self.wait(details, &input, &name).await?;
            let job = &details.job;
            let path = self.target.path(file, &job.id);
            collect_as(&self.client, job, path.as_deref(), self.args.wanted.format).await
        };
        entry.outcome = ending.await;
        self.log_error(&entry);
        entry
    }

    /// Waits for the job to end. Submits `input` again if the cluster loses the job or its inputs, or
    /// if a bridge with the same token abandons the job.
    async fn wait(
        &self,
        details: &mut JobDetails,
        input: &Input,
        name: &str,
    ) -> Result<(), ClientError> {
        let (bar, mut log) = (JobBar::among(&self.screen, name), JobLog::default());
        let mut resubmissions = 0;
        loop {
            let may_resubmit = resubmissions < RESUBMISSIONS;
            let needs_input =
                |it: &JobDetails| may_resubmit && (it.inputs_lost || it.job.abandoned);
            let watch = |it: &JobDetails| {
                bar.show(&it.job);
                log.note(&it.job);
                needs_input(it)
            };
            let what = match self.client.wait_until(&details.job.id, watch).await {
                Err(error) if may_resubmit && error.is_not_found() => {
                    "the cluster has lost the job"
                }
                Ok(it) if needs_input(&it) && it.job.abandoned => "a bridge abandoned the job",
                Ok(it) if needs_input(&it) => "the cluster has lost the job's inputs",
                ended => return ended.map(|it| *details = it),
            };
            tracing::warn!(job = %details.job.id, "{what}, so it is submitted again");
            *details = self.send(input).await?;
            resubmissions += 1;
        }
    }
}

impl Entry<'_> {
    fn name(&self) -> String {
        plain(&self.file.to_string_lossy(), usize::MAX)
    }

    /// The job's own fields, if there is a job, with `file` and `error`.
    fn json(&self) -> serde_json::Value {
        let mut fields = json!(self.job);
        fields["file"] = json!(self.file.to_string_lossy());
        fields["error"] = json!(self.outcome.as_ref().err().map(|error| describe(&**error)));
        fields
    }
}

/// Waits for a job to end, and shows its progress meanwhile.
pub async fn wait(client: &Client, id: &JobId) -> anyhow::Result<JobView> {
    let bar = JobBar::only();
    Ok(client.wait(id, |job| bar.show(job)).await?)
}

/// Takes a job that has ended. Fails if it has no proof, and otherwise writes that to `path`, if given.
pub async fn collect(client: &Client, job: &JobView, path: Option<&Path>) -> anyhow::Result<()> {
    collect_as(client, job, path, ProofFormat::Chain).await
}

async fn collect_as(
    client: &Client,
    job: &JobView,
    path: Option<&Path>,
    format: ProofFormat,
) -> anyhow::Result<()> {
    if job.state != JobState::Done {
        return Err(NoProof::of(job).into());
    }
    if let Some(path) = path {
        let (id, proof) = (&job.id, client.proof_as(&job.id, format).await?);
        let written = Destination::new(path).and_then(|destination| destination.write(&proof));
        written.with_context(|| format!("the proof is kept for `tenfold status {id} -o FILE`"))?;
    }
    Ok(())
}
