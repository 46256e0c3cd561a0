//! The tests that start a Kubernetes API server.

mod install;
mod kubernetes;
