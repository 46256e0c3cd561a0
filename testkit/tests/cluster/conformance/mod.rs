//! One set of laws for each part, run against its embedded form and its cluster form.

mod objects;
mod queue;
mod state;
