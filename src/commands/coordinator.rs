//! `tenfold coordinator`: one of a cluster's coordinators.

use std::sync::Arc;

use tenfold_common::objects::Bucket;
use tenfold_common::queue::AmqpQueue;
use tenfold_common::secret::Secret;
use tenfold_coordinator::state::RedisState;
use tenfold_coordinator::{Coordinator, Parts, Server};
use tenfold_engine::Verifiers;
use tenfold_engine::fetch::verifying_files;
use url::Url;

use crate::flags::{
    ApiFlags, BrokerFlag, CircuitListFlags, FetchFlags, KINDS, KeyFlags, PolicyFlags,
};
use crate::runtime::{block_on, stop_on_signal};

#[derive(clap::Args)]
#[command(
    mut_arg("kind", |flag| flag.default_value(None).help(format!("The kinds whose verifying keys it must have, and fetches: {KINDS}. It also accepts any other kind whose key is in the folder [default: porep, unless the folder has only other kinds]"))),
    mut_arg("sector_size", |flag| flag.help("The sector sizes to accept [default: all whose verifying keys are in the folder]"))
)]
pub struct Args {
    #[command(flatten)]
    broker: BrokerFlag,

    /// Redis: `redis[s]://USER:PASSWORD@HOST:PORT/DB`
    ///
    /// Through Sentinel: `redis[s]+sentinel://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME/DB`
    #[arg(
        long,
        env = "TENFOLD_REDIS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    redis_url: Secret,

    /// The object store: `s3://BUCKET/PREFIX` or a folder. `gs://` and `az://` are untried
    ///
    /// Credentials, the region and the endpoint come from the provider's usual variables, such as
    /// AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT.
    #[arg(
        long,
        env = "TENFOLD_STORE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    store_url: Secret,

    /// The S3 endpoint as workers reach it, if that differs from the coordinator's
    #[arg(long, env = "TENFOLD_STORE_PUBLIC_ENDPOINT", value_name = "URL")]
    store_public_endpoint: Option<Url>,

    #[command(flatten)]
    circuits: CircuitListFlags,
    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    fetch: FetchFlags,
    #[command(flatten)]
    api: ApiFlags,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut server_options = args.api.server(std::env::temp_dir())?;
    let mut policy = args.policy.policy()?;
    policy.expected_kinds = args.circuits.proof_kinds();
    let mut bucket_options = args.fetch.bucket_options();
    block_on(async {
        let stop = stop_on_signal()?;
        if let Some(source) = args.fetch.source(&args.circuits)? {
            let files = verifying_files(&args.circuits.named());
            let fetching = source.fetch(&args.keys, &files);
            let Some(fetched) = stop.run_until_cancelled(fetching).await else {
                return Ok(());
            };
            fetched?;
        }
        bucket_options.public_endpoint = args.store_public_endpoint;
        let parts = Parts {
            queue: Arc::new(AmqpQueue::new(&args.broker.amqp_url)?),
            state: Arc::new(RedisState::new(&args.redis_url)?),
            objects: Arc::new(Bucket::open(&args.store_url, &bucket_options)?),
            circuits: Arc::new(verifiers(&args.circuits, &args.keys)?),
        };
        server_options.keys = args.keys.mirror(args.fetch.named_sources())?;
        let coordinator = Arc::new(Coordinator::new(parts, policy)?);
        Server::bind(coordinator, server_options)
            .await?
            .run(stop)
            .await;
        Ok(())
    })
}

/// The verifiers of every circuit that a coordinator without a prover should accept.
pub fn verifiers(circuits: &CircuitListFlags, keys: &KeyFlags) -> anyhow::Result<Verifiers> {
    let keys = keys.key_dir();
    let [required, optional] = circuits.to_accept(&keys)?;
    Ok(Verifiers::load_with_optional(&keys, &required, &optional)?)
}
