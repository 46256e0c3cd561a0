//! What must hold for every kind of proof, through the types that the engine uses.

use tenfold_circuit::{
    AnyInput, AnyPartition, AnyStatement, CircuitSpec, Claims, Form, Kind, SAMPLE_MINER,
    SectorSize, sample,
};

#[test]
fn a_sample_of_each_kind_survives_its_way_to_a_worker() {
    for &kind in Kind::ALL {
        let circuit = CircuitSpec::new(kind, SectorSize::KiB2);
        let sample = AnyInput::sample(circuit, 5);
        let input = AnyInput::read(&sample.to_json(), &Claims::default()).unwrap();
        assert_eq!(input.digest(), sample.digest());
        let statement = AnyStatement::from_json(&input.statement().to_json()).unwrap();
        assert_eq!(statement.circuit(), circuit);
        for (name, form) in Form::NAMED {
            let written = sample.to_form(form, 5);
            assert_eq!(written.is_some(), form.holds(kind), "{name}");
            assert!(
                written.is_none_or(|bytes| AnyInput::kind_of(&bytes) == kind),
                "{name}"
            );
        }

        let partitions = input.clone().into_partitions();
        let objects = partitions.iter().map(AnyPartition::encode).collect();
        assert!(input.into_objects() == (sample.digest(), objects));
        assert_eq!(partitions.len(), statement.partitions());
        for (index, partition) in partitions.iter().enumerate() {
            let partition = AnyPartition::decode(kind, &partition.encode()).unwrap();
            assert_eq!(partition.index(), index);
            assert_eq!(partition.statement(), statement);
            let inputs = statement.public_inputs(index);
            assert_eq!(1 + inputs.len(), circuit.inputs());
            assert!(partition.witness().inputs().skip(1).eq(inputs));
        }
    }
}

#[test]
fn a_porep_sample_reads_back_from_each_form() {
    let (size, seed) = (SectorSize::KiB2, 5);
    let claims = Claims {
        miner: Some(SAMPLE_MINER),
        sector: Some(seed),
        proof_type: Some(size.proof_type()),
    };
    for (name, form) in Form::NAMED {
        let bytes = AnyInput::PoRep(sample(size, seed))
            .to_form(form, seed)
            .unwrap();
        let input = AnyInput::read(&bytes, &claims).expect(name);
        assert_eq!(input.digest(), sample(size, seed).digest(), "{name}");
    }
}
