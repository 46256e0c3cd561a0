//! What operators see of a cluster, on the toy circuit: the dashboard in a real browser, the
//! metrics, and the figures that autoscalers follow.

mod browser;
mod dashboard;
mod metrics;
mod rig;
mod rules;
mod scaling;
