//! Passing files on from their sources, as a coordinator does for workers that hold only a token.

use std::ops::Range;
use std::{fmt, io};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};

use super::source::{Reply, SourceError};
use super::{RemoteFile, Source};

/// Some named files, each read from the first source that has it. Nothing is stored or checked, since
/// whoever downloads a file checks its digest.
#[derive(Clone, Default)]
pub struct Mirror {
    /// The only names that are served. A source may hold other files, which are nobody's business.
    pub names: Vec<String>,
    /// The sources, in order.
    pub sources: Vec<Source>,
}

impl fmt::Debug for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = self.sources.iter().map(ToString::to_string);
        f.debug_list().entries(sources).finish()
    }
}

/// A file, or a part of one.
pub struct Piece {
    /// The part, unless this is the whole file. A source may ignore the range that was asked for.
    pub range: Option<Range<u64>>,
    /// The length of the whole file. It is always known for a part.
    pub total: Option<u64>,
    /// The bytes.
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

/// Why a [`Mirror`] gives nothing. The text names no source.
#[derive(Debug, thiserror::Error)]
pub enum MirrorError {
    /// It is not served, or no source has it.
    #[error("there is no such key file here")]
    Missing,
    /// The range begins beyond the file, which has this length.
    #[error("the file has only {0} bytes")]
    TooShort(u64),
    /// A source that may have it is failing.
    #[error("a source of keys is failing, and the coordinator's log says why")]
    Failing,
}

impl Mirror {
    /// Opens the file called `name`, or a `range` of it that is not empty and may reach beyond its end.
    pub async fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Piece, MirrorError> {
        let mut failure = MirrorError::Missing;
        if !self.names.iter().any(|it| it == name) {
            return Err(failure);
        }
        let file = RemoteFile {
            name: name.to_owned(),
            cid: String::new(),
            digest: String::new(),
        };
        for source in &self.sources {
            let (range, total, body) = match source.get(&file, range.clone()).await {
                Ok(Reply::Whole { total, body }) => (None, total, body),
                Ok(Reply::Range { total, body }) => {
                    let range = range.map(|range| range.start..range.end.min(total));
                    (range, Some(total), body)
                }
                Err(SourceError::Permanent(error)) => {
                    tracing::debug!(file = name, "{source}: {error}");
                    continue;
                }
                Err(SourceError::Transient(error)) => {
                    // A store does not tell a range beyond the file from its other errors.
                    if let Some(Range {
                        start: start @ 1.., ..
                    }) = range
                        && let Ok(Reply::Range { total, .. }) = source.get(&file, Some(0..1)).await
                        && total <= start
                    {
                        return Err(MirrorError::TooShort(total));
                    }
                    tracing::warn!(file = name, "cannot pass on a key from {source}: {error}");
                    failure = MirrorError::Failing;
                    continue;
                }
            };
            let body = body.map_err(io::Error::other).boxed();
            return Ok(Piece { range, total, body });
        }
        Err(failure)
    }
}
