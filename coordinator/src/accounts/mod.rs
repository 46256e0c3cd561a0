//! What sets one submitter apart from another: its limits, and its usage. All of it is pure.

mod limits;
pub(crate) mod usage;

pub(crate) use self::limits::{admit_miner, admit_origin, posts_field, priority, quota};
