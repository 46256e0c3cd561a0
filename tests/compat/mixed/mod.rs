//! The released binaries beside today's, on one Redis, RabbitMQ and MinIO.

mod real;
mod toy;
mod toy_cluster;
