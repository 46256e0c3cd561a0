//! WindowPoSt and WinningPoSt.

mod circuit;
mod intake;
mod proofs;
mod reference;

use tenfold_circuit::{AnyInput, C1Error, CircuitSpec, Claims, Kind, Request, SectorSize};

const KINDS: [Kind; 2] = [Kind::WindowPost, Kind::WinningPost];

/// The request of a sample. `sectors` counts only for WindowPoSt.
pub fn request(kind: Kind, size: SectorSize, sectors: usize) -> Request {
    let sample = AnyInput::sample_of_sectors(CircuitSpec::new(kind, size), 7, Some(sectors));
    sample.to_request().unwrap()
}

fn read(request: &Request) -> Result<AnyInput, C1Error> {
    AnyInput::read(&request.to_json(), &Claims::default())
}
