//! The released binaries beside today's, on one Redis, RabbitMQ and MinIO.

mod features;
mod real;
mod toy;
mod toy_cluster;
