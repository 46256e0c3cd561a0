//! The flags that name a C1 file, and say what it should be.

use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tenfold_circuit::{AnyInput, Claims, Form, Miner, ProofType};

use super::Value;
use crate::{files, progress};

#[derive(clap::Args)]
pub struct ProofTypeFlag<T: Value> {
    /// The proof type, by id or name. A C1 in bincode needs it, and any other must agree
    #[arg(long, value_name = "TYPE")]
    pub proof_type: Option<T>,
}

/// What the user claims about a C1. `submit` keeps the values as text, for the coordinator to judge.
#[derive(clap::Args)]
pub struct ClaimFlags<M: Value, T: Value> {
    /// Refuse the C1 unless it is this miner's, such as f01000. The check needs the sector number too
    #[arg(long)]
    pub miner: Option<M>,

    /// Refuse the C1 unless it is for this sector number. The check needs the miner too
    #[arg(long, value_name = "NUMBER")]
    pub sector: Option<u64>,

    #[command(flatten)]
    pub typed: ProofTypeFlag<T>,
}

/// A C1 file that this process checks itself.
#[derive(clap::Args)]
#[command(
    mut_arg("miner", |flag| flag.requires("sector")),
    mut_arg("sector", |flag| flag.requires("miner"))
)]
pub struct InputFile {
    /// The C1, in any form, plain or compressed with gzip or zstd; - is standard input
    file: PathBuf,

    #[command(flatten)]
    claims: ClaimFlags<Miner, ProofType>,
}

impl InputFile {
    pub fn claims(&self) -> Claims {
        Claims {
            miner: self.claims.miner,
            sector: self.claims.sector,
            proof_type: self.claims.typed.proof_type,
        }
    }

    pub fn read(&self) -> anyhow::Result<AnyInput> {
        let refused = || format!("{} is refused", self.file.display());
        let bytes = files::decompress(files::read(&self.file)?).with_context(refused)?;
        let input = progress::step("checking the C1", || AnyInput::read(&bytes, &self.claims()));
        input.with_context(refused)
    }
}

#[derive(clap::Args)]
pub struct FormFlag {
    /// Which program's form to write the sample in
    #[arg(long, default_value = "bare", value_parser = form_parser())]
    pub form: Form,
}

fn form_parser() -> impl TypedValueParser<Value = Form> {
    PossibleValuesParser::new(Form::NAMED.map(|(name, _)| name)).map(|typed| {
        let found = Form::NAMED.into_iter().find(|(name, _)| *name == typed);
        found.expect("clap accepts only these names").1
    })
}
