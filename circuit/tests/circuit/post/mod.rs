//! WindowPoSt and WinningPoSt.

mod circuit;
mod intake;
mod proofs;
mod reference;

use tenfold_circuit::{
    AnyInput, C1Error, CircuitSpec, Claims, Kind, Request, SampleData, SectorSize,
};

const KINDS: [Kind; 2] = [Kind::WindowPost, Kind::WinningPost];

/// The request of a sample. `sectors` counts only for WindowPoSt.
pub fn request(kind: Kind, size: SectorSize, sectors: usize) -> Request {
    let circuit = CircuitSpec::new(kind, size);
    let sample = AnyInput::sample_with(circuit, 7, SampleData::Repeating, Some(sectors));
    sample.to_request().unwrap()
}

fn read(request: &Request) -> Result<AnyInput, C1Error> {
    AnyInput::read(&request.to_json(), &Claims::default())
}
