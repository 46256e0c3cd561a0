//! `tenfold autoscale`: rent and give back machines as the coordinator wants workers.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use tenfold_autoscale::{Autoscaler, Commands, Limits, Prefix, Settings};
use tenfold_common::ids::ProofKind;
use tenfold_coordinator::tokens::Role;

use crate::exit::WrongFlags;
use crate::flags::{ConnectionFlags, KINDS, Time};
use crate::runtime::{block_on, stop_on_signal};
use crate::token_check;

#[derive(clap::Args)]
pub struct Args {
    /// The fewest machines to keep
    #[arg(long, value_name = "N", default_value_t = 0)]
    min: usize,

    /// The most machines, counting those that start or leave. With 0, give all back and exit
    #[arg(long, value_name = "N")]
    max: usize,

    /// A shell command that rents a machine, starts a worker called $TENFOLD_NAME on it, and returns
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    up: String,

    /// A shell command that gives back $TENFOLD_NAME, and succeeds if there is no such machine.
    /// $TENFOLD_MACHINE_ID is the last line that --up printed
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    down: String,

    /// How long a machine stays after it was last wanted
    #[arg(long, value_name = "TIME", default_value = "15m")]
    hold: Time,

    /// Give a machine back if its worker is not ready after this long. A command may run for half of it
    #[arg(long, value_name = "TIME", default_value = "30m")]
    start_timeout: Time,

    /// Give a machine back once its worker has been gone, or on probation, for this long
    #[arg(long, value_name = "TIME", default_value = "3m")]
    lost_after: Time,

    /// How often to ask the coordinator
    #[arg(long, value_name = "TIME", default_value = "5s")]
    interval: Time,

    #[arg(
        long,
        value_name = "KINDS",
        value_delimiter = ',',
        default_value = ProofKind::PoRep.name(),
        help = format!("The kinds that the machines prove, with commas between them: {KINDS}")
    )]
    kind: Vec<ProofKind>,

    /// How the machines' names begin. Give each autoscaler of a cluster its own
    #[arg(long, value_name = "WORD", default_value = "auto")]
    prefix: Prefix,

    /// Where the machines are recorded. It must outlast a restart
    #[arg(long, value_name = "DIR", default_value = "tenfold-autoscale")]
    state_dir: PathBuf,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.min > args.max {
        return Err(WrongFlags("--min must not be more than --max").into());
    }
    let client = args.connection.client()?;
    let settings = Settings {
        limits: Limits {
            min: args.min,
            max: args.max,
            hold: args.hold.0,
            start_timeout: args.start_timeout.0,
            lost_after: args.lost_after.0,
            interval: args.interval.0,
        },
        commands: Commands {
            up: args.up,
            down: args.down,
        },
        kinds: args.kind,
        prefix: args.prefix,
        state_dir: args.state_dir,
    };
    let autoscaler = Autoscaler::new(client.clone(), settings)?;
    block_on(async {
        // A viewer's token would do for renting machines, but could then drain none of them.
        if let Err(fault) = token_check::check(&client, Role::Admin).await {
            if fault.is_the_tokens() {
                return Err(fault.into());
            }
            tracing::warn!("waiting for a coordinator: {fault}");
            token_check::check_once_reachable(&client, Role::Admin).await?;
        }
        Ok(autoscaler.run(stop_on_signal()?).await?)
    })
}
