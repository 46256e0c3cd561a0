//! `tenfold tokens`: edit the file of access tokens that coordinators read.

use anyhow::Context;
use tenfold_common::ids::Account;
use tenfold_coordinator::tokens::Role;

use crate::flags::TokensFlag;
use crate::output;

#[derive(clap::Args)]
#[command(mut_arg("tokens", |flag| flag.global(true).help("The token file. Coordinators see a change within a second")))]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    tokens: TokensFlag,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it. Only its hash is kept
    Create {
        /// The token's name. For a submitter's token, it is the submitter that its jobs show
        name: Account,

        /// submitter, worker, viewer or admin
        #[arg(long)]
        role: Role,
    },
    /// List the tokens' names and roles
    List,
    /// Remove a token
    Revoke {
        /// The token's name
        name: Account,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let file = (args.tokens.file()).context("name the token file with --tokens FILE")?;
    match args.action {
        Action::Create { name, role } => output::line(file.create(name, role)?.expose())?,
        Action::Revoke { name } => file.revoke(&name)?,
        Action::List => {
            let rows = file.list()?.into_iter();
            let rows = rows.map(|holder| [holder.account.to_string(), holder.role.to_string()]);
            output::table(["NAME", "ROLE"], rows)?;
        }
    }
    Ok(())
}
