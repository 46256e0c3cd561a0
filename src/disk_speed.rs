//! Timing the disk that holds the keys, or will.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rand::RngCore;
use tenfold_common::download::nearest_existing;
use tenfold_groth16::{ProvingKey, disk_speed};

/// The most to read. It takes a few seconds, and is more than a disk's own cache holds.
const MOST_BYTES: usize = 2 << 30;

/// The bytes a second at which this key would be read from `folder`. If its file is not there yet, a
/// temporary one is written, and read in its place.
pub fn measure(key: &ProvingKey, folder: &Path) -> io::Result<f64> {
    let bytes = MOST_BYTES.min(key.bytes() / 16) as u64;
    let file = match key.path().and_then(|path| File::open(path).ok()) {
        Some(file) if file.metadata()?.len() >= bytes => file,
        _ => stand_in(folder, bytes)?,
    };
    // Reading would otherwise wait for whatever has yet to be written.
    file.sync_data()?;
    disk_speed(file, bytes)
}

/// A file with no name, on the disk where `folder` is or would be. Like a key, it does not compress.
fn stand_in(folder: &Path, bytes: u64) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(nearest_existing(folder)?)?;
    let mut piece = vec![0; 4 << 20];
    for _ in 0..bytes.div_ceil(piece.len() as u64) {
        rand::thread_rng().fill_bytes(&mut piece);
        file.write_all(&piece)?;
    }
    Ok(file)
}
