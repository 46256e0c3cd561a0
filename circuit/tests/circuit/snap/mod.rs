//! SnapDeals.

mod forms;
mod intake;
mod stock;

use tenfold_circuit::{AnyInput, C1Error, CircuitSpec, Claims, Kind, SectorSize};

fn sample(size: SectorSize) -> AnyInput {
    AnyInput::sample(CircuitSpec::new(Kind::Snap, size), 7)
}

fn read(bytes: &[u8]) -> Result<AnyInput, C1Error> {
    AnyInput::read(bytes, &Claims::default())
}
