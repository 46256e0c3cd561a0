//! The flags that name an input file, and say what it should be.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use tenfold_circuit::{AnyInput, CircuitSpec, ClaimedType, Form, Kind, Miner, SampleData};

use super::{Value, one_of};
use crate::exit::WrongFlags;
use crate::sampler::Sampler;
use crate::{files, progress};

#[derive(clap::Args)]
pub struct ProofTypeFlag<T: Value> {
    /// The proof type, by id or name. A C1 in bincode needs it, and any other input must agree
    #[arg(long, value_name = "TYPE")]
    pub proof_type: Option<T>,
}

/// What the user claims about a C1. `submit` keeps the values as text, for the coordinator to judge.
#[derive(clap::Args)]
pub struct ClaimFlags<M: Value, T: Value> {
    /// Refuse a C1 unless it is this miner's, such as f01000. The check needs the sector number too
    #[arg(long)]
    pub miner: Option<M>,

    /// Refuse a C1 unless it is for this sector number. The check needs the miner too
    #[arg(long, value_name = "NUMBER")]
    pub sector: Option<u64>,

    #[command(flatten)]
    pub typed: ProofTypeFlag<T>,
}

/// An input file that this process checks itself.
#[derive(clap::Args)]
#[command(
    mut_arg("miner", |flag| flag.requires("sector")),
    mut_arg("sector", |flag| flag.requires("miner"))
)]
pub struct InputFile {
    /// The input, of any kind and in any form, plain or compressed with gzip or zstd; - is standard input
    file: PathBuf,

    #[command(flatten)]
    claims: ClaimFlags<Miner, ClaimedType>,
}

impl InputFile {
    /// The miner and the sector's number, if they were given.
    pub fn owner(&self) -> Option<(Miner, u64)> {
        self.claims.miner.zip(self.claims.sector)
    }

    pub fn read(&self) -> anyhow::Result<AnyInput> {
        let refused = || format!("{} is refused", self.file.display());
        let bytes = files::decompress(files::read(&self.file)?).with_context(refused)?;
        let input = progress::step("checking the input", || {
            let claims = &self.claims;
            AnyInput::read_as(&bytes, claims.miner, claims.sector, claims.typed.proof_type)
        });
        Ok(input.with_context(refused)?.0)
    }
}

#[derive(clap::Args)]
pub struct FormFlag {
    /// Which program's form to write the sample in
    #[arg(long, default_value = "bare", value_parser = one_of(Form::NAMED))]
    pub form: Form,
}

impl FormFlag {
    /// Fails unless programs write this kind in the chosen form.
    pub fn check(&self, kind: Kind) -> anyhow::Result<()> {
        ensure!(
            self.form.holds(kind),
            WrongFlags("no program writes that --kind in that --form: bare suits every kind")
        );
        Ok(())
    }

    /// Writes the sample of this seed, in a form that has passed [`FormFlag::check`].
    pub fn write(&self, sample: &AnyInput, seed: u64) -> Vec<u8> {
        (sample.to_form(self.form, seed)).expect("the form holds this kind")
    }
}

#[derive(clap::Args)]
pub struct SampleFlags {
    /// How many sectors a WindowPoSt has [default: one full partition]
    #[arg(long, value_name = "N")]
    post_sectors: Option<NonZeroUsize>,

    /// The data in a PoRep's or a SnapDeals' sector [default: repeating for sample, random for bench]
    #[arg(long, value_parser = one_of(SampleData::NAMED))]
    data: Option<SampleData>,
}

impl SampleFlags {
    /// What makes the circuit's samples, each from a seed. They hold `data` unless the flag is given.
    pub fn sampler(&self, circuit: CircuitSpec, data: SampleData) -> anyhow::Result<Sampler> {
        ensure!(
            self.data.is_none() || !circuit.kind().is_post(),
            WrongFlags("--data needs --kind porep or snap: a PoSt opens no data")
        );
        Ok(Sampler::new(circuit, self.post_sectors)?.with_data(self.data.unwrap_or(data)))
    }
}
