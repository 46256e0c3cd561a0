//! Generates the Rust types of Curio's messages from `proto/curio.proto`, without `protoc`.

use std::error::Error;

/// The fields that only SnapDeals and PoSt use. A bridge that forwards those calls must not judge
/// them. Decoding `vanilla_proofs` could also take 16 times the size of the request, since an empty
/// item has 2 bytes on the wire and 32 in memory. `src/curio/fields.rs` reads them, within a limit.
const SKIPPED_FIELDS: [&str; 6] = [
    "vanilla_proofs",
    "randomness",
    "partition_index",
    "comm_r_old",
    "comm_r_new",
    "comm_d_new",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto/curio.proto");
    let mut files = protox::compile(["curio.proto"], ["proto"])?;
    for message in files
        .file
        .iter_mut()
        .flat_map(|file| &mut file.message_type)
    {
        (message.field).retain(|field| !SKIPPED_FIELDS.contains(&field.name()));
    }
    prost_build::Config::new()
        // As `Bytes`, the C1 is a view of the request's buffer and not a copy of tens of megabytes.
        .bytes([".cuzk.v1.Submit.vanilla_proof"])
        // Comments are attached by a field's position, which skipping fields has changed.
        .disable_comments(["."])
        .compile_fds(files)?;
    Ok(())
}
