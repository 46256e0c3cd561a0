//! Timing the GPUs, PCIe and the disk, and saying how fast a worker should be. It needs no key.

use std::path::Path;

use anyhow::Context;
use tenfold_circuit::CircuitSpec;
use tenfold_engine::{Machine, PlannedDevice};
use tenfold_groth16::{Backend, Forecast, GpuSpeed};

use super::Findings;
use crate::{disk_speed, progress};

pub(super) fn check(
    findings: &mut Findings,
    machine: &Machine,
    circuits: &[CircuitSpec],
    folder: &Path,
) {
    let gpus = (machine.devices().iter()).filter_map(|device| match device.keys.backend() {
        Backend::Gpu(gpu) => Some((device, gpu)),
        Backend::Cpu => None,
    });
    let gpus: Vec<_> = gpus.collect();
    if gpus.is_empty() {
        return;
    }
    let Some(disk) = disk(findings, machine, folder) else {
        return;
    };
    for (
        PlannedDevice {
            name, placements, ..
        },
        gpu,
    ) in &gpus
    {
        let speed = progress::step("timing the GPU", || GpuSpeed::measure(gpu));
        let remedy = "end other processes on this card, or leave it out with --gpus";
        let Some(speed) = findings.require("GPU speed", speed, remedy) else {
            continue;
        };
        let (additions, pcie) = (speed.additions / 1e6, speed.pcie / 1e9);
        let detail = format!(
            "{name} adds {additions:.0} million points a second, and PCIe carries {pcie:.1} GB/s"
        );
        findings.pass("GPU speed", detail);
        for ((circuit, key), placement) in circuits.iter().zip(machine.keys()).zip(placements) {
            // Each GPU reads the disk for itself.
            let forecast = Forecast::new(key, placement, speed, disk / gpus.len() as f64);
            findings.pass("expect", describe(circuit, &forecast));
        }
    }
}

fn disk(findings: &mut Findings, machine: &Machine, folder: &Path) -> Option<f64> {
    let largest = machine.keys().iter().max_by_key(|key| key.bytes())?;
    let speed = progress::step("timing the disk", || disk_speed::measure(largest, folder));
    let speed = speed.with_context(|| format!("cannot use {}", folder.display()));
    let remedy = "name a folder that can be written with --keys";
    let speed = findings.require("disk speed", speed, remedy)?;
    let detail = format!("{} reads {:.2} GB/s", folder.display(), speed / 1e9);
    findings.pass("disk speed", detail);
    Some(speed)
}

fn describe(circuit: &CircuitSpec, forecast: &Forecast) -> String {
    let limit = match forecast.total() {
        time if time == forecast.gpu => "the GPU",
        time if time == forecast.pcie => "PCIe",
        _ => "the disk, which more host memory would relieve",
    };
    let seconds = forecast.total().as_secs_f64();
    format!("about {seconds:.2} s for each {circuit} partition under a backlog, limited by {limit}")
}
