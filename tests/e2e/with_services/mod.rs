//! The end-to-end tests that start RabbitMQ, Redis or MinIO.

mod accounts;
mod aggregate;
mod bridges;
mod certificates;
mod cluster;
mod doctor;
mod openapi;
mod rig;
mod submit;
