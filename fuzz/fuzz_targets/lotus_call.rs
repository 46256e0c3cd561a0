//! A Lotus miner's call to its worker, and the text of `MINER_API_INFO`. Their readers are private to
//! the bridge, so the source is included.

#![no_main]
#![allow(dead_code, reason = "only the readers are called")]

#[path = "../../bridge/src/lotus_worker/api_info.rs"]
mod api_info;
#[path = "../../bridge/src/lotus_worker/post_call.rs"]
mod post_call;
#[path = "../../bridge/src/lotus_worker/wire.rs"]
mod wire;

use tenfold_fuzz::failure::{self, Failure};
use wire::{Base64, Cid, RpcRequest, SectorRef};

fn read_call(bytes: &[u8]) -> Result<(), Failure> {
    let call = RpcRequest::parse(bytes)?;
    match call.method() {
        "SealCommit2" => drop(call.params::<(SectorRef, Base64)>()?),
        "GenerateWindowPoSt" => read_sectors(post_call::window(&call)?)?,
        "GenerateWinningPoSt" => read_sectors(post_call::winning(&call)?)?,
        _ => {
            let (_, old, new, data, _): (SectorRef, Cid, Cid, Cid, Vec<Base64>) = call.params()?;
            old.comm_r().and(new.comm_r()).and(data.comm_d())?;
        }
    }
    Ok(())
}

fn read_sectors(call: post_call::Call) -> Result<(), Failure> {
    (call.challenges.iter()).try_for_each(|it| it.sealed_cid.comm_r().map(drop))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(Failure::Refused(reason)) = read_call(bytes) {
        tenfold_fuzz::assert_fit_to_log(&reason);
    }
    if let Ok(info) = String::from_utf8_lossy(bytes).parse::<api_info::ApiInfo>() {
        assert!(info.url().starts_with("http"));
    }
});
