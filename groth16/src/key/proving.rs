//! A key that is not loaded yet, and what the devices that load it share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tenfold_kernels::Gpu;
use tenfold_pce::{Pce, Witness};

use super::{KeyFile, KeySource};
use crate::Progress;
use crate::error::Result;
use crate::gpu::{HostKey, WideLayout, lock};
use crate::memory::require_host_memory;
use crate::scheme::{Form, Scheme};

/// A circuit, and where its key comes from. Cards that stream it share one copy on the host.
pub struct ProvingKey {
    origin: Origin,
    pce: Arc<Pce>,
    scheme: Arc<Scheme>,
    wide_layout: OnceLock<WideLayout>,
    /// The copy in host memory, which lives for as long as some GPU streams from it.
    host: Mutex<Weak<HostKey>>,
}

/// Where the points come from. The scheme says how a file is laid out.
pub(crate) enum Origin {
    File(PathBuf),
    TestSeed(u64),
}

impl ProvingKey {
    /// Describes a circuit's key. Nothing is read until a prover loads it.
    pub fn new(source: KeySource<'_>, pce: Arc<Pce>) -> ProvingKey {
        let (origin, scheme) = match source {
            KeySource::File(path) => (Origin::File(path.to_owned()), Scheme::stock(&pce)),
            KeySource::Derived(path) => (Origin::File(path.to_owned()), Scheme::derived(&pce)),
            KeySource::TestSeed(seed) => (Origin::TestSeed(seed), Scheme::stock(&pce)),
        };
        ProvingKey {
            origin,
            scheme: Arc::new(scheme),
            pce,
            wide_layout: OnceLock::new(),
            host: Mutex::default(),
        }
    }

    /// Checks a file against the circuit, all but its points. Those are checked at loading.
    pub fn check_file(&self) -> Result<()> {
        self.checked_reference().map(drop)
    }

    /// Does the same, and gives the key's reference witness, if it has one.
    pub(crate) fn checked_reference(&self) -> Result<Option<Witness>> {
        let Origin::File(path) = &self.origin else {
            return Ok(None);
        };
        let (_, file) = KeyFile::open(path, &self.scheme, &|_, _| {})?;
        (self.is_derived().then(|| file.reference(&self.pce))).transpose()
    }

    /// Whether it is a derived key.
    pub fn is_derived(&self) -> bool {
        self.scheme.form == Form::Derived
    }

    /// The size of the key's points once they are loaded.
    pub fn bytes(&self) -> usize {
        self.scheme.key_bytes()
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    pub(crate) fn pce(&self) -> &Arc<Pce> {
        &self.pce
    }

    pub(crate) fn scheme(&self) -> &Arc<Scheme> {
        &self.scheme
    }

    pub(crate) fn wide_layout(&self) -> &WideLayout {
        (self.wide_layout).get_or_init(|| WideLayout::new(&self.pce, &self.scheme))
    }

    /// The copy in host memory. If there is none, this loads it, using `gpu` to convert the points.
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
