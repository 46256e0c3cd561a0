//! What operators see of a cluster, on the toy circuit: the dashboard in a real browser, the
//! metrics, and the figures that autoscalers follow.

mod exits;
mod metrics;
mod promtool;
mod rig;
mod rules;
mod scaling;
mod tokens;
mod with_services;
