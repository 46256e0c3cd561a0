//! A key that is not loaded yet, and what the devices that load it share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tenfold_kernels::Gpu;
use tenfold_pce::Pce;

use super::{KeyFile, KeySource, Layout};
use crate::Progress;
use crate::error::Result;
use crate::gpu::{HostKey, Shape, lock};
use crate::memory::require_host_memory;

/// A circuit, and where its key comes from. Cards that stream it share one copy on the host.
pub struct ProvingKey {
    origin: Origin,
    pce: Arc<Pce>,
    layout: Layout,
    shape: OnceLock<Shape>,
    /// It lasts for as long as some card uses it.
    host: Mutex<Weak<HostKey>>,
}

enum Origin {
    File(PathBuf),
    TestSeed(u64),
}

impl ProvingKey {
    /// Reads nothing yet.
    pub fn new(source: KeySource<'_>, pce: Arc<Pce>) -> ProvingKey {
        ProvingKey {
            origin: match source {
                KeySource::File(path) => Origin::File(path.to_owned()),
                KeySource::TestSeed(seed) => Origin::TestSeed(seed),
            },
            layout: Layout::new(&pce),
            pce,
            shape: OnceLock::new(),
            host: Mutex::default(),
        }
    }

    /// Checks a file's length and counts against the circuit. Its points are checked at loading.
    pub fn check_file(&self) -> Result<()> {
        match self.source() {
            KeySource::File(path) => KeyFile::open(path, &self.layout, &|_, _| {}).map(drop),
            KeySource::TestSeed(_) => Ok(()),
        }
    }

    /// The bytes of its points in memory.
    pub fn bytes(&self) -> usize {
        self.layout.memory_bytes()
    }

    pub(crate) fn source(&self) -> KeySource<'_> {
        match &self.origin {
            Origin::File(path) => KeySource::File(path),
            Origin::TestSeed(seed) => KeySource::TestSeed(*seed),
        }
    }

    pub(crate) fn pce(&self) -> &Arc<Pce> {
        &self.pce
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn shape(&self) -> &Shape {
        self.shape
            .get_or_init(|| Shape::new(&self.pce, &self.layout))
    }

    /// The copy on the host, which `gpu` makes if there is none.
    pub(crate) fn on_host(&self, gpu: &Gpu, progress: Progress<'_>) -> Result<Arc<HostKey>> {
        let mut shared = lock(&self.host);
        if let Some(host) = shared.upgrade() {
            return Ok(host);
        }
        require_host_memory(self.bytes())?;
        let host = Arc::new(HostKey::load(gpu, self, progress)?);
        *shared = Arc::downgrade(&host);
        Ok(host)
    }
}
