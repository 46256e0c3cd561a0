//! Single field and curve operations on the card, so that tests can compare them with blst.

use crate::compile::Module;
use crate::driver::{Buffer, Grid, Plain, Stream};
use crate::error::Result;

/// Runs the kernel `probe_{name}` of `probe.cu` on each pair of operands.
///
/// The fields `fr`, `fp` and `fp2` give seven results: `a + b`, `a − b`, `−a`, `a·b`, `a²`, `1/a`
/// and `a² + b²`. `warp_fp` and `warp_fp2` give the same but for `1/a`, and need each pair
/// four times in a row. The groups `g1` and `g2` give four, in projective form: `a + b` by the
/// mixed and by the full addition, `2a`, and `a` times its index.
pub fn probe<T: Plain, Results: Plain>(
    stream: &Stream,
    name: &str,
    pairs: &[(T, T)],
) -> Result<Vec<Results>> {
    let (left, right): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let (left, right) = (stream.upload(&left)?, stream.upload(&right)?);
    let results = Buffer::new(stream.gpu(), pairs.len())?;
    let grid = Grid::threads(pairs.len(), 128);
    stream.launch(
        Module::Probe,
        name,
        grid,
        &[&left, &right, &pairs.len(), &results],
    )?;
    stream.read(results.view())
}
