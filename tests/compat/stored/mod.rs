//! Today's code on what the release stored.

mod cluster_with_services;
mod files;
mod serve;
mod upgrade;
