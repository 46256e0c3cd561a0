//! A key that is not loaded yet, and what the devices that load it share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tenfold_pce::{Pce, Witness};

use super::{Download, KeyFile, KeySource, VerifyingKey};
use crate::Progress;
use crate::error::{InFile, Result};
use crate::gpu::tiers::HostChunks;
use crate::gpu::{WideLayout, lock};
use crate::scheme::{Form, Scheme};

/// A circuit, and where its key comes from. Cards that stream it share its chunks in host memory.
pub struct ProvingKey {
    origin: Origin,
    /// The download that is bringing the origin's file, if that is not there yet.
    download: Option<Arc<dyn Download>>,
    pce: Arc<Pce>,
    scheme: Arc<Scheme>,
    wide_layout: Arc<OnceLock<WideLayout>>,
    host: Arc<Mutex<HostChunks>>,
}

/// Where the points come from. The scheme says how a file is laid out.
#[derive(Clone)]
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
            download: None,
            scheme: Arc::new(scheme),
            pce,
            wide_layout: Arc::default(),
            host: Arc::default(),
        }
    }

    /// Calls `load` with this key, whose file it may read as that arrives. The result is dropped
    /// unless the whole file then passes its checks.
    pub(crate) fn load_during<T>(
        &self,
        download: Arc<dyn Download>,
        load: impl FnOnce(&ProvingKey) -> Result<T>,
    ) -> Result<T> {
        let loaded = load(&ProvingKey {
            origin: self.origin.clone(),
            download: Some(download.clone()),
            pce: self.pce.clone(),
            scheme: self.scheme.clone(),
            wide_layout: self.wide_layout.clone(),
            host: self.host.clone(),
        })?;
        if let Some(path) = self.path() {
            download.wait_for_check().in_file(path)?;
        }
        self.check_file().map(|()| loaded)
    }

    /// The key's file, unless it is made from a seed.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::TestSeed(_) => None,
        }
    }

    /// Opens the key's file, which is at `path`.
    pub(crate) fn open<'a>(
        &'a self,
        path: &'a Path,
        progress: Progress<'a>,
    ) -> Result<(VerifyingKey, KeyFile<'a>)> {
        KeyFile::open_during(path, self.download.as_deref(), &self.scheme, progress)
    }

    /// Checks a file against the circuit, all but its points. Those are checked at loading.
    pub fn check_file(&self) -> Result<()> {
        self.checked_reference().map(drop)
    }

    /// Does the same, and gives the key's reference witness, if it has one.
    pub(crate) fn checked_reference(&self) -> Result<Option<Witness>> {
        let Some(path) = self.path() else {
            return Ok(None);
        };
        let (_, file) = self.open(path, &|_, _| {})?;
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

    /// The chunks in host memory. This waits for any GPU that is adding some.
    pub(crate) fn host_chunks(&self) -> MutexGuard<'_, HostChunks> {
        lock(&self.host)
    }
}
