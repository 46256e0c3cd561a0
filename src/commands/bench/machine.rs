//! `bench report`: all that a developer needs to know of a machine that is slow, or fails.

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use tenfold_common::text::describe;
use tenfold_groth16::{Backend, GpuSpeed, driver_version, host_memory};

use super::prove;
use super::report::Report;
use crate::flags::ProverFlags;
use crate::output;
use crate::sampler::Sampler;

/// Prints as much as can be measured, and then fails if anything did.
pub fn run(sampler: Sampler, args: prove::Args, json: bool) -> anyhow::Result<()> {
    let mut report = Report::new(sampler.circuit);
    report.add("version", env!("CARGO_PKG_VERSION"));
    let described = add_host(&mut report).and_then(|()| add_gpu(&mut report, &args.prover));
    if !json {
        // In Markdown, a fence keeps the columns. This part comes at once, in case proving never ends.
        output::line("```")?;
        std::mem::replace(&mut report, Report::new(sampler.circuit)).print(false)?;
    }
    let proved = described.and_then(|()| prove::run(sampler, args));
    let outcome = proved.map(|proving| report.merge(proving));
    if let Err(error) = &outcome {
        report.add("error", describe(&**error));
    }
    report.print(json)?;
    if !json {
        output::line("```")?;
    }
    outcome
}

fn add_host(report: &mut Report) -> anyhow::Result<()> {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system =
        System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram()))?;
    report.add("system", System::long_os_version().ok());
    report.add("linux", System::kernel_version().ok());
    report.add("cpu", system.cpus().first().map(|cpu| cpu.brand()));
    report.add("cpu_threads", rayon::current_num_threads());
    report.add("host_total_bytes", system.total_memory());
    report.add("host_available_bytes", host_memory());
    Ok(())
}

fn add_gpu(report: &mut Report, prover: &ProverFlags) -> anyhow::Result<()> {
    if !prover.cpu {
        let driver = driver_version()?.map(|(major, minor)| format!("{major}.{minor}"));
        report.add("driver_cuda", driver);
    }
    let hardware = prover.hardware()?;
    let backend = Backend::open(hardware.devices[0], &hardware.cache_dir)?;
    report.add("device", backend.to_string());
    let Backend::Gpu(gpu) = &backend else {
        return Ok(());
    };
    report.add("architecture", format!("sm_{}", gpu.architecture()));
    report.add("multiprocessors", gpu.multiprocessors());
    report.add("device_total_bytes", gpu.memory_total()?);
    report.add("device_used_bytes", gpu.memory_used()?);
    for it in gpu.occupancies()? {
        let (blocks, registers, shared) = (it.blocks, it.registers, it.shared_bytes);
        let text = format!("{blocks} blocks at once, {registers} registers, {shared} B shared");
        report.add(format!("kernel_{}", it.kernel), text);
    }
    let speed = GpuSpeed::measure(gpu)?;
    report.add("million_additions_a_second", (speed.additions / 1e6) as u64);
    report.add("pcie_gigabytes_a_second", speed.pcie / 1e9);
    Ok(())
}
