//! The messages of `proto/curio.proto`, written out so that building needs no `protoc`.
//!
//! Only the fields that PoRep uses are here. A call of another kind is passed on as bytes.

use bytes::Bytes;
use prost::{Enumeration, Message};

#[derive(Message)]
pub(super) struct ProveRequest {
    #[prost(message, optional, tag = "1")]
    pub submit: Option<Submit>,
}

#[derive(Message)]
pub(super) struct Submit {
    #[prost(string, tag = "1")]
    pub request_id: String,
    #[prost(enumeration = "ProofKind", tag = "2")]
    pub proof_kind: i32,
    #[prost(uint64, tag = "3")]
    pub sector_size: u64,
    #[prost(uint64, tag = "4")]
    pub registered_proof: u64,
    #[prost(enumeration = "Priority", tag = "5")]
    pub priority: i32,
    #[prost(bytes = "bytes", tag = "10")]
    pub vanilla_proof: Bytes,
    #[prost(uint64, tag = "20")]
    pub sector_number: u64,
    #[prost(uint64, tag = "21")]
    pub miner_id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum ProofKind {
    Unset = 0,
    PoRep = 1,
    SnapDeals = 2,
    WindowPoSt = 3,
    WinningPoSt = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum Priority {
    Unset = 0,
    Low = 1,
    Normal = 2,
    High = 3,
    Critical = 4,
}

#[derive(Message)]
pub(super) struct ProveResponse {
    #[prost(message, optional, tag = "1")]
    pub result: Option<Outcome>,
}

#[derive(Message)]
pub(super) struct Outcome {
    #[prost(string, tag = "1")]
    pub job_id: String,
    #[prost(enumeration = "Status", tag = "2")]
    pub status: i32,
    #[prost(bytes = "vec", tag = "3")]
    pub proof: Vec<u8>,
    #[prost(string, tag = "4")]
    pub error_message: String,
    #[prost(uint64, tag = "10")]
    pub queue_wait_ms: u64,
    #[prost(uint64, tag = "12")]
    pub synthesis_ms: u64,
    #[prost(uint64, tag = "13")]
    pub gpu_compute_ms: u64,
    #[prost(uint64, tag = "14")]
    pub total_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum Status {
    Unset = 0,
    Completed = 1,
    Failed = 2,
    Cancelled = 3,
}
