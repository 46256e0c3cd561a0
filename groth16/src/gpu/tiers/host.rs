//! The chunks of a key that are in page-locked host memory, from which any number of GPUs can stream.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use tenfold_kernels::Locked;

use super::Chunk;

/// Each chunk lives for as long as some GPU streams it. Its points are in the form that the kernels
/// take, but in the file's order. All GPUs cut a key into the same chunks.
#[derive(Default)]
pub(crate) struct HostChunks(HashMap<(usize, Range<usize>), Weak<Locked<u8>>>);

fn id(chunk: &Chunk) -> (usize, Range<usize>) {
    (chunk.query.index, chunk.points.clone())
}

impl HostChunks {
    pub(super) fn get(&self, chunk: &Chunk) -> Option<Arc<Locked<u8>>> {
        self.0.get(&id(chunk))?.upgrade()
    }

    pub(super) fn insert(&mut self, chunk: &Chunk, points: &Arc<Locked<u8>>) {
        self.0.insert(id(chunk), Arc::downgrade(points));
    }

    pub(super) fn bytes(&self) -> usize {
        let live = self.0.values().filter_map(Weak::upgrade);
        live.map(|points| points.items().len()).sum()
    }
}
