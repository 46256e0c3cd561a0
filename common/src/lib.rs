//! What the coordinator, the workers and the clients share: ids, messages, API types, the queue
//! and the object store.

pub mod api;
pub mod backoff;
pub mod codec;
pub mod download;
pub mod ids;
pub mod metrics;
pub mod net;
pub mod objects;
pub mod protocol;
pub mod queue;
pub mod secret;
pub mod text;
pub mod time;
