//! What a sample's sector holds, and the reference witness that is made from an empty one.

use std::collections::BTreeSet;

use filecoin_proofs::PaddedBytesAmount;
use filecoin_proofs::pieces::zero_padding;
use serde_json::Value;
use tenfold_circuit::{AnyInput, CircuitSpec, Claims, Kind, SAMPLE_MINER, SampleData, SectorSize};

fn sample(kind: Kind, size: SectorSize, data: SampleData) -> AnyInput {
    AnyInput::sample_with(CircuitSpec::new(kind, size), 3, data, None)
}

/// The commitment of a sector that is all padding, as the stock crates compute it.
fn empty_comm_d(size: SectorSize) -> [u8; 32] {
    let whole_sector = zero_padding(PaddedBytesAmount(size.bytes()).into());
    whole_sector.unwrap().commitment
}

/// For each challenge of a C1, its node, and its leaf and siblings in the data tree.
fn data_paths(c1: &AnyInput) -> Vec<(u64, Vec<String>)> {
    #[derive(serde::Deserialize)]
    struct Output {
        vanilla_proofs: std::collections::BTreeMap<String, Vec<Vec<Proof>>>,
    }
    #[derive(serde::Deserialize)]
    struct Proof {
        comm_d_proofs: Value,
    }

    let output: Output = serde_json::from_slice(&c1.to_json()).unwrap();
    let path = |proof: Proof| {
        let proof = &proof.comm_d_proofs["data"]["Single"];
        let levels = proof["path"]["path"].as_array().unwrap().iter();
        let bits = levels.clone().map(|it| it["index"].as_u64().unwrap());
        let nodes = std::iter::once(&proof["leaf"]).chain(levels.map(|it| &it["hashes"][0]));
        let node = bits.rfold(0, |node, bit| 2 * node + bit);
        (node, nodes.map(Value::to_string).collect())
    };
    let proofs = output.vanilla_proofs.into_values().flatten().flatten();
    proofs.map(path).collect()
}

#[test]
fn samples_of_any_data_pass_the_check() {
    let claims = Claims {
        miner: Some(SAMPLE_MINER),
        sector: Some(3),
        proof_type: None,
    };
    for kind in [Kind::PoRep, Kind::Snap] {
        for (name, data) in SampleData::NAMED {
            let sample = sample(kind, SectorSize::KiB2, data);
            let read = AnyInput::read(&sample.to_json(), &claims).expect(name);
            assert_eq!(read.digest(), sample.digest());
        }
    }
}

#[test]
fn an_empty_sample_has_the_data_tree_of_a_real_empty_sector() {
    for size in [SectorSize::KiB2, SectorSize::MiB512, SectorSize::GiB32] {
        let AnyInput::PoRep(c1) = sample(Kind::PoRep, size, SampleData::Empty) else {
            unreachable!()
        };
        assert_eq!(c1.statement().comm_d(), empty_comm_d(size));
    }
    let update = sample(Kind::Snap, SectorSize::MiB8, SampleData::Empty);
    let comm_d_new = update.to_request().unwrap().comm_d_new;
    assert_eq!(comm_d_new, Some(empty_comm_d(SectorSize::MiB8)));
}

#[test]
fn random_data_shares_no_node_with_an_empty_sector_and_repeats_none() {
    let paths = |data| data_paths(&sample(Kind::PoRep, SectorSize::GiB32, data));
    let empty: BTreeSet<_> = paths(SampleData::Empty)
        .into_iter()
        .flat_map(|it| it.1)
        .collect();
    assert_eq!(empty.len(), 30);

    // A value may occur twice only as the same node of the tree. The leaf is its sibling's sibling.
    let (mut places, mut values) = (BTreeSet::new(), BTreeSet::new());
    for (node, path) in paths(SampleData::Random) {
        let siblings = (0..).map(|level| (level, (node >> level) ^ 1));
        for (place, value) in std::iter::once((0, node)).chain(siblings).zip(path) {
            assert!(!empty.contains(&value));
            assert_eq!(places.insert(place), values.insert(value));
        }
    }
    assert!(values.len() > 180 * 20);
}

/// Derived keys that users have stored depend on every bit of these witnesses.
#[test]
fn the_reference_witnesses_never_change() {
    let digest = |kind, size| {
        let witness = CircuitSpec::new(kind, size).reference_witness()?;
        let mut hasher = blake3::Hasher::new();
        for segment in witness.segments() {
            let bits = segment.bits().iter().flat_map(|word| word.to_le_bytes());
            let wide = segment.wide().iter().flat_map(|value| value.to_bytes_le());
            hasher.update(&bits.chain(wide).collect::<Vec<_>>());
        }
        Some(hasher.finalize().to_hex()[..32].to_owned())
    };
    let sizes = [SectorSize::KiB2, SectorSize::GiB32];
    let digests =
        [Kind::PoRep, Kind::Snap].map(|kind| sizes.map(|size| digest(kind, size).unwrap()));
    assert_eq!(
        digests,
        [
            [
                "2257691f694d805fd3b5f5be549dcb44",
                "31a13420cd42e73c3e5f448732d01487"
            ],
            [
                "1780cca9894882c4f6516ee7cdec6dfe",
                "7ca910eac613f3a0eff5dfe5f3760906"
            ]
        ]
    );
    assert_eq!(digest(Kind::WindowPost, SectorSize::KiB2), None);
    assert_eq!(digest(Kind::WinningPost, SectorSize::KiB2), None);
}
