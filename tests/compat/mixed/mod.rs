//! The released binaries beside today's, on one Redis, RabbitMQ and MinIO.

mod features;
mod post;
mod real;
mod runbook;
mod site;
mod toy;
mod toy_cluster;
