//! `tenfold tokens`: manage access tokens, in a file or through a coordinator.

mod limits;
mod store;

use anyhow::Context;
use tenfold_common::api::{NewToken, Role, SecretAge, TokenView};
use tenfold_common::ids::Account;
use tenfold_common::time::Timestamp;

use self::limits::{Limit, LimitFlags};
use self::store::Store;
use crate::flags::{ClientFlags, TokensFlag};
use crate::output;
use crate::runtime::block_on;

#[derive(clap::Args)]
#[command(mut_arg("tokens", |flag| flag.global(true).help("Edit this token file [default: the tokens in the cluster's state, with an admin's token]. Coordinators see a change within a second")))]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    tokens: TokensFlag,
    #[command(flatten)]
    client: ClientFlags,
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

        #[command(flatten)]
        limits: LimitFlags,
    },
    /// List the tokens, with their roles and limits
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Change some of a token's limits, and keep the others
    Set {
        /// The token's name
        name: Account,

        #[command(flatten)]
        limits: LimitFlags,

        /// Remove these limits
        #[arg(long, value_name = "LIMITS", value_delimiter = ',')]
        clear: Vec<Limit>,
    },
    /// Give a token a second secret, and print it. Both work until --finish or --undo
    Rotate {
        /// The token's name
        name: Account,

        /// Drop the old secret
        #[arg(long)]
        finish: bool,

        /// Drop the new secret
        #[arg(long, conflicts_with = "finish")]
        undo: bool,
    },
    /// Remove a token. Its jobs go on
    Revoke {
        /// The token's name
        name: Account,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let store = match args.tokens.file() {
        Some(file) => Store::File(file),
        None if args.client.has_token() => Store::Cluster(args.client.client()?),
        None => anyhow::bail!(
            "name the token file with --tokens FILE, or give an admin's token in TENFOLD_TOKEN"
        ),
    };
    block_on(act(&store, args.action))?;
    if let Store::File(file) = store {
        for warning in file.unused_limits()? {
            tracing::warn!("{warning}");
        }
    }
    Ok(())
}

async fn act(store: &Store, action: Action) -> anyhow::Result<()> {
    match action {
        Action::Create { name, role, limits } => {
            let mut token = NewToken::new(name, role);
            limits.apply(&mut token.limits);
            output::line(store.create(&token).await?.expose())?;
        }
        Action::List { json: true } => output::json(&store.list().await?)?,
        Action::List { json: false } => {
            let header = ["NAME", "ROLE", "KEPT IN", "LIMITS"];
            output::table(header, store.list().await?.iter().map(row))?;
        }
        Action::Set {
            name,
            limits,
            clear,
        } => {
            let token = store.list().await?.into_iter().rfind(|it| it.name == name);
            let mut changed = token
                .with_context(|| format!("there is no token called {name}"))?
                .limits;
            limits.replace(&mut changed, &clear)?;
            store.set_limits(&name, &changed).await?;
        }
        Action::Rotate {
            name, finish: true, ..
        } => store.drop_secret(&name, SecretAge::Old).await?,
        Action::Rotate {
            name, undo: true, ..
        } => store.drop_secret(&name, SecretAge::New).await?,
        Action::Rotate { name, .. } => output::line(store.rotate(&name).await?.expose())?,
        Action::Revoke { name } => store.revoke(&name).await?,
    }
    Ok(())
}

fn row(token: &TokenView) -> [String; 4] {
    let mut notes = limits::as_flags(&token.limits);
    notes.extend(
        token
            .limits
            .has_expired(Timestamp::now())
            .then(|| "(expired)".to_owned()),
    );
    notes.extend(token.rotating.then(|| "(two secrets)".to_owned()));
    [
        token.name.to_string(),
        token.role.to_string(),
        token.source.to_string(),
        notes.join(" "),
    ]
}
