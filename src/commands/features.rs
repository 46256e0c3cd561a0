//! `tenfold features`: list the coordinator's features, and turn one on.

use crate::flags::ClientFlags;
use crate::output;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the features, and whether each is on (the default)
    List,
    /// Turn a feature on for good. Upgrade every coordinator first
    ///
    /// A coordinator of release 0.1.0 would drop what the feature stores, and nothing shows whether
    /// one is still running.
    Enable {
        /// The feature's name
        name: String,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    let list = block_on(async {
        let list = client.features().await?;
        Ok(match &args.action {
            Some(Action::Enable { name }) if list.features.is_empty() => {
                anyhow::bail!(
                    "cannot turn on {name:?}: this coordinator is too old to have features"
                )
            }
            Some(Action::Enable { name }) => client.enable_feature(name).await?,
            None | Some(Action::List) => list,
        })
    })?;
    if args.json {
        return Ok(output::json(&list.features)?);
    }
    if list.features.is_empty() {
        return Ok(output::line(
            "This coordinator is too old to have features.",
        )?);
    }
    let rows = list.features.into_iter().map(|feature| {
        let state = if feature.enabled { "on" } else { "off" };
        [feature.name, state.to_owned(), feature.description]
    });
    Ok(output::table(["FEATURE", "STATE", "DESCRIPTION"], rows)?)
}
