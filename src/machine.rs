//! The devices and circuits of a process that proves, and the plan for its memory.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rayon::prelude::*;
use tenfold_circuit::{SectorSize, load_pce};
use tenfold_groth16::{Backend, Bytes, Device, KeySource, ProvingKey, Shelf, require_host_memory};

use crate::options::{KeyOptions, ProverOptions};
use crate::output;

/// What a worker takes beside a key that it holds on the host: the PCE, and witnesses.
const WORKING_HOST_BYTES: usize = 3 << 30;

/// A machine that is known to be large enough. No key has been read yet.
pub struct Machine {
    pub sizes: Vec<SectorSize>,
    /// For each size.
    pub keys: Vec<Arc<ProvingKey>>,
    pub cards: Vec<Card>,
}

/// A GPU, or the CPU.
pub struct Card {
    /// With its model and memory.
    pub name: String,
    /// It has a key for each size.
    pub shelf: Shelf,
}

/// Loads or records a size's circuit. Its key file need not exist yet.
pub fn proving_key(
    size: SectorSize,
    keys: &KeyOptions,
    cache_dir: &Path,
) -> anyhow::Result<Arc<ProvingKey>> {
    let params = keys.folder().join(size.params_file_name());
    let pce = Arc::new(load_pce(size, cache_dir)?);
    Ok(Arc::new(ProvingKey::new(KeySource::File(&params), pce)))
}

impl Machine {
    /// Opens the devices and loads the circuits, side by side: on a first run both have something
    /// to compile. Then it refuses a machine that is too small.
    pub fn plan(
        devices: &[Device],
        sizes: &[SectorSize],
        keys: &KeyOptions,
        options: &ProverOptions,
    ) -> anyhow::Result<Machine> {
        let cache_dir = options.cache_dir()?;
        let open = |&device: &Device| {
            Backend::open(device, &cache_dir).with_context(|| format!("cannot use {device}"))
        };
        let key = |&size: &SectorSize| proving_key(size, keys, &cache_dir);
        let (backends, proving_keys) = output::with_spinner("preparing the circuits", || {
            rayon::join(
                // One after another, so that cards of one kind compile their kernels once.
                || devices.iter().map(open).collect::<anyhow::Result<Vec<_>>>(),
                || {
                    sizes
                        .par_iter()
                        .map(key)
                        .collect::<anyhow::Result<Vec<_>>>()
                },
            )
        });
        let (backends, keys) = (backends?, proving_keys?);

        let card = |(&device, backend): (&Device, Backend)| {
            let mut budget = options.budget(&backend)?;
            budget.bytes /= devices.iter().filter(|&&other| other == device).count();
            let name = match &backend {
                Backend::Cpu => device.to_string(),
                Backend::Gpu(gpu) => {
                    format!("{device}: {}, {}", gpu.name(), Bytes(gpu.memory_total()?))
                }
            };
            let shelf = Shelf::new(backend, budget, &keys);
            let shelf = shelf.with_context(|| format!("{device} is too small"))?;
            Ok(Card { name, shelf })
        };
        let cards = devices.iter().zip(backends).map(card);
        let machine = Machine {
            cards: cards.collect::<anyhow::Result<_>>()?,
            sizes: sizes.to_vec(),
            keys,
        };
        if let Some(bytes) = machine.host_bytes() {
            require_host_memory(bytes)
                .context("a key that does not fit on a card must fit on the host")?;
        }
        Ok(machine)
    }

    /// The host memory that it takes, if any key streams.
    pub fn host_bytes(&self) -> Option<usize> {
        let streaming = |index| {
            self.cards
                .iter()
                .filter(move |card| card.shelf.streams(index))
        };
        let keys = self.keys.iter().enumerate();
        let copies = keys.filter(|&(index, _)| streaming(index).count() > 0);
        // A card streams one key at a time.
        let copies = copies.rev().take(self.cards.len());
        let bytes: usize = copies.map(|(_, key)| key.bytes()).sum();
        (bytes > 0).then_some(bytes + WORKING_HOST_BYTES)
    }
}
