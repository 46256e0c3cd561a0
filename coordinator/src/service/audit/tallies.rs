//! The audit of the tallies.
//!
//! Every write changes a tally by just as much as it changes the records' sum. So the difference
//! between the two, once it has been measured at one instant, stays the same whatever is written
//! afterwards. Subtracting it, exactly once, makes the tally right.

use std::collections::BTreeMap;

use tenfold_common::codec;

use super::{Audited, read};
use crate::records::{Index, Tally};
use crate::state::{Counter, Inventory, StateError, StateStore, Stored, Swap, Write};

/// The record that every correction replaces, so that of two audits at once only one corrects. It holds
/// the number of counters in the last correction.
const GUARD: &str = "audit/tallies";

/// Corrects the tallies, and returns how many counters were wrong. `records` may be out of date, and
/// only spare reading those again that are not. `revision` is a new one for [`GUARD`].
pub(super) async fn repair(
    store: &dyn StateStore,
    inventory: &dyn Inventory,
    mut records: BTreeMap<String, Audited>,
    revision: u64,
) -> Result<usize, StateError> {
    let guard = read(store, GUARD).await?;
    records.retain(|_, record| !record.entries.counts.is_empty());
    let known: Vec<_> = records
        .iter()
        .map(|(key, it)| (&**key, it.revision))
        .collect();
    let names: Vec<_> = Tally::AUDITED.iter().map(|tally| tally.name()).collect();
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let indexes = [Index::Open, Index::Workers].map(|index| index.to_string());
    let snapshot = inventory.snapshot(&names, &indexes, &known).await?;
    for (key, stored) in snapshot.changed {
        records.remove(&key);
        records.extend(
            stored
                .map(|stored| Audited::new(&key, &stored))
                .map(|it| (key, it)),
        );
    }

    let mut corrections = BTreeMap::<Counter, i64>::new();
    for (counter, share) in records.into_values().flat_map(|it| it.entries.counts) {
        *corrections.entry(counter).or_default() += share;
    }
    for (tally, counts) in names.iter().zip(snapshot.tallies) {
        for (field, count) in counts {
            let tally = (*tally).to_owned();
            *corrections.entry(Counter { tally, field }).or_default() -= count;
        }
    }
    corrections.retain(|counter, change| *change != 0 && names.contains(&&*counter.tally));
    let wrong = corrections.len();
    if wrong == 0 {
        return Ok(0);
    }
    let write = Write {
        key: GUARD.to_owned(),
        expect: guard.map(|guard| guard.revision),
        value: Some(Stored {
            revision,
            bytes: codec::encode(&wrong),
        }),
        count: corrections.into_iter().collect(),
        ..Write::default()
    };
    Ok(if store.swap(write).await? == Swap::Written {
        wrong
    } else {
        0
    })
}
