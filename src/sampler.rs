//! Making valid inputs for a circuit, from seeds.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tenfold_circuit::{AnyInput, CircuitSpec, Kind, SampleData};

use crate::exit::WrongFlags;
use crate::flags::flags_naming;

#[derive(Clone, Copy)]
pub struct Sampler {
    pub circuit: CircuitSpec,
    data: SampleData,
    /// The sectors of a WindowPoSt, if not one full partition.
    post_sectors: Option<usize>,
}

impl Sampler {
    pub fn new(circuit: CircuitSpec, post_sectors: Option<NonZeroUsize>) -> anyhow::Result<Self> {
        let post_sectors = post_sectors.map(NonZeroUsize::get);
        if let Some(sectors) = post_sectors {
            ensure!(
                circuit.kind() == Kind::WindowPost,
                WrongFlags("--post-sectors needs --kind window-post")
            );
            let most = circuit.max_sectors();
            let too_many = anyhow::Error::new(WrongFlags("--post-sectors is too large"));
            ensure!(
                sectors <= most,
                too_many.context(format!("a {circuit} has at most {most} sectors"))
            );
        }
        Ok(Self {
            circuit,
            data: SampleData::Random,
            post_sectors,
        })
    }

    /// Puts this in the sectors, in place of random data.
    pub fn with_data(self, data: SampleData) -> Self {
        Self { data, ..self }
    }

    /// How many sectors each sample is about.
    pub fn sectors(&self) -> usize {
        match self.circuit.kind() {
            Kind::WindowPost => self.post_sectors.unwrap_or(self.circuit.blocks()),
            _ => 1,
        }
    }

    pub fn make(&self, seed: u64) -> AnyInput {
        AnyInput::sample_with(self.circuit, seed, self.data, self.post_sectors)
    }

    /// Has another process write the sample, so that a benchmark does not count the memory it takes.
    pub fn write_apart(&self, seed: u64, path: &Path) -> anyhow::Result<()> {
        let has_data = !self.circuit.kind().is_post();
        let data = (SampleData::NAMED.iter()).find(|(_, data)| has_data && *data == self.data);
        let status = Command::new(std::env::current_exe()?)
            .args(["sample", "--log=error", &format!("--seed={seed}")])
            .args(flags_naming(&[self.circuit]))
            .args(self.post_sectors.map(|it| format!("--post-sectors={it}")))
            .args(data.map(|(name, _)| format!("--data={name}")))
            .arg("--output")
            .arg(path)
            .stdin(Stdio::null())
            .status()
            .context("cannot start `tenfold sample`")?;
        ensure!(status.success(), "cannot make a {} sample", self.circuit);
        Ok(())
    }
}
