//! `tenfold tokens`: edit the file of access tokens that coordinators read.

use std::path::PathBuf;

use anyhow::Context;
use tenfold_common::ids::Account;
use tenfold_coordinator::tokens::{Role, TokenFile};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// The token file. Coordinators see a change within a second
    #[arg(long, global = true, env = "TENFOLD_TOKENS", value_name = "FILE")]
    tokens: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it. Only its hash is kept
    Create {
        /// Its name, which owns the jobs or workers that use it
        name: Account,

        /// submitter, worker, viewer or admin
        #[arg(long)]
        role: Role,
    },
    /// List the tokens' names and roles
    List,
    /// Remove a token
    Revoke {
        /// Its name
        name: Account,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let file = TokenFile::new(
        args.tokens
            .context("name the token file with --tokens FILE")?,
    );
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
